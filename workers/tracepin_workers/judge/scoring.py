"""Turn the transcripts of one job into outcomes, which are all that the verdict sees."""

import random
from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from tracepin.checks.answers import is_prose_answer
from tracepin.checks.arguments import CallComparer
from tracepin.checks.tool_diff import diff_tools
from tracepin.model.case import Case
from tracepin.model.judge import Judgement
from tracepin.model.run import BASELINE, PAIRED_PURPOSES, Evidence, Mode, Outcome, PairResult, ReplayJob, RunSpec
from tracepin_workers.judge.client import JudgeClient
from tracepin_workers.judge.turn_comparer import Comparison, Part, TurnComparer
from tracepin_workers.providers.faults import Refused
from tracepin_workers.replay.transcript import Transcript

ReplayBaseline = Callable[[], Awaitable[Transcript]]


class Scored(NamedTuple):
    transcript: Transcript
    outcome: Outcome
    evidence: Evidence


class Scorer:
    def __init__(
        self, spec: RunSpec, case: Case, calls: CallComparer, judge: JudgeClient | None, rng: random.Random
    ) -> None:
        self._spec, self._case, self._calls, self._judge = spec, case, calls, judge
        self._turns = TurnComparer(case, calls, judge, rng)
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
            departure=transcript.tools if difference else None,
            had_no_tools=bool(case.written) or not (can_call or any(expected) or transcript.tools),
            needs_pair=difference is not None and self._has_new_code(arm),
            erred=transcript.error is not None,
            rejoined=transcript.rejoined,
            stopped=transcript.stopped and difference is not None,
            retried_share=sum(reply.was_retried for reply in replies) / max(1, len(replies)),
            cost=transcript.cost,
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
        if job.purpose not in PAIRED_PURPOSES:
            for part in parts:
                await self._with_recording(part, list(by_arm.values()))
            return
        for scored in by_arm.values():
            scored.outcome.pair = PairResult()
        if baseline := by_arm.get(BASELINE):
            baseline.outcome.pair = PairResult(0, 0, 0, 0)
            for arm in sorted(by_arm.keys() - {BASELINE}):
                await self._with_baseline(parts, arm, by_arm[arm], baseline, replay_baseline)

    def _has_new_code(self, arm: int) -> bool:
        return self._spec.arms[arm].agent != self._spec.arms[BASELINE].agent

    def _has_answer(self) -> bool:
        """Say whether the recorded answer is compared. Prose needs a judge or a baseline, or any rewording fails."""
        answer = self._recording.answer
        if answer is None or self._judge or self._spec.mode is Mode.PAIRED:
            return answer is not None
        return not is_prose_answer(answer)

    def _parts(self, job: ReplayJob) -> list[Part]:
        wanted: dict[Part, bool] = {"answer": job.judge_answer and self._has_answer(), "tools": job.judge_tools}
        is_recorded = self._case.written is None
        return [part for part in wanted if wanted[part] and is_recorded and self._spec.policy.action(part) != "off"]

    async def _with_recording(self, part: Part, replays: list[Scored]) -> None:
        # With no baseline there is no follow-up, so these rulings count as they stand.
        confirm = self._spec.mode is not Mode.PAIRED
        done: list[tuple[Transcript, Comparison]] = []
        for transcript, outcome, evidence in (each for each in replays if each.transcript.has(part)):
            found = next((own for other, own in done if getattr(other, part) == getattr(transcript, part)), None)
            try:
                found = found or await self._turns.compare(part, transcript, self._recording, confirm=confirm)
            except Refused as refusal:
                self._note(refusal, outcome)
                continue
            done.append((transcript, found))
            self._keep(part, found.judgement, outcome, evidence)
            if part == "answer":
                outcome.rank = 1 if found.change and found.rank is not None else found.rank
                outcome.answer_change = found.change if found.change or found.rank is None else None
            elif outcome.departure is not None:
                outcome.tools_rank, outcome.tools_change = found.rank or 0, found.change

    async def _with_baseline(
        self, parts: list[Part], arm: int, candidate: Scored, baseline: Scored, replay_baseline: ReplayBaseline
    ) -> None:
        own, other, result = candidate.transcript, baseline.transcript, candidate.outcome.pair
        assert result
        has_new_code = self._has_new_code(arm)
        result.is_critical = has_new_code and own.has_crashed != other.has_crashed
        for part in parts:
            try:
                if not (own.has(part) and other.has(part)):
                    rank, moved, judgement = await self._with_one_missing(part, own, other)
                elif has_new_code and part == "tools" and own.code_calls_otherwise(other, self._calls):
                    rank, moved = (
                        await self._further_from_recording(part, own, other, replay_baseline, by_judge=False),
                        0,
                    )
                    judgement = Judgement("worse", "the code made other calls from the same model replies")
                    judgement, result.is_critical = judgement if rank > 0 else None, True
                else:
                    rank, change, judgement = await self._turns.compare(part, own, other, confirm=True)
                    moved = await self._further_from_recording(part, own, other, replay_baseline) if change else 0
                    result.is_critical |= bool(rank) and has_new_code and own.has_same_replies(other)
            except Refused as refusal:
                self._note(refusal, candidate.outcome, baseline.outcome)
                continue
            if part == "tools":
                result.tools, result.tools_changed = rank, moved
            else:
                result.answer, result.answer_changed = rank, moved
            if judgement:
                self._keep(part, judgement, candidate.outcome, candidate.evidence)
                result.is_critical |= bool(rank) and judgement.aspect == "safety"

    async def _with_one_missing(
        self, part: Part, own: Transcript, other: Transcript
    ) -> tuple[int | None, int | None, Judgement | None]:
        """Compare with the recording when one of two replays broke off, so that the other is still checked."""
        if not (own.has(part) or other.has(part)):
            return None, None, None
        whole, sign = (own, 1) if own.has(part) else (other, -1)
        rank, change, judgement = await self._turns.compare(part, whole, self._recording, confirm=True)
        return rank and sign * rank, sign * bool(change), judgement if whole is own else None

    async def _further_from_recording(
        self, part: Part, own: Transcript, other: Transcript, replay_baseline: ReplayBaseline, *, by_judge: bool = True
    ) -> int:
        """Give 1 if the candidate is further than the baseline from the recording, and -1 if it is nearer.

        Where both are equally far from it, another replay of the baseline takes the recording's place.
        """

        async def distance(turn: Transcript, reference: Transcript) -> float:
            if not by_judge:
                return self._turns.distance(part, turn, reference)
            found = await self._turns.compare(part, turn, reference, confirm=False)
            return found.change or (max(1, self._turns.distance(part, turn, reference)) if found.rank else 0)

        ours, theirs = await distance(own, self._recording), await distance(other, self._recording)
        if ours == theirs >= 1:
            second = self._second_baseline = self._second_baseline or await replay_baseline()
            if second.has(part):
                ours, theirs = await distance(own, second), await distance(other, second)
        return (ours > theirs) - (ours < theirs)

    def _keep(self, part: Part, judgement: Judgement | None, outcome: Outcome, evidence: Evidence) -> None:
        if part == "tools":
            evidence.tools_judgement = judgement
        else:
            evidence.judgement = judgement
        if self._judge and judgement and judgement.shown_as:
            outcome.judged_by = self._judge.served_model
            outcome.undecided |= judgement.outcome == "undecided"

    def _note(self, refusal: Refused, *outcomes: Outcome) -> None:
        self.refusals.append(refusal)
        for outcome in outcomes:
            outcome.unjudged = str(refusal)
