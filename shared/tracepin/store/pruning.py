"""The queries that shrink an old run to its report, and that find the copies of traces which comparisons hold."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby

import sqlalchemy as sa

from tracepin.model.comparison import SUITE_PREFIX
from tracepin.model.run import JUDGE, RESUMABLE
from tracepin.store.database import Connection, chunked
from tracepin.store.suites import load_cases
from tracepin.store.tables import (
    case_results,
    replays,
    reviews,
    run_baselines,
    runs,
    shards,
    suite_cases,
    suites,
    traces,
)

_IS_COMPARISON = suites.c.name.startswith(SUITE_PREFIX)


def ended_runs(connection: Connection, before: datetime) -> Sequence[int]:
    """List the unpruned runs that cannot be resumed, and were last started before a time."""
    is_old = sa.func.coalesce(runs.c.resumed_at, runs.c.created_at) < before
    has_ended = runs.c.status.not_in([status.value for status in RESUMABLE])
    query = sa.select(runs.c.id).where(is_old, has_ended, ~runs.c.is_pruned)
    return connection.scalars(query.order_by(runs.c.id)).all()


def prune_run(connection: Connection, run_id: int) -> None:
    """Delete a run's shards, and the replays and results of each case that nobody reviewed."""
    reviewed = sa.select(reviews.c.position).where(reviews.c.run_id == run_id)
    for table in (shards, run_baselines):
        connection.execute(sa.delete(table).where(table.c.run_id == run_id))
    # The judge's probe stays, since `judge accept` reads which model served it.
    unneeded = replays.c.position.not_in(reviewed), replays.c.arm != JUDGE
    connection.execute(sa.delete(replays).where(replays.c.run_id == run_id, *unneeded))
    of_case = reviews.c.arm == case_results.c.arm, reviews.c.position == case_results.c.position
    is_reviewed = reviewed.where(*of_case).exists()
    connection.execute(sa.delete(case_results).where(case_results.c.run_id == run_id, ~is_reviewed))
    connection.execute(sa.update(runs).where(runs.c.id == run_id).values(is_pruned=True))


def copies_of_pruned_runs(connection: Connection) -> set[str]:
    """Give the digests of the comparisons' cases that no unpruned run has."""
    in_use = sa.select(runs.c.suite_id).where(~runs.c.is_pruned)
    return set(connection.scalars(_copies(in_use)))


def copies_of_deleted_traces(connection: Connection, busy_suites: list[int]) -> set[str]:
    """Give the digests of the comparisons' cases whose trace is gone, or either trace of a pair."""
    found = set()
    for chunk in chunked(_traces_of(connection, set(connection.scalars(_copies(busy_suites))))):
        wanted = traces.c.id.in_({trace_id for _, trace_id in chunk})
        stored = set(connection.scalars(sa.select(traces.c.id).where(wanted)))
        found |= {digest for digest, trace_id in chunk if trace_id not in stored}
    return found


def _copies(spared_suites: sa.Select[int] | list[int]) -> sa.CompoundSelect[str]:
    """Select the cases that only comparisons have, less those that were reviewed or are in a spared suite."""
    digests = sa.select(suite_cases.c.digest).join(suites)
    of_review = (reviews.c.run_id == runs.c.id) & (reviews.c.position == suite_cases.c.position)
    return sa.except_(
        digests.where(_IS_COMPARISON),
        digests.where(~_IS_COMPARISON | suites.c.id.in_(spared_suites)),
        digests.join(runs).join(reviews, of_review),
    )


def _traces_of(connection: Connection, digests: set[str]) -> Iterator[tuple[str, str | None]]:
    """Yield each case's digest with each trace that it copies. A case that several suites share is read once."""
    query = sa.select(*suite_cases.c["suite_id", "position", "digest"]).join(suites).where(_IS_COMPARISON)
    places = {row.digest: (row.suite_id, row.position) for row in connection.execute(query) if row.digest in digests}
    for suite_id, members in groupby(sorted(places, key=places.__getitem__), key=lambda digest: places[digest][0]):
        digest_at = {places[digest][1]: digest for digest in members}
        for position, case in load_cases(connection, suite_id, digest_at):
            yield from ((digest_at[position], turn.trace_id) for turn in case.with_counterpart)
