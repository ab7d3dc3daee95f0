"""Compare two turns of one case: first by what is certain, and then by the judge."""

import random
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from tracepin.checks.answers import WORDING, answer_distance, answer_schema
from tracepin.checks.arguments import CallComparer
from tracepin.checks.quoting import instruction_changes, tool_definitions
from tracepin.checks.reply_faults import argument_fault
from tracepin.checks.rubric import Pair
from tracepin.checks.tool_diff import diff_tools, tool_distance
from tracepin.model.case import Case
from tracepin.model.chat import tool_schemas
from tracepin.model.judge import Judgement
from tracepin_workers.judge.client import JudgeClient
from tracepin_workers.replay.transcript import Transcript

Part = Literal["answer", "tools"]


class Comparison(NamedTuple):
    """How one turn compares with another. With no rank, no judge could say whether it is better or worse."""

    rank: int | None  # It is -1 for better, and 1 for worse.
    change: float = 0  # If neither is better and they are not equivalent, this says how far apart they are.
    judgement: Judgement | None = None


class TurnComparer:
    def __init__(self, case: Case, calls: CallComparer, judge: JudgeClient | None, rng: random.Random) -> None:
        self._case, self._calls, self._judge, self._rng = case, calls, judge, rng
        self._questions = 0

    async def compare(self, part: Part, own: Transcript, other: Transcript, *, confirm: bool) -> Comparison:
        """Compare the answers or the tool calls. To confirm a ruling is to ask again with the sides swapped."""
        if part == "answer":
            return await self._answers(own, other, confirm)
        return await self._tools(own, other, confirm)

    def distance(self, part: Part, own: Transcript, other: Transcript) -> float:
        if part == "answer":
            return answer_distance(other.answer or "", own.answer or "", answer_schema(self._case.request))
        if other.is_recording:
            seen = [[call for call in batch if call.name not in own.unseen_tools] for batch in other.tools]
            return tool_distance(seen, own.tools, self._calls)
        # Some of the user's rules allow a difference in one direction only, and they are about the recording.
        recorded = self._case.reference.tool_sequence()
        if not any(diff_tools(recorded, turn.tools, self._calls) for turn in (own, other)):
            return 0
        return max(tool_distance(a.tools, b.tools, self._calls) for a, b in ((own, other), (other, own)))

    async def _answers(self, own: Transcript, other: Transcript, confirm: bool) -> Comparison:
        distance = self.distance("answer", own, other)
        if self._judge is None:
            return Comparison(None, distance)
        if not distance:
            return Comparison(0)
        pair = Pair(self._as_given(other), own.answer or "", other.answer or "", _edits(own, other))
        comparison = _ruled(await self._ask(pair, confirm), distance)
        # A label, a number or an id that changed is a change, whatever the judge makes of it.
        return comparison._replace(change=distance) if distance > WORDING and not comparison.rank else comparison

    async def _tools(self, own: Transcript, other: Transcript, confirm: bool) -> Comparison:
        distance = self.distance("tools", own, other)
        if not distance:
            return Comparison(0)
        own_fault, other_fault = (argument_fault(turn.tools, tool_schemas(turn.request)) for turn in (own, other))
        if own_fault and not other_fault:
            return Comparison(1, judgement=Judgement("worse", own_fault))
        if other_fault and not own_fault:
            return Comparison(-1, judgement=Judgement("better", f"on the other side, {other_fault}"))
        if self._judge is None:
            return Comparison(0, distance)
        context = _edits(own, other) | self._tool_context(own, other)
        pair = Pair(self._as_given(other), own.tools, other.tools, context, (own.stopped, other.stopped))
        return _ruled(await self._ask(pair, confirm), distance)

    async def _ask(self, pair: Pair, confirm: bool) -> Judgement:
        assert self._judge
        self._questions += 1
        ask = self._judge.confirm if confirm else self._judge.compare
        return await ask(pair, f"judge {self._questions}", "A" if self._rng.getrandbits(1) else "B")

    def _as_given(self, turn: Transcript) -> Case:
        """Give the case with the request that a turn was sent, since the prompt may have changed since the recording.

        The recording and an agent's turn keep the case as it is: an agent's request is not the case's own.
        """
        return self._case if turn.is_recording or turn.steps else replace(self._case, request=turn.request)

    def _tool_context(self, own: Transcript, other: Transcript) -> dict[str, Any]:
        offered = [*other.request.get("tools", ()), *own.request.get("tools", ())]
        called = {call.name for turn in (own, other) for batch in turn.tools for call in batch}
        rules = self._calls.rules
        ignored = [*rules.ignore, *(path for path, rule in rules.arguments.items() if rule == "ignored")]
        return {"tools": tool_definitions(offered, called)} | ({"ignored": ignored} if ignored else {})


def _ruled(judgement: Judgement, distance: float) -> Comparison:
    if judgement.outcome == "different":
        return Comparison(0, max(1, distance), judgement)
    return Comparison(judgement.rank, 0, judgement)


def _edits(own: Transcript, other: Transcript) -> dict[str, Any]:
    if own.steps and other.is_recording:  # The prompt that an agent was recorded with is not part of its case.
        return {}
    return instruction_changes(other.request["messages"], own.request["messages"])
