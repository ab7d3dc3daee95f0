"""The index of turns, which spares `pin` from opening any trace that it does not pick."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from tracepin import codec
from tracepin.model.strata import TurnFacts
from tracepin.model.trace import Trace
from tracepin.model.turns import turns_of
from tracepin.store.database import Connection, stream
from tracepin.store.dataset import TRACE_TIME
from tracepin.store.tables import traces, turns
from tracepin.traces.traits import traits_of


def turn_rows(trace: Trace) -> Iterator[dict[str, Any]]:
    for turn in turns_of(trace):
        model, gaps = turn.calls[0].request.get("model"), turn.gaps
        yield {
            "trace_id": trace.id,
            "number": turn.number,
            "model": codec.as_name(model) if model else None,
            "source": trace.source,
            "latency_ms": turn.latency_ms,
            "gaps": codec.encode_text(gaps) if gaps else None,
            **traits_of(trace, turn)._asdict(),
        }


def replayable(
    connection: Connection,
    imported_after: datetime | None = None,
    since: datetime | None = None,
    newest_first: bool = False,
) -> Iterator[TurnFacts]:
    facts = (turns.c[name] for name in TurnFacts._fields[3:])
    query = sa.select(turns.c.trace_id, turns.c.number, traces.c.metadata, *facts).join(traces)
    if imported_after:
        query = query.where(traces.c.imported_at > imported_after)
    if since:
        query = query.where(since <= TRACE_TIME)
    if newest_first:
        query = query.order_by(TRACE_TIME.desc(), turns.c.trace_id, turns.c.number)
    for trace_id, number, metadata, *rest in stream(connection, query.where(turns.c.gaps.is_(None))):
        yield TurnFacts(trace_id, number, codec.decode(metadata), *rest)


def count_with_gaps(connection: Connection) -> int:
    return connection.execute(sa.select(sa.func.count()).where(turns.c.gaps.is_not(None))).scalar_one()
