"""The queries that delete traces, cases and whatever quotes them, for good."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from tracepin.model.report import Report
from tracepin.model.run import RESUMABLE, Status
from tracepin.store import baselines, erased_reports, parts, runs, similar_turns, suites, tables
from tracepin.store.database import ERASURE_LOCK, SUITES_LOCK, Connection, Database, chunked, lock
from tracepin.store.dataset import TRACE_TIME
from tracepin.store.tables import cases, replays, shards, suite_cases, traces

ReportChange = Callable[[Report, set[str]], Report]


def lock_out_writers(connection: Connection) -> None:
    """Wait for whatever is copying traces or cases, and let no more of that start until this transaction ends."""
    lock(connection, SUITES_LOCK)  # first, so that imports and runs go on while a long pin is waited for
    lock(connection, ERASURE_LOCK)


def delete_traces(connection: Connection, ids: Collection[str]) -> None:
    for chunk in chunked(ids):
        connection.execute(sa.delete(traces).where(traces.c.id.in_(chunk)))
    _erase_similar_turns(connection)


def delete_traces_before(connection: Connection, time: datetime) -> int:
    deleted = connection.execute(sa.delete(traces).where(time > TRACE_TIME)).rowcount
    _erase_similar_turns(connection)
    return deleted


def _erase_similar_turns(connection: Connection) -> None:
    """Erase the replays of similar turns whose traces were deleted, since they quote those traces."""
    by_run: dict[int, dict[int, str]] = defaultdict(dict)
    for turn in similar_turns.forget_deleted(connection):
        by_run[turn.run_id][turn.position] = turn.name
    for run_id, names in by_run.items():
        _erase_replays(connection, run_id, names, "because traces that it replays were deleted")
        _change_report(connection, run_id, erased_reports.without_similar_cases, set(names.values()))


def delete_cases(connection: Connection, digests: Collection[str]) -> None:
    """Take cases out of every suite version, with their replays and whatever a report quotes of them."""
    touched: set[int] = set()
    for chunk in chunked(digests):
        gone = sa.delete(suite_cases).where(suite_cases.c.digest.in_(chunk))
        members = connection.execute(gone.returning(*suite_cases.c["suite_id", "position", "name"])).all()
        for suite_id in {member.suite_id for member in members}:
            names = {member.position: member.name for member in members if member.suite_id == suite_id}
            for run_id in _runs_of(connection, suite_id):
                _erase_replays(connection, run_id, names, "because cases of its suite were erased")
                _change_report(connection, run_id, erased_reports.without_cases, set(names.values()))
            touched.add(suite_id)
        connection.execute(sa.delete(tables.baselines).where(tables.baselines.c.case_digest.in_(chunk)))
        connection.execute(sa.delete(cases).where(cases.c.digest.in_(chunk)))
    for suite_id in touched:
        suites.recount(connection, suite_id)
        remaining = {stratum.name for stratum in suites.get(connection, suite_id).plan.strata}
        # A stratum is named by metadata, which may be what had to go.
        for run_id in _runs_of(connection, suite_id):
            _change_report(connection, run_id, erased_reports.with_only_strata, remaining)


def _runs_of(connection: Connection, suite_id: int) -> Sequence[int]:
    return connection.scalars(sa.select(tables.runs.c.id).where(tables.runs.c.suite_id == suite_id)).all()


def _change_report(connection: Connection, run_id: int, change: ReportChange, names: set[str]) -> None:
    if report := runs.report(connection, run_id):
        runs.revise_report(connection, change(report, names))


def _erase_replays(connection: Connection, run_id: int, positions: Collection[int], reason: str) -> None:
    runs.halt(connection, run_id, Status.CANCELLED, reason, among=RESUMABLE)
    baselines.drop_snapshot(connection, run_id)
    # A new epoch ends the lease, so a worker can store nothing more.
    ended = {"journal": None, "epoch": shards.c.epoch + 1, "state": "done"}
    connection.execute(sa.update(shards).where(shards.c.run_id == run_id).values(ended))
    for table in (replays, tables.case_results, tables.reviews):
        connection.execute(sa.delete(table).where(table.c.run_id == run_id, table.c.position.in_(positions)))


def delete_unused_parts(connection: Connection) -> None:
    lock_out_writers(connection)  # An import under way may be counting on a part that is there.
    parts.delete_unused(connection)


def scrub(database: Database) -> None:
    """Clear deleted text from SQLite's free pages and log. Postgres reuses the space when it vacuums."""
    if database.is_sqlite:
        with database.read() as connection:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
