"""Cached baseline replays."""

from collections.abc import Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from tracepin import codec
from tracepin.model.replay import Outcome
from tracepin.store import runs
from tracepin.store.database import Connection, Database, insert_new, stream, upsert
from tracepin.store.tables import baselines, run_baselines, suite_cases

Carried = dict[str, dict[str, list[Outcome]]]  # by cache key, then by the case's digest


def _of_suite(suite_id: int, cache_key: str, *columns: Any) -> sa.Select[*tuple[Any, ...]]:
    same_case = baselines.c.case_digest == suite_cases.c.digest
    query = sa.select(*columns).join_from(suite_cases, baselines, same_case)
    return query.where(suite_cases.c.suite_id == suite_id, baselines.c.cache_key == cache_key)


def cached_positions(connection: Connection, suite_id: int, cache_key: str) -> set[int]:
    return set(connection.scalars(_of_suite(suite_id, cache_key, suite_cases.c.position)))


def sample(connection: Connection, suite_id: int, cache_key: str, cases: int) -> list[Outcome]:
    """Give the oldest cached replay of so many cases. Newer ones may be rechecks, which favour flaky cases."""
    query = _of_suite(suite_id, cache_key, baselines.c.outcomes).order_by(baselines.c.case_digest).limit(cases)
    return [codec.decode(stored, list[Outcome])[-1] for stored in connection.scalars(query)]


def snapshot_for_run(connection: Connection, run_id: int, suite_id: int, cache_key: str) -> None:
    found = _of_suite(suite_id, cache_key, sa.literal(run_id), suite_cases.c.position, baselines.c.outcomes)
    connection.execute(sa.insert(run_baselines).from_select(["run_id", "position", "outcomes"], found))


def snapshot_of(connection: Connection, run_id: int) -> Iterator[tuple[int, list[Outcome]]]:
    query = sa.select(*run_baselines.c["position", "outcomes"]).where(run_baselines.c.run_id == run_id)
    for position, outcomes in stream(connection, query.order_by(run_baselines.c.position)):
        yield position, codec.decode(outcomes, list[Outcome])


def drop_snapshot(connection: Connection, run_id: int) -> None:
    connection.execute(sa.delete(run_baselines).where(run_baselines.c.run_id == run_id))


def forget(connection: Connection, suite_id: int, cache_key: str) -> None:
    in_suite = sa.select(suite_cases.c.digest).where(suite_cases.c.suite_id == suite_id)
    connection.execute(
        sa.delete(baselines).where(baselines.c.cache_key == cache_key, baselines.c.case_digest.in_(in_suite))
    )


def prepend(
    connection: Connection, suite_id: int, cache_key: str, newest_first: Mapping[int, list[Outcome]], depth: int
) -> None:
    """Cache each position's new outcomes ahead of its old ones, keeping only those of the same served model."""
    here = suite_cases.c.suite_id == suite_id, suite_cases.c.position.in_(newest_first)
    cached = sa.and_(baselines.c.case_digest == suite_cases.c.digest, baselines.c.cache_key == cache_key)
    query = sa.select(suite_cases.c.position, suite_cases.c.digest, baselines.c.outcomes)
    query = query.outerjoin_from(suite_cases, baselines, cached).where(*here)
    rows = {}
    for position, digest, stored in connection.execute(query):
        new = newest_first[position]
        old = [each for each in codec.decode(stored or "[]", list[Outcome]) if each.served_model == new[0].served_model]
        outcomes = codec.encode_text((new + old)[:depth])
        rows[digest] = {"cache_key": cache_key, "case_digest": digest, "outcomes": outcomes}
    insert = upsert(connection, baselines)
    replaced = {"outcomes": insert.excluded.outcomes}
    statement = insert.on_conflict_do_update(index_elements=["cache_key", "case_digest"], set_=replaced)
    connection.execute(statement, [rows[digest] for digest in sorted(rows)])


def of_latest_run(connection: Connection) -> Carried:
    """Read the cached baselines that the latest run would use again, which are never more than its suite needs."""
    [run] = runs.newest(connection, limit=1)
    cache_key = runs.spec(connection, run.id).cache_key
    in_suite = sa.select(suite_cases.c.digest).where(suite_cases.c.suite_id == run.suite_id)
    query = sa.select(*baselines.c["case_digest", "outcomes"]).order_by(baselines.c.case_digest)
    rows = connection.execute(query.where(baselines.c.cache_key == cache_key, baselines.c.case_digest.in_(in_suite)))
    outcomes = {digest: codec.decode(stored, list[Outcome]) for digest, stored in rows}
    return {cache_key: outcomes} if outcomes else {}


def add(database: Database, carried: Carried) -> None:
    """Store carried baselines before their cases, which come from the suite's file. Until then no query sees them."""
    rows = [
        {"cache_key": cache_key, "case_digest": digest, "outcomes": codec.encode_text(outcomes)}
        for cache_key, by_case in carried.items()
        for digest, outcomes in by_case.items()
    ]
    with database.read() as connection:  # not `write`, since the pragma does nothing inside a transaction
        connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            insert_new(connection, baselines, rows)
            connection.commit()
        finally:
            connection.invalidate()  # so that nothing else gets a connection with the check off
