"""Traces, and the index of their turns."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from enum import Enum
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace

from tracepin import codec
from tracepin.model.chat import Message, text_of
from tracepin.model.strata import TurnFacts
from tracepin.model.trace import Call, Trace, turns_of
from tracepin.store.database import CHUNK, Connection, chunked, insert_new, stream
from tracepin.store.dataset import TRACE_TIME
from tracepin.store.packing import Packer, Unpacker
from tracepin.store.tables import traces, turns
from tracepin.traces.released_gaps import with_kind
from tracepin.traces.topics import Outline
from tracepin.traces.traits import traits_of

MAX_ID_LENGTH = 200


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
            if (parting := _parting_call(old, trace)) is None:
                is_same = old.gaps and old == trace  # version 0.1.0 digested gaps without their kinds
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
        packer.save(connection)
    insert_new(connection, traces, [row for _, row in pending.values()])
    insert_new(connection, turns, [row for trace, _ in pending.values() for row in turn_rows(trace)])
    return outcomes


def _digests(connection: Connection, ids: list[str]) -> dict[str, str]:
    return dict(connection.execute(sa.select(traces.c.id, traces.c.digest).where(traces.c.id.in_(ids))).all())


def _parting_call(old: Trace, new: Trace) -> Call | None:
    pairs = zip(old.calls, new.calls, strict=False)
    return next((b for a, b in pairs if (a.request, a.response) != (b.request, b.response)), None)


def _row(trace: Trace, packer: Packer) -> dict[str, Any]:
    calls, kept_counts = [], []
    before: list[Message] = []
    for call in trace.calls:
        history = call.request["messages"]
        kept = len(before) if history[: len(before)] == before else _shared_start(before, history)
        calls.append(replace(call, request=packer.pack(call.request | {"messages": history[kept:]})))
        kept_counts.append(kept)
        before = _with_response(history, call)
    body = codec.encode(_Body(replace(trace, id="", calls=calls, metadata={}), kept_counts))
    metadata = codec.encode(trace.metadata)
    return {
        "id": trace.id,
        "digest": codec.digest(body + metadata),
        "started_at": trace.started_at,
        "imported_at": datetime.now(UTC),
        "metadata": metadata.decode(),
        "body": body.decode(),
    }


def _shared_start(one: list[Message], other: list[Message]) -> int:
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _with_response(history: list[Message], call: Call) -> list[Message]:
    return history if call.response is None else [*history, call.response]


def load_in_order(connection: Connection, ids: Iterable[str]) -> Iterator[Trace]:
    """Load traces in order of id, a page at a time, so that any number fit in memory."""
    for page in chunked(sorted(ids), CHUNK):
        yield from sorted(load(connection, page), key=lambda trace: trace.id)


def load(connection: Connection, ids: Collection[str]) -> list[Trace]:
    unpacker, loaded = Unpacker(connection), []
    for row in connection.execute(sa.select(traces).where(traces.c.id.in_(ids))).all():
        body = codec.decode(row.body, _Body)
        before: list[Message] = []
        for call, kept in zip(body.trace.calls, body.kept, strict=True):
            call.request, call.gaps = unpacker.unpack(call.request), list(map(with_kind, call.gaps))
            call.request["messages"] = before[:kept] + call.request["messages"]
            before = _with_response(call.request["messages"], call)
        loaded.append(replace(body.trace, id=row.id, metadata=codec.decode(row.metadata)))
    return loaded


def outlines(connection: Connection, ids: Collection[str]) -> dict[str, Outline]:
    """Read what users asked in traces, and which tools were called. That is much quicker than to load them."""
    found = {}
    for trace_id, body in connection.execute(sa.select(traces.c.id, traces.c.body).where(traces.c.id.in_(ids))).all():
        found[trace_id] = outline = Outline([], [])
        for call in codec.decode(body, _Body).trace.calls:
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
