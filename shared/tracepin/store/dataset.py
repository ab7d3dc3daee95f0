"""Traces as a dataset: filters, counts, and users' own SQL, which can only read."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.store.database import Connection, Database, stream
from tracepin.store.tables import traces, turns

READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
TRACE_TIME = sa.func.coalesce(traces.c.started_at, traces.c.imported_at)


class Rows(NamedTuple):
    columns: list[str]
    values: Iterator[tuple[Any, ...]]


@contextmanager
def query(database: Database, statement: str) -> Iterator[Rows]:
    """Run one SELECT that the user wrote, with permission only to read."""
    with database.read() as connection:
        driver: Any = connection.connection.driver_connection
        if database.is_sqlite:
            driver.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY)
        else:
            connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        try:
            # A named cursor streams, and takes a single SELECT and nothing else.
            with closing(driver.cursor() if database.is_sqlite else driver.cursor("users_own")) as cursor:
                cursor.execute(statement)
                yield Rows([column[0] for column in cursor.description or ()], iter(cursor))
        except (connection.dialect.loaded_dbapi.Error, UnicodeError) as error:
            cause = str(error).strip().splitlines()[0]
            raise UsageError(f"the SQL failed ({cause}); give one SELECT, over the views in docs/reports.md") from None
        finally:
            if database.is_sqlite:
                driver.set_authorizer(None)


def turns_where(database: Database, condition: str) -> set[tuple[str, int]]:
    with query(database, f"SELECT trace_id, turn FROM turn_facts WHERE (\n{condition}\n)") as rows:
        return {(row[0], row[1]) for row in rows.values}


def summaries(
    connection: Connection, since: datetime | None, until: datetime | None, with_gaps: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    """List the ids and metadata of the matching traces, newest first."""
    found = sa.select(traces.c.id, traces.c.metadata).order_by(TRACE_TIME.desc(), traces.c.id)
    if since:
        found = found.where(since <= TRACE_TIME)
    if until:
        found = found.where(until > TRACE_TIME)
    if with_gaps:
        found = found.where(traces.c.id.in_(sa.select(turns.c.trace_id).where(turns.c.gaps.is_not(None))))
    return ((trace_id, codec.decode(metadata)) for trace_id, metadata in stream(connection, found))


def newest_time(connection: Connection) -> datetime | None:
    newest: datetime | None = connection.scalar(sa.select(TRACE_TIME).order_by(TRACE_TIME.desc()).limit(1))
    return newest


class StoreSummary(NamedTuple):
    traces: int
    whole_traces: int  # with turns, and no gap in any
    turns: int
    turns_with_gaps: int
    without_model: int
    without_latency: int


def coverage(connection: Connection) -> StoreSummary:
    count = sa.func.count
    gapless = sa.select(turns.c.trace_id).group_by(turns.c.trace_id).having(count(turns.c.gaps) == 0).subquery()
    stored = connection.execute(sa.select(count()).select_from(traces)).scalar_one()
    whole = connection.execute(sa.select(count()).select_from(gapless)).scalar_one()
    without_model, without_latency = count() - count(turns.c.model), count() - count(turns.c.latency_ms)
    of_turns = sa.select(count(), count(turns.c.gaps), without_model, without_latency)
    return StoreSummary(stored, whole, *connection.execute(of_turns).one())


def gap_counts(connection: Connection) -> Iterator[tuple[str | None, list[str], int, str]]:
    """List each source and set of gaps, with its number of turns and an example trace."""
    grouped = sa.select(turns.c.source, turns.c.gaps, sa.func.count(), sa.func.min(turns.c.trace_id))
    grouped = grouped.where(turns.c.gaps.is_not(None)).group_by("source", "gaps")
    for source, gaps, count, example in connection.execute(grouped):
        yield source, codec.decode(gaps), count, example
