"""The unpinned turns that a run replays beside a broken case. It refers to their traces, and copies nothing."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from tracepin.model.case import case_name
from tracepin.store.database import Connection, insert_new
from tracepin.store.tables import similar_turns, traces


class SimilarTurn(NamedTuple):
    """A turn that is like a pinned case. With no trace, it marks a search that found nothing, or a deleted trace."""

    run_id: int
    position: int  # It is negative, so that it is no position of the suite.
    like_position: int  # This is the pinned case's.
    trace_id: str | None
    number: int

    @property
    def name(self) -> str:
        return case_name(self.trace_id or "", self.number)


def add(connection: Connection, turns: Iterable[SimilarTurn]) -> None:
    insert_new(connection, similar_turns, [turn._asdict() for turn in turns])


def of_run(connection: Connection, run_id: int) -> list[SimilarTurn]:
    query = sa.select(similar_turns).where(similar_turns.c.run_id == run_id).order_by(similar_turns.c.position.desc())
    return [SimilarTurn(*row) for row in connection.execute(query)]


def forget_deleted(connection: Connection) -> list[SimilarTurn]:
    """Drop the references to traces that are gone, and give them as they were."""
    trace_id = similar_turns.c.trace_id
    is_gone = trace_id.is_not(None), ~sa.exists().where(traces.c.id == trace_id)
    gone = [SimilarTurn(*row) for row in connection.execute(sa.select(similar_turns).where(*is_gone))]
    connection.execute(sa.update(similar_turns).where(*is_gone).values(trace_id=None))
    return gone
