"""Run one job of a comparison: score recorded turns as if they were replays, and call only the judge."""

from msgspec.structs import replace

from tracepin.checks.reply_faults import argument_fault, format_fault
from tracepin.checks.tool_diff import CallComparer, diff_tools
from tracepin.model.case import Case, Reference
from tracepin.model.chat import INSTRUCTION_ROLES, Request, text_of, tool_schemas
from tracepin.model.judge import Judgement
from tracepin.model.replay import Difference, Evidence, Outcome, PairResult, Replay
from tracepin.model.run import JUDGE
from tracepin_workers.judge.scoring import Part, TurnComparer
from tracepin_workers.providers.faults import Refused
from tracepin_workers.replay.transcript import Transcript
from tracepin_workers.shard.assertions import Asserter
from tracepin_workers.shard.job_runner import JobRunner

PARTS: tuple[Part, ...] = ("answer", "tools")


class RecordedJob(JobRunner):
    async def run(self) -> list[Replay]:
        job, turns = self._job, self._case.with_counterpart
        if job.purpose == "probe":
            [arm] = job.arms
            return await super().run() if arm == JUDGE else [self._result(arm, Outcome(), Evidence())]
        replays = [await self._measured(arm, turn) for arm, turn in zip(job.arms, turns, strict=True)]
        if len(turns) == 1:
            _rate_alone(self._case, replays[0])
        else:
            await self._compare(turns, replays)
        return replays

    async def _measured(self, arm: int, turn: Case) -> Replay:
        observed, reference = turn.observed, turn.reference
        assert observed
        error = observed.error
        if reference.answer and not error:  # With no reference, the recording excuses no fault.
            error = format_fault(reference.answer, turn.request, replace(turn, reference=Reference([], None)))
        outcome = Outcome(
            erred=error is not None,
            latency_ms=reference.latency_ms,
            input_tokens=reference.usage.input_tokens if reference.usage else None,
            output_tokens=reference.usage.output_tokens if reference.usage else None,
            input_length=observed.input_length,
            output_length=observed.output_length,
            reasoning_tokens=observed.reasoning_tokens,
            retried_share=observed.retried_share,
            served_model=observed.served_model,
        )
        replay = self._result(arm, outcome, Evidence(reference.tool_sequence(), reference.answer, error=error))
        replay.evidence.interim_text = reference.interim_text if any(reference.interim_text) else []
        if assertions := self._case.assertions:
            asserted = replace(turn, assertions=assertions, reference=self._case.reference)
            asserter = Asserter(self._spec, asserted, self._caller, pays=True)
            await asserter.check_replay(replay, turn.request["messages"], observed.served_model)
        return replay

    async def _compare(self, turns: list[Case], replays: list[Replay]) -> None:
        """Rule on a pair in both orders, and keep the result with the new turn."""
        baseline, candidate = replays
        outcome, evidence, result = candidate.outcome, candidate.evidence, PairResult()
        baseline.outcome.pair, outcome.pair = PairResult(0, 0, 0, 0), result
        calls = CallComparer(self._spec.tool_rules, self._schemas([turn.request for turn in turns]))
        # The earlier answers may differ between the two. A coin picks whose are shown, so that neither is favoured.
        shown = self._rng.choice(turns).request
        old, new = (_transcript(turn, shown, replay) for turn, replay in zip(turns, replays, strict=True))
        evidence.difference = diff_tools(old.tools, new.tools, calls)
        outcome.differing_calls = new.tools if evidence.difference else None
        outcome.had_no_answer = old.answer is None or new.answer is None
        comparer = TurnComparer(_with_all_results(*turns), calls, self._judge, self._rng)
        for part in PARTS:
            if self._spec.policy.action(part) == "off" or not (new.has(part) and old.has(part)):
                continue
            try:
                rank, change, judgement = await comparer.compare(part, new, old, confirm=True)
            except Refused as refusal:
                outcome.unjudged = self._record_fault(refusal)
                continue
            if part == "tools":
                result.tools, result.tools_changed, evidence.tools_judgement = rank, int(bool(change)), judgement
            else:
                result.answer, result.answer_changed, evidence.judgement = rank, int(bool(change)), judgement
            outcome.undecided |= judgement is not None and judgement.outcome == "undecided"


def _transcript(turn: Case, shown: Request, replay: Replay) -> Transcript:
    instructions = [message for message in turn.request["messages"] if message["role"] in INSTRUCTION_ROLES]
    history = [message for message in shown["messages"] if message["role"] not in INSTRUCTION_ROLES]
    request, evidence = turn.request | {"messages": [*instructions, *history]}, replay.evidence
    return Transcript(request, tools=evidence.tools, answer=evidence.answer, error=evidence.error)


def _with_all_results(old: Case, new: Case) -> Case:
    """Give the old case with the new turn's tool results too, or the judge would take the new answer for invented."""
    seen = [list(map(text_of, step.results)) for step in old.reference.steps]
    more = [step for step in new.reference.steps if list(map(text_of, step.results)) not in seen]
    steps, calls = [*old.reference.steps, *more], old.reference.tool_sequence()
    return replace(old, reference=replace(old.reference, steps=steps, accepted_tools=calls))


def _rate_alone(turn: Case, replay: Replay) -> None:
    """Rate a turn that has no pair: its answer by its user's feedback, and its calls by whether they failed."""
    outcome, evidence = replay.outcome, replay.evidence
    assert turn.observed
    fault = argument_fault(evidence.tools, tool_schemas(turn.request))
    if fault is None and turn.observed.has_failed_tool:
        fault = "a tool reported an error"
    outcome.pair = PairResult(answer=int(turn.observed.has_bad_feedback), tools=int(fault is not None))
    if turn.observed.has_bad_feedback:
        evidence.judgement = Judgement("worse", "it got bad feedback, or a score below the mean")
    if fault:
        evidence.difference = Difference(len(evidence.tools), f"by this step, {fault}")
