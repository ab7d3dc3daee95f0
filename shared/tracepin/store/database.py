"""Connections, transactions, and the few places where SQLite and Postgres differ."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError

from tracepin.errors import OperationalError, UsageError

__all__ = ["Connection", "Database", "DatabaseUnavailable", "chunked"]

T = TypeVar("T")

REVISION = "0009"
CHUNK = 500
CONNECT_TIMEOUT_S, SQLITE_WAIT_S = 5, 120
POSTGRES_OPTIONS = {"connect_timeout": CONNECT_TIMEOUT_S, "keepalives_idle": 10, "keepalives_interval": 5}
FROZEN_CLIENT_S = 10
MIGRATION_LOCK, TRIGGER_LOCK, ASSEMBLY_LOCK = 0x7ACE_0001, 0x7ACE_0002, 0x7ACE_0003
# An erasure takes both, in this order. Writers of suites take the first. Imports and runs share the second.
SUITES_LOCK, ERASURE_LOCK = 0x7ACE_0004, 0x7ACE_0005


class DatabaseUnavailable(OperationalError):
    pass


class Database:
    """An open database, migrated to this version's schema."""

    def __init__(self, url: str) -> None:
        self._url = _parse(url)
        self.is_sqlite = self._url.drivername == "sqlite"
        self._engine = _sqlite_engine(self._url) if self.is_sqlite else _postgres_engine(self._url)
        # SQLite takes one writer at a time, and its own way of waiting is to sleep.
        self._writer: AbstractContextManager[object] = threading.Lock() if self.is_sqlite else nullcontext()
        self._migrate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.dispose()

    def __str__(self) -> str:
        return self._url.set(drivername=self._url.get_backend_name(), query={}).render_as_string()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._explained(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Open a connection whose statements make one transaction."""
        with self._explained(), self._writer, self._engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            cause = str(error.orig).strip().splitlines()[0]
            if isinstance(error, sa.exc.OperationalError | InterfaceError) or error.connection_invalidated:
                remedy = "check that it is up, and the database setting or TRACEPIN_DATABASE"
                raise DatabaseUnavailable(f"cannot use the database {self} ({cause}); {remedy}") from None
            remedy = "check that it is tracepin's"
            raise OperationalError(f"the database {self} refused a statement ({cause}); {remedy}") from None

    def _migrate(self) -> None:
        with self.read() as connection:
            if _revision(connection) == REVISION:
                return
        from tracepin.store.migrations import upgrade  # Alembic is slow to import, and seldom needed

        with self.write() as connection:
            lock(connection, MIGRATION_LOCK)
            if (found := _revision(connection)) and found > REVISION:
                raise UsageError(f"the database {self} was written by a newer tracepin; upgrade this one")
            upgrade(connection)


def _parse(url: str) -> sa.URL:
    try:
        parsed = sa.make_url(url)
        if parsed.drivername == "sqlite" and parsed.database not in (None, "", ":memory:"):
            return parsed
        if parsed.get_backend_name() in ("postgres", "postgresql"):
            return parsed.set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        pass
    raise UsageError("database (or TRACEPIN_DATABASE) must look like postgresql://user@host/db or sqlite:///path.db")


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    path = Path(url.database or "")
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            (path.parent / ".gitignore").write_text("*\n")  # production traces do not belong in a repository
        if not path.exists():
            os.close(os.open(path, os.O_CREAT, 0o600))
    except OSError as error:
        raise UsageError(f"cannot create the database {path}: {error.strerror}; set database to another path") from None
    options = {"timeout": SQLITE_WAIT_S, "isolation_level": None}
    engine = sa.create_engine(url, connect_args=options, max_overflow=-1, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        _use_write_ahead_log(connection)
        for pragma in ("synchronous = NORMAL", "foreign_keys = ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """Switch SQLite to its write-ahead log. Retry, since it fails at once if another process is switching too."""
    give_up_at = time.monotonic() + CONNECT_TIMEOUT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up_at:
                raise
            time.sleep(0.01)


def _postgres_engine(url: sa.URL) -> sa.Engine:
    options = {key: value for key, value in POSTGRES_OPTIONS.items() if key not in url.query}
    return sa.create_engine(
        url,
        # A prepared statement belongs to one session, and behind PgBouncer each transaction may get another.
        connect_args=options | {"prepare_threshold": None},
        pool_pre_ping=True,
        pool_size=4,
        max_overflow=4,
        pool_timeout=600,
        hide_parameters=True,
    )


def _revision(connection: Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(sa.select(sa.column("version_num", sa.Text)).select_from(sa.table("alembic_version")))


def _on_postgres(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"


def lock(connection: Connection, key: int, *, shared: bool = False) -> None:
    """Hold a named lock until the transaction ends. On SQLite a writer is alone already."""
    if _on_postgres(connection):
        take = sa.func.pg_advisory_xact_lock_shared if shared else sa.func.pg_advisory_xact_lock
        connection.execute(sa.select(take(key)))


def drop_if_frozen(connection: Connection) -> None:
    """Let Postgres end this transaction should its process freeze, so that its locks hold nobody up."""
    if _on_postgres(connection):
        connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = '{FROZEN_CLIENT_S}s'")


def clock_s(connection: Connection) -> sa.ColumnElement[float]:
    """Give an expression for the database's time in seconds, a clock that every machine shares."""
    if _on_postgres(connection):
        return sa.literal_column("date_part('epoch', clock_timestamp())", sa.Double)
    return sa.literal_column("((julianday('now') - 2440587.5) * 86400)", sa.Double)


def upsert(connection: Connection, table: sa.Table) -> Any:
    """Build an INSERT that offers `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)


def insert_new(connection: Connection, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
    if rows:
        connection.execute(upsert(connection, table).on_conflict_do_nothing(), rows)


def stream(connection: Connection, query: sa.Select[*tuple[Any, ...]]) -> Iterator[Any]:
    """Yield a query's rows without holding them all in memory."""
    with connection.execute(query, execution_options={"yield_per": CHUNK}) as rows:
        for partition in rows.partitions(CHUNK):
            yield from partition


def chunked(items: Iterable[T], size: int = CHUNK) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk
