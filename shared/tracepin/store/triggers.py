"""Runs that CI asked for, by their idempotency keys."""

from typing import NamedTuple

import sqlalchemy as sa

from tracepin.store.database import Connection
from tracepin.store.tables import triggers


class Trigger(NamedTuple):
    key: str
    run_id: int
    request_digest: str
    pull_request: str | None
    commit: str | None


_TRIGGERS = sa.select(*(triggers.c[field] for field in Trigger._fields)).order_by(triggers.c.run_id)


def add(connection: Connection, trigger: Trigger) -> None:
    connection.execute(sa.insert(triggers).values(**trigger._asdict(), answered=False))


def find(connection: Connection, key: str) -> Trigger | None:
    row = connection.execute(_TRIGGERS.where(triggers.c.key == key)).first()
    return Trigger(*row) if row else None


def of_pull_request(connection: Connection, pull_request: str) -> list[Trigger]:
    return [Trigger(*row) for row in connection.execute(_TRIGGERS.where(triggers.c.pull_request == pull_request))]


def unanswered(connection: Connection) -> list[Trigger]:
    return [Trigger(*row) for row in connection.execute(_TRIGGERS.where(~triggers.c.answered))]


def mark(connection: Connection, key: str, *, answered: bool) -> None:
    connection.execute(sa.update(triggers).where(triggers.c.key == key).values(answered=answered))
