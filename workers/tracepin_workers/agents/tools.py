"""Answers an agent's tool calls from the recording, and keeps their sequence."""

from collections.abc import Collection
from itertools import zip_longest
from typing import Any

from tracepin.checks.arguments import CallComparer
from tracepin.model.case import Case, ToolSequence
from tracepin.model.chat import Message, ToolCall, text_of, tool_calls_of
from tracepin.model.run import Unrecorded
from tracepin_workers.replay.recorded_tools import NO_RESULT
from tracepin_workers.replay.stubbed_tools import Stubs

STOP = {"stop": True}


class AgentTools:
    def __init__(self, case: Case, comparer: CallComparer, live: Collection[str], unrecorded: Unrecorded) -> None:
        reference, self._stubs = case.reference, Stubs(case.written.stubs) if case.written else None
        self._comparer, self._live, self._unrecorded = comparer.lenient(), live, unrecorded
        self._unmade = [
            pair for step in reference.steps for pair in zip_longest(tool_calls_of(step.message), step.results)
        ]
        self._made: list[tuple[ToolCall, Message | None]] = []
        self.sequence: ToolSequence = []
        self.stopped = self.rejoined = False

    def block(self, call: ToolCall) -> None:
        self.sequence.append([call])
        self.stopped = True

    def answer(self, call: ToolCall, defaults: dict[str, Any]) -> dict[str, Any]:
        if self.stopped:
            return STOP
        if self._stubs:
            self.sequence.append([call := ToolCall(call.name, defaults | call.arguments)])
            if stub := self._stubs.stub_for(call):
                return {"text" if isinstance(stub.result, str) else "result": stub.result}
            return {"live": True} if call.name in self._live else {"error": NO_RESULT["content"]}
        for pool in (self._unmade, self._made):
            for recorded, result in pool:
                if self._comparer.same(recorded, spelt := _spelt_like(recorded, call, defaults)):
                    self.sequence.append([spelt])
                    return self._give(recorded, result)
        namesake = next((pair for pair in self._unmade if pair[0].name == call.name), None)
        self.sequence.append([_spelt_like(namesake[0], call, defaults) if namesake else call])
        if call.name in self._live:
            return {"live": True}
        # Stopping at a call that the rules allow would make it look as if all the later ones were missing.
        rules = self._comparer.rules
        choice = "rejoin" if rules.allows_extra(call.name) or rules.match == "superset" else self._unrecorded
        if choice == "rejoin" and namesake:
            self.rejoined = True
            return self._give(*namesake)
        self.stopped = choice == "stop"
        return STOP if self.stopped else {"error": NO_RESULT["content"]}

    def _give(self, recorded: ToolCall, result: Message | None) -> dict[str, Any]:
        if (recorded, result) in self._unmade:
            self._unmade.remove((recorded, result))
            self._made.insert(0, (recorded, result))
        if result is None:  # the recording ends at this call
            self.stopped = all(later is not None for _, later in self._unmade)
            return STOP if self.stopped else {"error": NO_RESULT["content"]}
        if "raised" in result:
            return {"error": result["content"], "type": result["raised"]}
        return {"result": result["value"]} if "value" in result else {"text": text_of(result)}


def _spelt_like(recorded: ToolCall, call: ToolCall, defaults: dict[str, Any]) -> ToolCall:
    """Spell out a call's defaults as the recorded call does, since a framework may add them or leave them out."""
    if recorded.name != call.name or not isinstance(recorded.arguments, dict):
        return call
    whole = defaults | call.arguments
    needed = (
        name for name in whole if name in recorded.arguments or name not in defaults or whole[name] != defaults[name]
    )
    return ToolCall(call.name, {name: whole[name] for name in needed})
