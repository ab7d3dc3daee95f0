"""Cached baseline replays, taken from one short-lived SQLite database to the next."""

import sqlalchemy as sa

from tracepin import codec
from tracepin.model.run import Outcome
from tracepin.store import runs
from tracepin.store.database import Connection, Database, insert_new
from tracepin.store.tables import baselines, suite_cases

Carried = dict[str, dict[str, list[Outcome]]]  # by cache key, then by the case's digest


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
