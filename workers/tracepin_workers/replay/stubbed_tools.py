"""Answers a written case's tool calls from its stubs. No real tool ever runs."""

from typing import Any

from tracepin.model.case import Stub, as_text
from tracepin.model.chat import Message, ToolCall
from tracepin_workers.replay.recorded_tools import MAX_IDLE_CALLS, NO_RESULT, answered

MAX_STEPS = 40


class Stubs:
    """A written case's stubs. To a replay they act as a `Recording` that never ends and is never left."""

    rejoined = stopped = has_ended = False
    next_tool_choice: Any = None

    def __init__(self, stubs: list[Stub]) -> None:
        self._stubs, self._used = stubs, set[int]()
        self._made: list[ToolCall] = []
        self._steps = self._idle_calls = 0

    @property
    def is_endless(self) -> bool:
        return self._steps >= MAX_STEPS or self._idle_calls >= MAX_IDLE_CALLS

    def knows(self, call: ToolCall) -> bool:
        return False

    def stub_for(self, call: ToolCall) -> Stub | None:
        """Give the first stub that fits. Several stubs for the same call answer in turn, and the last repeats."""
        fitting = [place for place, stub in enumerate(self._stubs) if stub.call.fits(call)]
        self._idle_calls += not fitting or call in self._made
        self._made.append(call)
        alike = [place for place in fitting if self._stubs[place].call == self._stubs[fitting[0]].call]
        if not alike:
            return None
        self._used.add(chosen := next((place for place in alike if place not in self._used), alike[-1]))
        return self._stubs[chosen]

    def answer(self, message: Message, calls: list[ToolCall]) -> list[Message]:
        self._steps += 1
        stubs = map(self.stub_for, calls)
        results = [NO_RESULT | {"content": as_text(stub.result)} if stub else NO_RESULT for stub in stubs]
        return answered(message, list(zip(message["tool_calls"], results, strict=True)))
