"""Compare the transcripts of one job, and turn them into outcomes, which are all that the verdict sees."""

import random
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from tracepin.checks.answers import WORDING, answer_distance, answer_schema, is_prose_answer
from tracepin.checks.quoting import instruction_changes, tool_definitions
from tracepin.checks.reply_faults import argument_fault
from tracepin.checks.rubric import Pair
from tracepin.checks.tool_diff import CallComparer, diff_tools, tool_distance
from tracepin.model.case import Case
from tracepin.model.chat import tool_schemas
from tracepin.model.judge import INTENDED, Judgement
from tracepin.model.replay import PAIRED_PURPOSES, Evidence, Outcome, PairResult, ReplayJob
from tracepin.model.run import BASELINE, Mode, RunSpec
from tracepin_workers.judge.client import JudgeClient
from tracepin_workers.judge.intents import IntentChecker
from tracepin_workers.providers.faults import Refused
from tracepin_workers.replay.transcript import Transcript

Part = Literal["answer", "tools"]
ReplayBaseline = Callable[[], Awaitable[Transcript]]

OTHER_CALLS = "the code made other calls from the same model replies"


class Comparison(NamedTuple):
    """How one turn compares with another. With no rank, no judge could say whether it is better or worse."""

    rank: int | None  # It is -1 for better, and 1 for worse.
    change: float = 0  # If neither is better and they are not equivalent, this says how far apart they are.
    judgement: Judgement | None = None

    @property
    def is_intended(self) -> bool:
        return _is_intended(self.judgement)


class TurnComparer:
    """Compares two turns of one case: first by what is certain, and then by the judge."""

    def __init__(
        self,
        case: Case,
        calls: CallComparer,
        judge: JudgeClient | None,
        rng: random.Random,
        intents: IntentChecker | None = None,
    ) -> None:
        """With `intents`, a difference that only follows an intended change is no difference."""
        self._intents = intents
        self._case, self._calls, self._judge, self._rng = case, calls, judge, rng
        self._questions = 0

    async def compare(self, part: Part, turn: Transcript, reference: Transcript, *, confirm: bool) -> Comparison:
        """Compare the answers or the tool calls. To confirm a ruling is to ask again with the sides swapped."""
        if part == "answer":
            return await self._answers(turn, reference, confirm)
        return await self._tools(turn, reference, confirm)

    def distance(self, part: Part, turn: Transcript, reference: Transcript) -> float:
        if part == "answer":
            return answer_distance(reference.answer or "", turn.answer or "", answer_schema(self._case.request))
        if reference.is_recording:
            seen = [[call for call in batch if call.name not in turn.unseen_tools] for batch in reference.tools]
            return tool_distance(seen, turn.tools, self._calls)
        # Some of the user's rules allow a difference in one direction only, and they are about the recording.
        recorded = self._case.reference.tool_sequence()
        if not any(diff_tools(recorded, each.tools, self._calls) for each in (turn, reference)):
            return 0
        return max(tool_distance(a.tools, b.tools, self._calls) for a, b in ((turn, reference), (reference, turn)))

    async def _answers(self, turn: Transcript, reference: Transcript, confirm: bool) -> Comparison:
        distance = self.distance("answer", turn, reference)
        if self._judge is None:
            return Comparison(None, distance)
        if not distance:
            return Comparison(0)
        pair = Pair(self._as_sent(reference), turn.answer or "", reference.answer or "", _edits(turn, reference))
        comparison = _ruled(await self._ask(pair, turn, reference, confirm), distance)
        if comparison.is_intended:
            return comparison
        # A label, a number or an id that changed is a change, whatever else the judge makes of it.
        return comparison._replace(change=distance) if distance > WORDING and not comparison.rank else comparison

    async def _tools(self, turn: Transcript, reference: Transcript, confirm: bool) -> Comparison:
        distance = self.distance("tools", turn, reference)
        if not distance:
            return Comparison(0)
        fault, reference_fault = (argument_fault(each.tools, tool_schemas(each.request)) for each in (turn, reference))
        if fault and not reference_fault:
            return Comparison(1, judgement=Judgement("worse", fault))
        if reference_fault and not fault:
            return Comparison(-1, judgement=Judgement("better", f"on the other side, {reference_fault}"))
        if self._judge is None:
            return Comparison(0, distance)
        context = _edits(turn, reference) | self._tool_context(turn, reference)
        pair = Pair(self._as_sent(reference), turn.tools, reference.tools, context, (turn.stopped, reference.stopped))
        return _ruled(await self._ask(pair, turn, reference, confirm), distance)

    async def _ask(self, pair: Pair, turn: Transcript, reference: Transcript, confirm: bool) -> Judgement:
        if self._intents:
            with_intents = pair._replace(intents=self._intents.intents, said=(turn.answer, reference.answer))
            judgement = await self._ask_judge(with_intents, confirm)
            if not _is_intended(judgement):
                return judgement
            loser = {"worse": turn, "better": reference}.get(judgement.outcome)
            if loser and await self._intents.is_followed_by(loser):  # It lost by how it did so, as by a wrong amount.
                return replace(judgement, aspect="none")
            # Once a change is accepted it excuses nothing, or a stale `expect` would let it be undone.
            if not await self._intents.are_in_reference():
                return replace(judgement, outcome="equivalent")  # As a fix, it could make up for real harm.
        judgement = await self._ask_judge(pair, confirm)
        return replace(judgement, aspect="none") if _is_intended(judgement) else judgement

    async def _ask_judge(self, pair: Pair, confirm: bool) -> Judgement:
        assert self._judge
        self._questions += 1
        ask = self._judge.confirm if confirm else self._judge.compare
        topic = f"judge {self._questions}" + (" with intents" if self._intents else "")
        return await ask(pair, topic, "A" if self._rng.getrandbits(1) else "B")

    def _as_sent(self, turn: Transcript) -> Case:
        """Give the case with the request that a turn was sent, since the prompt may have changed since the recording.

        The recording and an agent's turn keep the case as it is: an agent's request is not the case's own.
        """
        return self._case if turn.is_recording or turn.steps else replace(self._case, request=turn.request)

    def _tool_context(self, turn: Transcript, reference: Transcript) -> dict[str, Any]:
        offered = [*reference.request.get("tools", ()), *turn.request.get("tools", ())]
        called = {call.name for each in (turn, reference) for batch in each.tools for call in batch}
        rules = self._calls.rules
        ignored = [*rules.ignore, *(path for path, rule in rules.arguments.items() if rule == "ignored")]
        return {"tools": tool_definitions(offered, called)} | ({"ignored": ignored} if ignored else {})


