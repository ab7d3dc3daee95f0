"""Whether a process is still at work on a local run, which nothing else would take over.

On Postgres the process renews a lease, since it may be on another machine. On SQLite any long write would hold that
renewal up, so it locks a file beside the database instead. The system frees that lock when the process dies.
"""

import fcntl
import glob
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import sqlalchemy as sa
from msgspec.structs import replace

from tracepin.errors import OperationalError
from tracepin.model.run import Run, Status
from tracepin.store.database import Connection, Database, clock_s, drop_if_frozen
from tracepin.store.tables import runs

RENEW_EVERY_S = 0.5
PROCESS_GONE = "its process is gone"


def attending(database: Database, run_id: int, lease_s: float) -> AbstractContextManager[None]:
    """Give a context in which a run is known to have a live process."""
    return _holding_file(database, run_id) if database.is_sqlite else _renewing_lease(database, run_id, lease_s)


def as_shown(connection: Connection, run: Run) -> Run:
    """Give a run as stopped if its process is gone. That is not stored, so one that only slept can wake and go on."""
    if run.status is not Status.RUNNING or run.on_cluster or not _has_lapsed(connection, run.id):
        return run
    if any(map(_is_locked, _lock_files(connection, run.id))):
        return run
    # It is asked again, since the run may have ended and freed its lock in the meantime.
    return replace(run, status=Status.STOPPED, reason=PROCESS_GONE) if _has_lapsed(connection, run.id) else run


def _has_lapsed(connection: Connection, run_id: int) -> bool:
    lapsed = sa.func.coalesce(runs.c.lease_ends_s, 0) < clock_s(connection)
    query = sa.select(runs.c.id).where(runs.c.id == run_id, runs.c.status == Status.RUNNING.value, lapsed)
    return connection.scalar(query) is not None


def _set_lease(database: Database, run_id: int, lease_s: float | None) -> None:
    with database.write() as connection:
        drop_if_frozen(connection)
        ends_s = None if lease_s is None else clock_s(connection) + lease_s
        connection.execute(sa.update(runs).where(runs.c.id == run_id).values(lease_ends_s=ends_s))


@contextmanager
def _renewing_lease(database: Database, run_id: int, lease_s: float) -> Iterator[None]:
    def renew() -> None:
        while not ended.wait(RENEW_EVERY_S):
            with suppress(OperationalError):  # The run itself reports an outage.
                _set_lease(database, run_id, lease_s)

    _set_lease(database, run_id, lease_s)
    ended, thread = threading.Event(), threading.Thread(target=renew, name="run lease", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


@contextmanager
def _holding_file(database: Database, run_id: int) -> Iterator[None]:
    with database.read() as connection:
        prefix, earlier = _lock_prefix(connection, run_id), _lock_files(connection, run_id)
    for path in earlier:
        if not _is_locked(path):
            path.unlink(missing_ok=True)
    with NamedTemporaryFile(dir=prefix.parent, prefix=prefix.name) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        _set_lease(database, run_id, None)  # The lease that the run began with would hide a death until it ran out.
        yield


def _lock_prefix(connection: Connection, run_id: int) -> Path:
    database_file = Path(connection.engine.url.database or "").resolve()
    return database_file.with_name(f"{database_file.name}-run-{run_id}-")


def _lock_files(connection: Connection, run_id: int) -> list[Path]:
    if connection.dialect.name != "sqlite":
        return []
    prefix = _lock_prefix(connection, run_id)
    return list(prefix.parent.glob(glob.escape(prefix.name) + "*"))


def _is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:  # Another user's file cannot be tried, and is taken to be held.
        return not isinstance(error, FileNotFoundError)
    return False
