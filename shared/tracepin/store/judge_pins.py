"""The judges that each suite has been held to. They go by the suite's name, so they outlast its versions."""

from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from tracepin import codec
from tracepin.model.judge import JudgePin
from tracepin.store.database import Connection
from tracepin.store.tables import judge_pins


class StoredJudgePin(NamedTuple):
    id: int
    suite: str
    file: str | None  # the suite file that holds it
    pin: JudgePin

    @property
    def place(self) -> str:
        """The name that commands use for this pin: its file, or else its suite."""
        return self.file or self.suite


def add(connection: Connection, suite: str, pin: JudgePin, file: str | None = None) -> None:
    connection.execute(sa.insert(judge_pins).values(suite=suite, file=file, pin=codec.encode_text(pin)))


def history(connection: Connection, suite: str) -> list[StoredJudgePin]:
    """List a suite's judge pins, newest first."""
    return _read(connection, judge_pins.c.suite == suite)


def current(connection: Connection, suite: str) -> StoredJudgePin | None:
    return next(iter(history(connection, suite)), None)


def all_current(connection: Connection) -> list[StoredJudgePin]:
    return _read(connection, judge_pins.c.id.in_(sa.select(sa.func.max(judge_pins.c.id)).group_by(judge_pins.c.suite)))


def add_served(connection: Connection, pinned: StoredJudgePin, served: dict[str, str]) -> None:
    """Add served models to a pin. Those that it names already are not replaced."""
    pin = replace(pinned.pin, served=served | pinned.pin.served)
    connection.execute(sa.update(judge_pins).where(judge_pins.c.id == pinned.id).values(pin=codec.encode_text(pin)))


def _read(connection: Connection, condition: sa.ColumnElement[bool]) -> list[StoredJudgePin]:
    rows = connection.execute(sa.select(judge_pins).where(condition).order_by(judge_pins.c.id.desc()))
    return [StoredJudgePin(row.id, row.suite, row.file, codec.decode(row.pin, JudgePin)) for row in rows]
