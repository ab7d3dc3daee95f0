"""Prune old runs down to their reports, and delete the copies of traces that comparisons no longer need."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from tracepin.model.run import Status
from tracepin.store import erase as erase_queries
from tracepin.store import liveness, pruning, runs
from tracepin.store.database import SUITES_LOCK, Connection, Database, lock


class Pruned(NamedTuple):
    runs: int
    held: int  # These are old enough, and were kept because they wait for reviews.


def prune_runs(database: Database, days: float) -> Pruned:
    """Prune the runs that have ended, by age. Their reports, their spending and their reviewed cases stay."""
    with database.read() as connection:
        old = pruning.ended_runs(connection, datetime.now(UTC) - timedelta(days=days))
    pruned = held = 0
    for run_id in old:
        with database.write() as connection:  # One run at a time, so that other writers are not kept waiting.
            lock(connection, SUITES_LOCK)  # An `accept` may be reading these replays.
            run, report = runs.get(connection, run_id, locked=True), runs.report(connection, run_id)
            if run.status is Status.FINISHED and report and report.is_held:
                held += 1
                continue
            pruning.prune_run(connection, run_id)
            if report:
                runs.revise_report(connection, report.as_pruned())
            pruned += run.status is not Status.ABSORBED  # No list shows an experiment.
    with database.write() as connection:
        erase_queries.lock_out_writers(connection)
        if copies := pruning.copies_of_pruned_runs(connection):
            erase_queries.delete_cases(connection, copies)
            erase_queries.delete_unused_parts(connection)
    if len(old) > held or copies:
        erase_queries.scrub(database)
    return Pruned(pruned, held)


def delete_outlived_copies(connection: Connection) -> int:
    """Erase what comparisons copied of traces that are gone. One that is under way keeps its copies until next time."""
    running = (liveness.as_shown(connection, run) for run in runs.newest(connection, statuses=[Status.RUNNING]))
    busy_suites = [run.suite_id for run in running if run.status is Status.RUNNING]
    copies = pruning.copies_of_deleted_traces(connection, busy_suites)
    erase_queries.delete_cases(connection, copies)
    return len(copies)