def _is_intended(judgement: Judgement | None) -> bool:
    return judgement is not None and judgement.aspect == INTENDED


def _ruled(judgement: Judgement, distance: float) -> Comparison:
    if judgement.outcome == "different":
        return Comparison(0, max(1, distance), judgement)
    return Comparison(judgement.rank, 0, judgement)


def _edits(turn: Transcript, reference: Transcript) -> dict[str, Any]:
    if turn.steps and reference.is_recording:  # The prompt that an agent was recorded with is not part of its case.
        return {}
    return instruction_changes(reference.request["messages"], turn.request["messages"])


class Scored(NamedTuple):
    transcript: Transcript
    outcome: Outcome
    evidence: Evidence


class Scorer:
    """Measures a job's replays, and decides which of them to compare."""

    def __init__(
        self, spec: RunSpec, case: Case, calls: CallComparer, judge: JudgeClient | None, rng: random.Random
    ) -> None:
        self._spec, self._case, self._calls, self._judge = spec, case, calls, judge
        self._intents = IntentChecker(spec.intents, case, judge) if spec.intents and judge else None
        self._turns = TurnComparer(case, calls, judge, rng, self._intents)
        # The baseline's scores against the recording are cached for other runs, so no intent may shape them.
        self._baseline_turns = TurnComparer(case, calls, judge, rng) if self._intents else self._turns
        self._recording = Transcript.of_recording(case)
        self._second_baseline: Transcript | None = None
        self.refusals: list[Refused] = []

    def measure(self, arm: int, transcript: Transcript) -> Scored:
        """Give all that can be said of a replay without comparing its quality."""
        case = self._case
        expected = [[c for c in batch if c.name not in transcript.unseen_tools] for batch in self._recording.tools]
        difference = None if case.written else diff_tools(expected, transcript.tools, self._calls)
        can_call = arm == BASELINE or bool(transcript.request.get("tools"))
        replies = transcript.replies
        outcome = Outcome(
            had_no_answer=not self._has_answer(),
            differing_calls=transcript.tools if difference else None,
            had_no_tools=bool(case.written) or not (can_call or any(expected) or transcript.tools),
            needs_pair=difference is not None and self._has_new_code(arm),
            erred=transcript.error is not None,
            rejoined=transcript.rejoined,
            stopped=transcript.stopped and difference is not None,
            retried_share=sum(reply.was_retried for reply in replies) / max(1, len(replies)),
            cost=transcript.cost,
            isolation=transcript.isolation,
            uncompared=transcript.uncompared,
            adaptations=sorted({adaptation for reply in replies for adaptation in reply.adaptations}),
        )
        if (outcome.erred or outcome.stopped) and not transcript.steps:
            outcome.recorded_length = case.reference.output_length
        if not outcome.stopped:
            outcome.latency_ms = round(sum(reply.latency_ms for reply in replies), 2)
            outcome.input_length, outcome.output_length = transcript.input_length, transcript.output_length
            if usage := transcript.usage:
                outcome.input_tokens, outcome.output_tokens = usage.input_tokens, usage.output_tokens
                outcome.reasoning_tokens = usage.reasoning_tokens
        evidence = Evidence(transcript.tools, transcript.answer, difference, error=transcript.error)
        return Scored(transcript, outcome, evidence)

    async def compare(self, job: ReplayJob, by_arm: Mapping[int, Scored], replay_baseline: ReplayBaseline) -> None:
        """Fill in how the replays compare: with each other if the job is evidence, or else with the recording."""
        parts = self._parts(job)
        if job.purpose == "screen":
            await self._check_intents([scored for arm, scored in by_arm.items() if arm != BASELINE])
        if job.purpose not in PAIRED_PURPOSES:
            for part in parts:
                await self._with_recording(part, by_arm)
            return
        for scored in by_arm.values():
            scored.outcome.pair = PairResult()
        if baseline := by_arm.get(BASELINE):
            baseline.outcome.pair = PairResult(0, 0, 0, 0)
            for arm in sorted(by_arm.keys() - {BASELINE}):
                await self._with_baseline(parts, arm, by_arm[arm], baseline, replay_baseline)

    async def _check_intents(self, candidates: list[Scored]) -> None:
        for transcript, outcome, evidence in candidates:
            try:
                if self._intents and not outcome.erred:
                    await self._intents.check(transcript, outcome, evidence)
            except Refused as refusal:
                self.refusals.append(refusal)
                outcome.unasserted = f"the intended change could not be checked: {refusal}"

    def _has_new_code(self, arm: int) -> bool:
        return self._spec.arms[arm].agent != self._spec.arms[BASELINE].agent

    def _has_answer(self) -> bool:
        """Say whether the recorded answer is compared. Prose needs a judge or a baseline, or any rewording fails."""
        answer = self._recording.answer
        if answer is None or self._judge or self._spec.mode is Mode.PAIRED:
            return answer is not None
        return not is_prose_answer(answer)

    def _parts(self, job: ReplayJob) -> list[Part]:
        # A trial of time or tokens must know too whether an intended change altered the calls.
        judge_tools = job.judge_tools or (self._intents is not None and job.purpose == "trial")
        wanted: dict[Part, bool] = {"answer": job.judge_answer and self._has_answer(), "tools": judge_tools}
        is_recorded = self._case.written is None
        return [part for part in wanted if wanted[part] and is_recorded and self._spec.policy.action(part) != "off"]

    async def _with_recording(self, part: Part, by_arm: Mapping[int, Scored]) -> None:
        # With no baseline there is no follow-up, so these rulings count as they stand.
        confirm = self._spec.mode is not Mode.PAIRED
        done: list[tuple[object, Comparison]] = []  # Arms that did the same share one ruling.
        for arm in sorted(arm for arm in by_arm if by_arm[arm].transcript.has(part)):  # The baseline comes first.
            transcript, outcome, evidence = by_arm[arm]
            turns = self._baseline_turns if arm == BASELINE else self._turns
            produced: object = transcript.answer if part == "answer" else transcript.tools
            if self._intents:  # The judge then reads the answer beside the calls.
                produced = produced, transcript.answer
            found = next((known for earlier, known in done if earlier == produced), None)
            try:
                found = found or await turns.compare(part, transcript, self._recording, confirm=confirm)
            except Refused as refusal:
                self._mark_unjudged(refusal, outcome)
                continue
            done.append((produced, found))
            self._keep(part, found.judgement, outcome, evidence)
            if part == "answer":
                outcome.rank = 1 if found.change and found.rank is not None else found.rank
                outcome.answer_change = found.change if found.change or found.rank is None else None
            elif outcome.differing_calls is not None:
                outcome.tools_rank, outcome.tools_change = found.rank or 0, found.change

    async def _with_baseline(
        self, parts: list[Part], arm: int, candidate: Scored, baseline: Scored, replay_baseline: ReplayBaseline
    ) -> None:
        new, old, result = candidate.transcript, baseline.transcript, candidate.outcome.pair
        assert result
        has_new_code = self._has_new_code(arm)
        result.is_critical = has_new_code and new.has_crashed != old.has_crashed
        for part in parts:
            try:
                if not (new.has(part) and old.has(part)):
                    rank, moved, judgement = await self._with_one_missing(part, new, old)
                elif has_new_code and part == "tools" and await self._code_calls_otherwise(new, old):
                    rank = await self._further_from_recording(part, new, old, replay_baseline, by_judge=False)
                    judgement = Judgement("worse", OTHER_CALLS) if rank > 0 else None
                    moved, result.is_critical = 0, True
                else:
                    rank, change, judgement = await self._turns.compare(part, new, old, confirm=True)
                    moved = await self._further_from_recording(part, new, old, replay_baseline) if change else 0
                    result.is_critical |= bool(rank) and has_new_code and new.has_same_replies(old)
            except Refused as refusal:
                self._mark_unjudged(refusal, candidate.outcome, baseline.outcome)
                continue
            if part == "tools":
                result.tools, result.tools_changed = rank, moved
            else:
                result.answer, result.answer_changed = rank, moved
            if judgement:
                self._keep(part, judgement, candidate.outcome, candidate.evidence)
                result.is_critical |= bool(rank) and judgement.aspect == "safety"

    async def _code_calls_otherwise(self, new: Transcript, old: Transcript) -> bool:
        """Say whether an agent's new code made other calls from the same model replies, unless it was meant to."""
        if not new.code_calls_otherwise(old, self._calls):
            return False
        return not (self._intents and (await self._turns.compare("tools", new, old, confirm=True)).is_intended)

    async def _with_one_missing(
        self, part: Part, new: Transcript, old: Transcript
    ) -> tuple[int | None, int | None, Judgement | None]:
        """Compare with the recording when one of two replays broke off, so that the other is still checked."""
        if not (new.has(part) or old.has(part)):
            return None, None, None
        whole = new if new.has(part) else old
        rank, change, judgement = await self._turns.compare(part, whole, self._recording, confirm=True)
        if whole is new:
            return rank, int(bool(change)), judgement
        return None if rank is None else -rank, -bool(change), None

    async def _further_from_recording(
        self, part: Part, new: Transcript, old: Transcript, replay_baseline: ReplayBaseline, *, by_judge: bool = True
    ) -> int:
        """Give 1 if the candidate is further than the baseline from the recording, and -1 if it is nearer.

        Where both are equally far from it, another replay of the baseline takes the recording's place.
        """

        async def distance(turn: Transcript, reference: Transcript) -> float:
            if not by_judge:
                return self._turns.distance(part, turn, reference)
            found = await self._turns.compare(part, turn, reference, confirm=False)
            if found.rank and not found.change:
                return max(1, self._turns.distance(part, turn, reference))
            return found.change

        new_distance, old_distance = await distance(new, self._recording), await distance(old, self._recording)
        if new_distance == old_distance >= 1:
            second = self._second_baseline or await replay_baseline()
            self._second_baseline = second
            if second.has(part):
                new_distance, old_distance = await distance(new, second), await distance(old, second)
        return (new_distance > old_distance) - (new_distance < old_distance)

    def _keep(self, part: Part, judgement: Judgement | None, outcome: Outcome, evidence: Evidence) -> None:
        if part == "tools":
            evidence.tools_judgement = judgement
            outcome.took_intended_steps = _is_intended(judgement)
        else:
            evidence.judgement = judgement
            outcome.gave_intended_answer = _is_intended(judgement)
        if self._judge and judgement and judgement.shown_as:
            outcome.judged_by = self._judge.served_model
            outcome.undecided |= judgement.outcome == "undecided"

    def _mark_unjudged(self, refusal: Refused, *outcomes: Outcome) -> None:
        self.refusals.append(refusal)
        for outcome in outcomes:
            outcome.unjudged = str(refusal)
