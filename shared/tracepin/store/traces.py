"""Traces, and the index of their turns."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from enum import Enum
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace

from tracepin import codec
from tracepin.model.chat import text_of
from tracepin.model.strata import TurnFacts
from tracepin.model.trace import Call, Trace, turns_of
from tracepin.packing import Packer
from tracepin.store import parts
from tracepin.store.database import Connection, chunked, insert_new, stream
from tracepin.store.dataset import TRACE_TIME
from tracepin.store.tables import traces, turns
from tracepin.traces.mending import mend
from tracepin.traces.released_gaps import with_kind
from tracepin.traces.topics import Outline
from tracepin.traces.traits import traits_of

MAX_ID_LENGTH = 200
ROWS_AT_ONCE = 100


class SaveResult(Enum):
    NEW = "new"
    KNOWN = "already stored"
    EXTENDED = "extended"
    RENAMED = "stored under a new id"  # another conversation has its id


class _Body(Struct, array_like=True):
    """A stored trace. Each call omits the `kept` first messages, which repeat the call before and its response."""

    trace: Trace
    kept: list[int]


def add(connection: Connection, batch: Sequence[Trace]) -> list[SaveResult]:
    """Store traces. A later export of a conversation replaces it, and a different one with its id gets a new id."""
    packer = Packer()
    for trace in batch:
        trace.id = codec.as_name(trace.id)
        if len(trace.id) > MAX_ID_LENGTH:
            trace.id = f"{trace.id[: MAX_ID_LENGTH - 9]}~{codec.fingerprint(trace.id)[:8]}"
    digests = _digests(connection, [trace.id for trace in batch])
    pending: dict[str, tuple[Trace, dict[str, Any]]] = {}
    outcomes = []
    for trace in batch:
        row = _row(trace, packer)
        outcome = SaveResult.NEW
        while digests.get(trace.id, row["digest"]) != row["digest"]:
            [old] = [pending[trace.id][0]] if trace.id in pending else load(connection, [trace.id])
            is_same = old.gaps and old == trace  # version 0.1.0 digested gaps without their kinds
            mend(old)  # An earlier version stored it as it was logged, and that makes it no other conversation.
            if (parting := _parting_call(old, trace)) is None:
                outcome = SaveResult.KNOWN if is_same or len(trace.calls) < len(old.calls) else SaveResult.EXTENDED
                break
            # Named for where it parts from the other, a conversation finds itself again once it has grown.
            mark = codec.fingerprint([trace.id, parting.request, parting.response])[:8]
            row["id"] = trace.id = f"{trace.id[: MAX_ID_LENGTH - 9]}~{mark}"
            if trace.id not in digests:
                digests |= _digests(connection, [trace.id])
            outcome = SaveResult.RENAMED
        if outcome is SaveResult.EXTENDED:
            connection.execute(sa.delete(traces).where(traces.c.id == trace.id))
        elif trace.id in digests:
            outcome = SaveResult.KNOWN
        if outcome is not SaveResult.KNOWN:
            pending[trace.id], digests[trace.id] = (trace, row), row["digest"]
        outcomes.append(outcome)
    if pending:
        parts.save(connection, packer)
    insert_new(connection, traces, [row for _, row in pending.values()])
    insert_new(connection, turns, [row for trace, _ in pending.values() for row in turn_rows(trace)])
    return outcomes


def _digests(connection: Connection, ids: list[str]) -> dict[str, str]:
    return dict(connection.execute(sa.select(traces.c.id, traces.c.digest).where(traces.c.id.in_(ids))).all())


def _parting_call(old: Trace, new: Trace) -> Call | None:
    pairs = zip(old.calls, new.calls, strict=False)
    return next((b for a, b in pairs if (a.request, a.response) != (b.request, b.response)), None)


def _row(trace: Trace, packer: Packer) -> dict[str, Any]:
    calls, kept_counts = packer.calls(trace.calls)
    body = _Body(replace(trace, id="", calls=calls, metadata={}), kept_counts)
    whole, metadata = codec.encode(body), codec.encode(trace.metadata)
    return {
        "id": trace.id,
        "digest": codec.digest(whole + metadata),
        "started_at": trace.started_at,
        "imported_at": datetime.now(UTC),
        "metadata": metadata.decode(),
        "body": parts.body_of(packer, body, whole, parts.WHOLE_TRACE_BYTES),
    }


def load(connection: Connection, ids: Iterable[str]) -> Iterator[Trace]:
    """Load those traces that exist, in the same order. They come one at a time, so any number fit in memory."""
    reader = parts.Reader(connection)
    for row in _rows(connection, ids):
        body = reader.decode(row.body, _Body)
        reader.unpacker.calls(body.trace.calls, body.kept)
        for call in body.trace.calls:
            call.gaps = list(map(with_kind, call.gaps))
        yield replace(body.trace, id=row.id, metadata=codec.decode(row.metadata))


def _rows(connection: Connection, ids: Iterable[str]) -> Iterator[Any]:
    for chunk in chunked(ids, ROWS_AT_ONCE):
        query = sa.select(*traces.c["id", "metadata", "body"]).where(traces.c.id.in_(chunk))
        rows = {row.id: row for row in connection.execute(query)}
        yield from filter(None, map(rows.get, chunk))


def outlines(connection: Connection, ids: Iterable[str]) -> dict[str, Outline]:
    """Read what users asked in traces, and which tools were called. That is quicker than to load them."""
    found, reader = {}, parts.Reader(connection)
    for row in _rows(connection, ids):
        found[row.id] = outline = Outline([], [])
        for call in reader.decode(row.body, _Body).trace.calls:
            said = (message for message in call.request["messages"] if isinstance(message, dict))  # not a digest
            outline.requests.extend(text_of(message) for message in said if message["role"] == "user")
            outline.tools.extend(each["function"]["name"] for each in (call.response or {}).get("tool_calls") or ())
    return found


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
