"""Answers an arm's tool calls from the recording. No real tool ever runs."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from tracepin.checks.arguments import CallComparer
from tracepin.checks.tool_diff import match_calls
from tracepin.model.case import Reference
from tracepin.model.chat import Message, ToolCall, tool_calls_of
from tracepin.model.run import Unrecorded

MAX_IDLE_CALLS = 8
NO_RESULT: Message = {"role": "tool", "content": "No result is available for this call. Carry on without it."}


@dataclass(eq=False)
class _Recorded:
    step: int
    call: ToolCall
    written: dict[str, Any]
    result: Message
    made: bool = False


class Recording:
    def __init__(self, reference: Reference, comparer: CallComparer, unrecorded: Unrecorded) -> None:
        self._reference, self._comparer, self._unrecorded = reference, comparer.lenient(), unrecorded
        self._calls = [
            _Recorded(number, call, written, result or NO_RESULT)
            for number, step in enumerate(reference.steps)
            for call, written, result in zip_longest(
                tool_calls_of(step.message), step.message["tool_calls"], step.results
            )
        ]
        self.rejoined = self.stopped = False
        self.idle_calls = 0  # repeats, and calls that the rules let by with no result
        self.next_tool_choice: Any = None

    @property
    def has_ended(self) -> bool:
        """Whether the recorded turn ended on a tool call, and the arm has reached that point."""
        last = len(self._reference.steps) - 1
        return self._reference.answer is None and all(each.made for each in self._calls if each.step == last)

    @property
    def is_endless(self) -> bool:
        return self.idle_calls >= MAX_IDLE_CALLS

    def knows(self, call: ToolCall) -> bool:
        return any(self._comparer.same(each.call, call) for each in self._calls)

    def answer(self, message: Message, calls: list[ToolCall]) -> list[Message]:
        """Give the arm's message and its tool results. Give none if it has left the recording and cannot rejoin."""
        unmade = [each for each in self._calls if not each.made]
        matched = {
            new: unmade[old] for new, old in match_calls([e.call for e in unmade], calls, self._comparer).items()
        }
        for recorded in matched.values():
            self._make(recorded)

        pairs: list[tuple[dict[str, Any], Message]] = []
        for place, (call, written) in enumerate(zip(calls, message["tool_calls"], strict=True)):
            if place in matched:
                pairs.append((written, matched[place].result))
            elif harmless := self._answer_harmless(call, written):
                pairs.append(harmless)
            elif self._unrecorded == "error":
                self.idle_calls += 1
                pairs.append((written, NO_RESULT))
        if len(pairs) < len(calls):
            self.stopped = self._unrecorded == "stop"
            if self.stopped:
                return []
            pairs += self._rejoin()
        return answered(message, pairs) if pairs else []

    def _answer_harmless(self, call: ToolCall, written: dict[str, Any]) -> tuple[dict[str, Any], Message] | None:
        """Answer a repeat, or a call that the rules allow. Rejoining would take a step that the arm still owes."""
        rules = self._comparer.rules
        repeated = [each for each in self._calls if each.made and self._comparer.same(each.call, call)]
        if not repeated and not rules.allows_extra(call.name) and rules.match != "superset":
            return None
        namesake = next((each for each in self._calls if not each.made and each.call.name == call.name), None)
        if namesake and not repeated and rules.allows_extra(call.name):
            self.rejoined = True
            return self._as_rejoined(namesake)
        self.idle_calls += 1
        return written, repeated[-1].result if repeated else NO_RESULT

    def _rejoin(self) -> list[tuple[dict[str, Any], Message]]:
        self.rejoined = True
        unmade = [each for each in self._calls if not each.made]
        return [self._as_rejoined(each) for each in unmade if each.step == unmade[0].step]

    def _as_rejoined(self, recorded: _Recorded) -> tuple[dict[str, Any], Message]:
        self._make(recorded)
        # Nine letters and digits suit every provider, and clash with none of the arm's own ids.
        return recorded.written | {"id": f"rejoin{self._calls.index(recorded):03d}"}, recorded.result

    def _make(self, recorded: _Recorded) -> None:
        recorded.made = True
        self.next_tool_choice = self._reference.steps[recorded.step].next_tool_choice


def answered(message: Message, pairs: list[tuple[dict[str, Any], Message]]) -> list[Message]:
    """Give the arm's message with just these tool calls, followed by their results."""
    said = {key: value for key, value in message.items() if value or key == "content"}
    results = [result | {"tool_call_id": written["id"]} for written, result in pairs]
    return [said | {"tool_calls": [written for written, _ in pairs]}, *results]
