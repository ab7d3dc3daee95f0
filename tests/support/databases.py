"""The folder that the first command leaves, with its empty database. It is migrated once, for tests to copy."""

import tempfile
from functools import cache
from pathlib import Path

from tracepin.store.database import Database


def new_store():
    return Path(_template().name, "store")


@cache
def _template():
    made = tempfile.TemporaryDirectory(prefix="tracepin-template-")
    with Database(f"sqlite:///{made.name}/store/tracepin.db"):
        return made
