"""Select the part of a suite that a request asks for, such as a stratum or the cases that failed last time."""

from collections import defaultdict
from itertools import zip_longest

from tracepin.errors import UsageError
from tracepin.model.case import SMOKE_TAG
from tracepin.model.run import RunRequest, Status, Subset
from tracepin.model.suite import Suite
from tracepin.services.selection import select, tagged
from tracepin.store import runs, suites
from tracepin.store.database import Connection

SMOKE_CASES, MAX_LABELS = 5, 5


def subset_for(connection: Connection, suite: Suite, request: RunRequest) -> Subset | None:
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
        run_id, failed = _failed_last_time(connection, suite)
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


def _failed_last_time(connection: Connection, suite: Suite) -> tuple[int, set[str]]:
    for run in runs.newest(connection, statuses=(Status.FINISHED, Status.CAPPED), suite=suite.name):
        if report := runs.report(connection, run.id):
            return run.id, {name for candidate in report.candidates for name in candidate.blamed_cases}
    raise UsageError(f"{suite.name} has no verdict yet, so nothing has failed; run it without --failed")
