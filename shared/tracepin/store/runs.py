"""Stored runs, with the spec, status and report of each."""

from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.arm import Change
from tracepin.model.report import Report
from tracepin.model.run import Run, RunSpec, Status
from tracepin.store.database import Connection, clock_s
from tracepin.store.tables import runs, suites
from tracepin.times import in_utc

LARGEST_ID = 2**31 - 1
FIRST_LEASE_S = 30  # In this time the process that starts or resumes a local run begins to attend it.
_RUNS = sa.select(*(runs.c[field] for field in Run.__struct_fields__))


def add(
    connection: Connection,
    suite_id: int,
    spec: RunSpec,
    *,
    priority: int,
    on_cluster: bool,
    max_calls: int,
    max_cost: float | None,
) -> int:
    statement = sa.insert(runs).values(
        suite_id=suite_id,
        status=Status.RUNNING.value,
        priority=priority,
        on_cluster=on_cluster,
        max_calls=max_calls,
        max_cost=max_cost,
        created_at=datetime.now(UTC),
        spec=codec.encode_text(spec),
        lease_ends_s=clock_s(connection) + FIRST_LEASE_S,
    )
    return int(connection.execute(statement.returning(runs.c.id)).scalar_one())


def get(connection: Connection, run_id: int, *, locked: bool = False) -> Run:
    query = _RUNS.where(runs.c.id == min(run_id, LARGEST_ID))
    # FOR NO KEY UPDATE, so that replays can still be inserted beside the lock.
    if row := connection.execute(query.with_for_update(key_share=True) if locked else query).first():
        return _run(row)
    raise UsageError(f"there is no run {run_id}; `tracepin runs list` shows them")


def newest(
    connection: Connection,
    *,
    statuses: Collection[Status] = (),
    suite: str | None = None,
    limit: int | None = None,
    before: int = LARGEST_ID,
) -> list[Run]:
    query = _RUNS.where(runs.c.id < min(before, LARGEST_ID)).order_by(runs.c.id.desc()).limit(limit)
    if statuses:
        query = query.where(runs.c.status.in_([status.value for status in statuses]))
    else:
        query = query.where(runs.c.status != Status.ABSORBED.value)
    if suite is not None:
        query = query.where(runs.c.suite_id.in_(sa.select(suites.c.id).where(suites.c.name == codec.as_name(suite))))
    return [_run(row) for row in connection.execute(query)]


def _run(row: Any) -> Run:
    run = Run(*row)
    run.status = Status(run.status)
    run.created_at = in_utc(run.created_at)
    return run


def count_by_status(connection: Connection) -> dict[tuple[str, str], int]:
    """Count the runs by status and verdict. A run with no verdict has the empty string."""
    query = sa.select(runs.c.status, runs.c.verdict, sa.func.count()).group_by(runs.c.status, runs.c.verdict)
    return {(status, verdict or ""): count for status, verdict, count in connection.execute(query)}


def spec(connection: Connection, run_id: int) -> RunSpec:
    return codec.decode(connection.execute(sa.select(runs.c.spec).where(runs.c.id == run_id)).scalar_one(), RunSpec)


def report(connection: Connection, run_id: int) -> Report | None:
    stored = connection.scalar(sa.select(runs.c.report).where(runs.c.id == run_id))
    return codec.decode(stored, Report) if stored else None


def _while_at(run: Run) -> sa.Update:
    """Build an update that applies only while the run is still at this round, so that only one scheduler wins."""
    unmoved = runs.c.status == Status.RUNNING.value, runs.c.round.is_not_distinct_from(run.round)
    return sa.update(runs).where(runs.c.id == run.id, *unmoved)


def open_round(connection: Connection, run: Run, number: int) -> bool:
    return connection.execute(_while_at(run).values(round=number, reason=None)).rowcount == 1


def conclude(connection: Connection, run: Run, status: Status, result: Report | None) -> bool:
    values = {"verdict": result.verdict, "report": codec.encode_text(result)} if result else {}
    return connection.execute(_while_at(run).values(status=status.value, reason=None, **values)).rowcount == 1


def note_outage(connection: Connection, run_id: int, outage: str | None) -> None:
    """Store what a running run is waiting for as its reason, or with None that it no longer waits."""
    update = sa.update(runs).where(runs.c.id == run_id, runs.c.status == Status.RUNNING.value)
    connection.execute(update.values(reason=outage and codec.as_name(outage)))


def revise_report(connection: Connection, revised: Report) -> None:
    """Replace a run's report. A run that has only evidence still gets no verdict."""
    verdict = sa.case((runs.c.verdict.is_not(None), revised.verdict))
    values = {"verdict": verdict, "report": codec.encode_text(revised)}
    connection.execute(sa.update(runs).where(runs.c.id == revised.run).values(values))


def keep_evidence(connection: Connection, run: Run, evidence: Report) -> bool:
    """Store what a stopped run had found, unless it has moved on since. It gets no verdict."""
    unmoved = runs.c.id == run.id, runs.c.status == Status.STOPPED.value, runs.c.round == run.round
    return connection.execute(sa.update(runs).where(*unmoved).values(report=codec.encode_text(evidence))).rowcount == 1


def halt(connection: Connection, run_id: int, status: Status, reason: str, *, among: Collection[Status] = ()) -> bool:
    """End a run short of its verdict. The first reason given stands."""
    allowed = [each.value for each in among or (Status.RUNNING,)]
    update = sa.update(runs).where(runs.c.id == run_id, runs.c.status.in_(allowed))
    return connection.execute(update.values(status=status.value, reason=codec.as_name(reason))).rowcount == 1


def absorb(connection: Connection, run: Run, whole: RunSpec) -> bool:
    """End an experiment, unless its status has changed since it was read.

    Its variants are forgotten, since they hold parts of recorded prompts, which erasure would miss.
    """
    bare = replace(whole, arms=[replace(arm, change=Change()) for arm in whole.arms])
    values = {"status": Status.ABSORBED.value, "reason": None, "spec": codec.encode_text(bare)}
    unmoved = runs.c.id == run.id, runs.c.status == run.status.value
    return connection.execute(sa.update(runs).where(*unmoved).values(values)).rowcount == 1


def reopen(connection: Connection, run_id: int, *, on_cluster: bool, max_calls: int, max_cost: float | None) -> None:
    values = {"on_cluster": on_cluster, "max_calls": max_calls, "max_cost": max_cost}
    cleared = {"reason": None, "verdict": None, "report": None}
    begun = {"status": "running", "resumed_at": datetime.now(UTC), "lease_ends_s": clock_s(connection) + FIRST_LEASE_S}
    connection.execute(sa.update(runs).where(runs.c.id == run_id).values(**begun, **values, **cleared))
