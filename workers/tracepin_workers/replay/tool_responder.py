"""Answers an arm's tool calls from a case's recording or stubs, for models and agents alike. No real tool runs."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from tracepin.checks.tool_diff import CallComparer, match_calls
from tracepin.model.case import Case, as_text
from tracepin.model.chat import Message, Request, ToolCall, tool_calls_of
from tracepin.model.run import Unrecorded

MAX_IDLE_CALLS, MAX_STUBBED_STEPS = 8, 40
NO_RESULT: Message = {"role": "tool", "content": "No result is available for this call. Carry on without it."}


@dataclass(eq=False)
class RecordedCall:
    step: int
    call: ToolCall
    written: dict[str, Any]  # the call as it stands in the assistant's message
    result: Message | None  # None if the recording ends at this call
    is_made: bool = False


class ToolResult(NamedTuple):
    """What a call is answered with. `replacement` is the recorded call that took its place, if the arm rejoined."""

    message: Message | None
    replacement: dict[str, Any] | None = None


class ToolResponder:
    def __init__(self, case: Case, comparer: CallComparer, unrecorded: Unrecorded, *, for_agent: bool = False) -> None:
        self._reference, self._written = case.reference, case.written
        self._comparer, self._unrecorded, self._for_agent = comparer.lenient(), unrecorded, for_agent
        self.recorded = [
            RecordedCall(number, call, written, result)
            for number, step in enumerate(case.reference.steps)
            for call, written, result in zip_longest(
                tool_calls_of(step.message), step.message["tool_calls"], step.results
            )
        ]
        self.rejoined = self.stopped = False
        self.next_tool_choice: Any = None
        self.handed_over: Request | None = None  # the next agent's request, once a recorded handoff is made
        self._idle_calls = 0  # repeats, and calls that got no result
        self._stubbed_steps = 0
        self._stubbed_calls: list[ToolCall] = []
        self._used_stubs: set[int] = set()

    @property
    def unmade(self) -> list[RecordedCall]:
        return [each for each in self.recorded if not each.is_made]

    @property
    def has_ended(self) -> bool:
        """Whether the recorded turn ended on a tool call, and the arm has reached that point."""
        if self._written or self._reference.answer is not None:
            return False
        return all(each.step < len(self._reference.steps) - 1 for each in self.unmade)

    @property
    def is_endless(self) -> bool:
        return self._idle_calls >= MAX_IDLE_CALLS or self._stubbed_steps >= MAX_STUBBED_STEPS

    def is_recorded(self, call: ToolCall) -> bool:
        return any(self._comparer.same(each.call, call) for each in self.recorded)

    def namesake(self, call: ToolCall) -> RecordedCall | None:
        """Give the next recorded call to the same tool that the arm has not made."""
        return next((each for each in self.unmade if each.call.name == call.name), None)

    def respond(self, calls: list[ToolCall]) -> list[ToolResult | None]:
        """Answer a batch of calls. A call that has left the recording gets None, and may set `stopped`."""
        if self._written:
            self._stubbed_steps += 1
            return [ToolResult(self._from_stubs(call)) for call in calls]
        unmade = self.unmade
        matches = match_calls([each.call for each in unmade], calls, self._comparer)
        results = {place: ToolResult(self._make(unmade[match])) for place, match in matches.items()}
        return [results.get(place) or self._off_the_recording(call) for place, call in enumerate(calls)]

    def may_have_added_a_step(self, calls: list[ToolCall], results: list[ToolResult | None]) -> bool:
        """Say whether the calls that got no result could come before the next recorded step, and not in its place."""
        unknown = [call for call, result in zip(calls, results, strict=True) if result is None]
        if not (unknown and self.unmade) or self.stopped or self._reference.answer is None:
            return False
        # An agent that has handed over, even to the wrong agent, gets no second try.
        is_at_handoff = self.handed_over or self._reference.steps[self.unmade[0].step].handoff
        return not (is_at_handoff or any(map(self.namesake, unknown)))

    def is_next_step(self, calls: list[ToolCall]) -> bool:
        """Say whether one of these calls is to a tool of the next recorded step."""
        unmade = self.unmade
        return any(each.step == unmade[0].step and each.call.name == call.name for each in unmade for call in calls)

    def note(self, call: ToolCall) -> None:
        """Take note of a call that needs no result. With other arguments it still takes its recorded call's place."""
        same = next((each for each in self.unmade if self._comparer.same(each.call, call)), None)
        if recorded := same or self.namesake(call):
            self._make(recorded)

    def rejoin_next_step(self) -> list[ToolResult]:
        """Take the next recorded step on the arm's behalf. There is none once the arm has made every call."""
        self.rejoined = True
        unmade = self.unmade
        return [self._rejoin(each) for each in unmade if each.step == unmade[0].step]

    def _off_the_recording(self, call: ToolCall) -> ToolResult | None:
        if repeated := [each for each in self.recorded if each.is_made and self._comparer.same(each.call, call)]:
            self._idle_calls += 1
            return ToolResult(repeated[-1].result)
        # Stopping at a call that the rules allow would make it look as if all the later ones were missing.
        rules = self._comparer.rules
        is_allowed = rules.allows_extra(call.name) or rules.match == "superset"
        # An agent's code cannot be made to call another tool, so it rejoins only at the one that it called.
        rejoins_here = self._for_agent and (is_allowed or self._unrecorded == "rejoin")
        if (rejoins_here or rules.allows_extra(call.name)) and (namesake := self.namesake(call)):
            return self._rejoin(namesake)
        if is_allowed or self._unrecorded == "error":
            self._idle_calls += 1
            return ToolResult(NO_RESULT)
        self.stopped = self._unrecorded == "stop"
        return None

    def _rejoin(self, recorded: RecordedCall) -> ToolResult:
        self.rejoined = True
        # Nine letters and digits suit every provider, and clash with none of the arm's own ids.
        replacement = recorded.written | {"id": f"rejoin{self.recorded.index(recorded):03d}"}
        return ToolResult(self._make(recorded), replacement)

    def _make(self, recorded: RecordedCall) -> Message | None:
        recorded.is_made = True
        step = self._reference.steps[recorded.step]
        self.next_tool_choice = step.next_tool_choice
        if step.handoff and step.handoff.tool == recorded.call.name:
            self.handed_over = step.handoff.request
        return recorded.result

    def _from_stubs(self, call: ToolCall) -> Message:
        """Answer from the first stub that fits. Several stubs for the same call answer in turn; the last repeats."""
        assert self._written
        stubs = self._written.stubs
        first = next((stub for stub in stubs if stub.call.fits(call)), None)
        self._idle_calls += first is None or call in self._stubbed_calls
        self._stubbed_calls.append(call)
        if first is None:
            return NO_RESULT
        alike = [place for place, stub in enumerate(stubs) if stub.call == first.call]
        chosen = next((place for place in alike if place not in self._used_stubs), alike[-1])
        self._used_stubs.add(chosen)
        result = stubs[chosen].result
        if self._for_agent and not isinstance(result, str):
            return {"role": "tool", "value": result}
        return {"role": "tool", "content": as_text(result)}
