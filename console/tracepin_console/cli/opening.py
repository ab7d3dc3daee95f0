"""Load the config and open the database, for a command."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tracepin.config.project import Config
    from tracepin.store.database import Database


@contextmanager
def open_project() -> Iterator[tuple["Config", "Database"]]:
    from tracepin.config.project import load_config
    from tracepin.store.database import Database

    config = load_config()
    with Database(config.database) as database:
        yield config, database
