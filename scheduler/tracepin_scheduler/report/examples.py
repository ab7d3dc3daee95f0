"""A report's evidence: the cases that failed, broke or changed, and the assertions that they failed."""

from collections import defaultdict
from collections.abc import Iterator

from tracepin.model.assertions import AssertionResult
from tracepin.model.metrics import Kind, Metric
from tracepin.model.replay import Replay
from tracepin.model.report import Example, Failure
from tracepin.model.run import BASELINE
from tracepin.store import replays, suites
from tracepin.store.database import Connection
from tracepin.text import truncate
from tracepin.verdict.balance import Flip
from tracepin.verdict.evidence import clearest
from tracepin.verdict.quotes import MAX_TEXT_LENGTH, quotes_of
from tracepin.verdict.results import Results
from tracepin_scheduler.run_state import RunState

MAX_EXAMPLES, MAX_FAILING_STRATA = 10, 100
MAX_FAILED_CASES = 500


def examples(
    connection: Connection, run_state: RunState, arm: int, results: Results, failing: list[Flip], others: list[Flip]
) -> list[Example]:
    """Describe one case for each signal that regressed in a stratum, and then the clearest others."""
    case_index = run_state.case_index
    flips = [flip for flip in (*failing, *others) if flip.metric is not Metric.ASSERTIONS]
    counting = set(failing)
    regressed = {
        (signal, stratum)
        for signal, result in results.signals.items()
        for stratum, in_stratum in result.strata.items()
        if in_stratum.verdict == "regression"
    }
    firsts: dict[tuple[str, str], Flip] = {}
    for flip in flips:
        place = flip.metric.signal, case_index.stratum_names[case_index.stratum[flip.case]]
        if place in regressed or not firsts:  # The clearest of all leads, wherever it lies.
            firsts.setdefault(place, flip)
    leading = list(firsts.values())[:MAX_FAILING_STRATA]
    shown = list(dict.fromkeys([*leading, *flips]))[: max(MAX_EXAMPLES, len(leading))]
    return [_example(connection, run_state, arm, flip, counts=flip in counting) for flip in shown]


def _example(connection: Connection, run_state: RunState, arm: int, flip: Flip, *, counts: bool) -> Example:
    """Describe a case by the replay that shows its flip best."""
    position, metric = int(run_state.case_index.positions[flip.case]), flip.metric
    [(_, case)] = suites.load_cases(connection, run_state.suite.id, [position])
    case = run_state.spec.as_replayed(case)
    stored = replays.of_cases(connection, run_state.run.id, [position])
    quotes = quotes_of(run_state.spec, case, stored, clearest(stored, arm, metric), metric)
    stratum = run_state.case_index.stratum_names[run_state.case_index.stratum[flip.case]]
    is_change = metric.kind is Kind.CHANGE
    return Example(case.name, stratum, metric.signal, flip.agreeing, flip.pairs, is_change, counts, *quotes)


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
            answer=replay.evidence.answer and truncate(replay.evidence.answer, MAX_TEXT_LENGTH),
        )
