"""Choose the cases that a candidate is blamed on, and the metrics on which each of them failed."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple, TypeVar

from tracepin.model.metrics import Metric
from tracepin.model.report import CandidateResult
from tracepin.model.review import CaseResult
from tracepin.store import case_results
from tracepin.store.case_results import CaseFilter
from tracepin.store.database import Connection

MAX_CASES = 40

Item = TypeVar("Item")


class Failures(NamedTuple):
    metrics: dict[int, list[Metric]]  # by position; cases that failed alike are adjacent, the commonest kind first
    total: int  # with those that were not chosen


def in_turn(groups: Iterable[list[Item]]) -> list[Item]:
    """Take the first of each group, then the second of each, and so on."""
    return [item for rank in zip_longest(*groups) for item in rank if item is not None]


def failures_of(connection: Connection, run_id: int, arm: int, candidate: CandidateResult) -> Failures:
    """Choose among the cases behind the regressions, or else the warnings, so that each kind of failure is there."""
    findings = candidate.regressions or candidate.warnings
    metrics = list(dict.fromkeys(Metric.of_key(finding.measure) for finding in findings))

    def metrics_of(case: CaseResult) -> list[Metric]:
        return [metric for metric in metrics if metric.signal in case.signals.split()]

    named = case_results.every(connection, CaseFilter(run_id, arm, "regression"))
    failed = [case for case in named if metrics_of(case)]
    if not failed:  # A finding can be about a whole group, such as a bound on its tokens.
        strata = {finding.stratum for finding in findings}
        every = case_results.every(connection, CaseFilter(run_id, arm))
        failed = [case for case in every if None in strata or case.stratum in strata]
    kinds: dict[tuple[str, str], list[CaseResult]] = defaultdict(list)
    for case in failed:
        kinds[case.stratum, case.signals].append(case)
    groups = sorted(kinds.values(), key=len, reverse=True)
    chosen = {case.position for case in in_turn(groups)[:MAX_CASES]}
    kept = (case for group in groups for case in group if case.position in chosen)
    return Failures({case.position: metrics_of(case) or metrics for case in kept}, len(failed))
