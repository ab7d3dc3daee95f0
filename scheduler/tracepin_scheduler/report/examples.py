"""A report's evidence: the cases that failed, broke or changed, and the assertions that they failed."""

from collections import defaultdict
from collections.abc import Iterator

from tracepin.checks.answers import answer_difference
from tracepin.checks.assertions.evaluate import tool_names
from tracepin.model.assertions import AssertionResult
from tracepin.model.judge import Judgement
from tracepin.model.metrics import Kind, Metric
from tracepin.model.replay import Replay
from tracepin.model.report import Example, Failure
from tracepin.model.run import BASELINE
from tracepin.store import replays, suites
from tracepin.store.database import Connection
from tracepin.verdict.balance import Flip
from tracepin.verdict.evidence import badness, clearest, partner
from tracepin_scheduler.run_state import RunState

MAX_TEXT_LENGTH = 600
MAX_FAILED_CASES = 500


def example(connection: Connection, run_state: RunState, arm: int, flip: Flip, *, counts: bool) -> Example:
    """Describe a case by the replay that shows its flip best."""
    position, metric = int(run_state.case_index.positions[flip.case]), flip.metric
    [(_, case)] = suites.load_cases(connection, run_state.suite.id, [position])
    case = run_state.spec.as_replayed(case)
    stored = replays.of_cases(connection, run_state.run.id, [position])
    worst = clearest(stored, arm, metric)
    evidence, other = worst.evidence, partner(stored, worst)

    expected = found = on_baseline = ruling = None
    if metric.signal == "tools":
        expected, found = tool_names(case.reference.tool_sequence()), tool_names(evidence.tools)
        on_baseline = tool_names(other.evidence.tools) if other else None
        problem = str(evidence.difference or "it follows the recording, and the baseline does not")
        ruling = _ruling(evidence.tools_judgement) or None
    elif metric.is_amount:
        problem = _amounts(worst, stored, metric)
    else:
        found, on_baseline = evidence.answer, other.evidence.answer if other else None
        if metric.signal == "answer":
            expected = case.reference.answer
            problem = _ruling(evidence.judgement) or answer_difference(on_baseline or expected or "", found or "")
        else:
            problem = evidence.error or f"{worst.outcome.retried_share:.0%} of its calls had to be retried"

    if case.observed and not case.observed.counterpart:  # The recording is the very turn that is shown.
        expected = None
    stratum = run_state.case_index.stratum_names[run_state.case_index.stratum[flip.case]]
    texts = (text and text[:MAX_TEXT_LENGTH] for text in (case.question, problem, expected, found, on_baseline, ruling))
    is_change = metric.kind is Kind.CHANGE
    return Example(case.name, stratum, metric.signal, flip.agreeing, flip.pairs, is_change, counts, *texts)


def _ruling(judgement: Judgement | None) -> str:
    if judgement is None or judgement.rank <= 0:
        return ""
    if judgement.shown_as is None:  # No judge was needed.
        return judgement.reason
    return f"{judgement.outcome} ({judgement.shown_as} is the candidate): {judgement.reason}"


def _amounts(worst: Replay, stored: list[Replay], metric: Metric) -> str:
    usual = sorted(badness(each, metric) for each in stored if each.arm == BASELINE)
    against = f", against {metric.show(usual[len(usual) // 2])} on the baseline" if usual else ""
    return f"{badness(worst, metric):,.0f} {metric.unit}{against}"


def failures(
    connection: Connection, run_state: RunState, arm: int, failing_flips: list[Flip], other_flips: list[Flip]
) -> list[Failure]:
    """List the failed assertions, with those that count against the candidate first.

    A `should` counts in the cases of `failing_flips`, and is only listed in those of `other_flips`.
    """
    tally = run_state.tallies[arm]
    failing = [flip.case for flip in failing_flips if flip.metric is Metric.ASSERTIONS]
    broken = [flip.case for flip in other_flips if flip.metric is Metric.ASSERTIONS]
    tolerated = sorted(tally.failed_should if run_state.suite.is_written else broken)
    cases = list(dict.fromkeys([*sorted(tally.musts.broken), *failing, *tolerated]))[:MAX_FAILED_CASES]
    positions = run_state.case_index.positions[cases].tolist()
    members = {each.position: each for each in suites.members(connection, run_state.suite.id, positions)}
    by_position: dict[int, list[Replay]] = defaultdict(list)
    for replay in replays.of_cases(connection, run_state.run.id, positions):
        by_position[replay.position].append(replay)
    found = [
        failure
        for case, position in zip(cases, positions, strict=True)
        for failure in _of_case(*members[position][1:], by_position[position], arm, case in failing)
        if failure.counts or case in tolerated
    ]
    return sorted(found, key=lambda failure: not failure.counts)


def _of_case(name: str, stratum: str, stored: list[Replay], arm: int, is_failing: bool) -> Iterator[Failure]:
    """Give a failure for each of a case's rules that the arm failed in any replay."""
    checks: dict[tuple[int, str], list[tuple[AssertionResult, Replay]]] = defaultdict(list)
    for replay in stored:
        for result in replay.evidence.assertions:
            checks[replay.arm, result.rule].append((result, replay))
    for (checked_arm, rule), checked in checks.items():
        failed = [(result, replay) for result, replay in checked if result.found is not None]
        if checked_arm != arm or not failed:
            continue
        first, replay = failed[0]
        on_baseline = [result.found is not None for result, _ in checks.get((BASELINE, rule), ())]
        fails_more_often = len(failed) / len(checked) > sum(on_baseline) / max(1, len(on_baseline))
        yield Failure(
            name,
            stratum,
            rule,
            counts=first.must or (is_failing and fails_more_often),
            failed=len(failed),
            replays=len(checked),
            baseline_failed=sum(on_baseline),
            baseline_replays=len(on_baseline),
            found=first.found,
            answer=replay.evidence.answer and replay.evidence.answer[:MAX_TEXT_LENGTH],
        )
