"""Select the part of a suite that a request asks for, such as a stratum or the cases that failed last time."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest

from tracepin.errors import UsageError
from tracepin.model.arm import Arm
from tracepin.model.case import SMOKE_TAG
from tracepin.model.report import CandidateResult, Report
from tracepin.model.run import RunRequest, Status, Subset
from tracepin.model.suite import Suite
from tracepin.services.selection import select, tagged
from tracepin.store import runs, suites
from tracepin.store.database import Connection

SMOKE_CASES, MAX_LABELS = 5, 5
RUNS_SEARCHED = 20


def subset_for(connection: Connection, suite: Suite, request: RunRequest, arms: list[Arm]) -> Subset | None:
    if not (request.smoke or request.failed or request.strata or request.cases or request.tags):
        return None
    members = list(suites.members(connection, suite.id))
    named = {"stratum": request.strata, "case": request.cases, "tag": request.tags}
    labels = [f"{kind} {name}" for kind, names in named.items() for name in names]
    if len(labels) > MAX_LABELS:
        labels[MAX_LABELS:] = [f"{len(labels) - MAX_LABELS} more"]
    members = select(members, request.strata, request.cases)
    if request.tags:
        members = tagged(members, suite, request.tags)
    if request.failed:
        run_id, failed = _failed_last_time(connection, suite, arms[1:])
        members = [member for member in members if member.name in failed]
        labels.append(f"what failed in run {run_id}")
        if not members:
            raise UsageError(f"none of these cases failed in run {run_id}; run the whole suite")
    if request.smoke and SMOKE_TAG in suite.contents.tags:
        members = tagged(members, suite, [SMOKE_TAG])
        labels.append("the smoke set")
    elif request.smoke:
        by_stratum = defaultdict(list)
        for member in members:
            by_stratum[member.stratum].append(member)
        members = [member for rank in zip_longest(*by_stratum.values()) for member in rank if member][:SMOKE_CASES]
        labels.append("a smoke test")
    return Subset(", ".join(labels), sorted(member.position for member in members))


def recent_reports(connection: Connection, suite: Suite) -> Iterator[Report]:
    """Give the reports of a suite's latest runs, the newest first, with those of runs that ended early."""
    ended = Status.FINISHED, Status.CAPPED, Status.STOPPED
    for run in runs.newest(connection, statuses=ended, suite=suite.name, limit=RUNS_SEARCHED):
        if (report := runs.report(connection, run.id)) and not runs.spec(connection, run.id).is_drift:
            yield report


def _failed_last_time(connection: Connection, suite: Suite, candidates: list[Arm]) -> tuple[int, set[str]]:
    """Find the failures of the candidates that are being fixed, or else those of the latest run's only candidate."""
    latest = None
    for report in recent_reports(connection, suite):
        latest = latest or report
        tried = list(zip(runs.spec(connection, report.run).arms[1:], report.candidates, strict=True))
        if earlier := [result for candidate in candidates for result in _earlier_forms(candidate, tried)]:
            return report.run, {name for result in earlier for name in _failures(report, result)}
    if latest is None:
        raise UsageError(f"{suite.name} has no verdict yet, so nothing has failed; run it without --failed")
    if len(latest.candidates) > 1:
        labels = ", ".join(candidate.arm.label for candidate in latest.candidates)
        raise UsageError(f"run {latest.run} had several candidates ({labels}); name the one that you are fixing")
    return latest.run, set(_failures(latest, latest.candidates[0]))


def _earlier_forms(candidate: Arm, tried: list[tuple[Arm, CandidateResult]]) -> list[CandidateResult]:
    """Pick out a run's candidates that have this one's label, or else its model and agent. A fix changes the rest."""

    def identity(arm: Arm) -> object:
        return arm.change.provider, arm.change.model, arm.agent and arm.agent.name

    alike = [(arm, result) for arm, result in tried if identity(arm) == identity(candidate)]
    return [result for arm, result in alike if arm.label == candidate.label] or [result for _, result in alike]


def _failures(report: Report, candidate: CandidateResult) -> list[str]:
    """List the cases that a candidate was blamed for or, in a run that ended early, may yet have been."""
    if not (report.is_partial and (balance := candidate.balance)):
        return candidate.blamed_cases
    return [*candidate.blamed_cases, *balance.broken_cases, *balance.changed_cases, *balance.suspected_cases]
