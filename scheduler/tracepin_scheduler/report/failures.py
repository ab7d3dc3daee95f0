"""The assertions that a candidate failed, case by case."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from tracepin.model.assertions import AssertionResult
from tracepin.model.report import Failure
from tracepin.model.run import BASELINE, Replay
from tracepin.store import replays, suites
from tracepin.store.database import Connection
from tracepin_scheduler.run_state import RunState

MAX_CASES, MAX_ANSWER_LENGTH = 500, 600


def failures(
    connection: Connection, run_state: RunState, arm: int, failing: Collection[int], broken: Collection[int]
) -> list[Failure]:
    """List the failed assertions, with those that count against the candidate first.

    A `should` counts in the `failing` cases, and is only listed in the other `broken` ones.
    """
    tally = run_state.tallies[arm]
    tolerated = sorted(tally.missed if run_state.suite.is_written else broken)
    cases = list(dict.fromkeys([*sorted(tally.musts.broken), *failing, *tolerated]))[:MAX_CASES]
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
    results: dict[tuple[int, str], list[tuple[AssertionResult, Replay]]] = defaultdict(list)
    for replay in stored:
        for assessed in replay.evidence.assertions:
            results[replay.arm, assessed.rule].append((assessed, replay))
    for (own_arm, rule), own in results.items():
        if own_arm == arm and (failed := [pair for pair in own if pair[0].found is not None]):
            (first, replay), before = failed[0], [assessed for assessed, _ in results.get((BASELINE, rule), ())]
            failed_before = sum(each.found is not None for each in before)
            yield Failure(
                name,
                stratum,
                rule,
                counts=first.must or (is_failing and len(failed) / len(own) > failed_before / max(1, len(before))),
                failed=len(failed),
                replays=len(own),
                baseline_failed=failed_before,
                baseline_replays=len(before),
                found=first.found,
                answer=replay.evidence.answer and replay.evidence.answer[:MAX_ANSWER_LENGTH],
            )
