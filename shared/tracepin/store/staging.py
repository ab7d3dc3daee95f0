"""The span records behind each assembled trace, kept so that a late one can still change it.

A message or tool list that the trace holds is staged as its place in that trace. Rows go when their trace goes.
"""

import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from tracepin import codec
from tracepin.model.trace import Trace
from tracepin.store import traces as stored_traces
from tracepin.store.database import Connection, chunked, insert_new
from tracepin.store.tables import cases, metadata, traces
from tracepin.traces.released_gaps import with_kind
from tracepin.traces.spans.span_record import SpanRecord

# The span records that share a producer's trace id. Until they show a model call, they belong to no trace.
sighting_groups = sa.Table(
    "sighting_groups",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("trace_id", sa.Text, sa.ForeignKey("traces.id", ondelete="CASCADE"), index=True),
    sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("sightings", sa.LargeBinary, nullable=False),
)

# Where a trace stops at a tool call, or starts from its results, so that the other half can find it.
open_ends = sa.Table(
    "open_ends",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("trace_id", sa.Text, sa.ForeignKey("traces.id", ondelete="CASCADE"), primary_key=True, index=True),
)

PLACE = "@"
Groups = dict[str, list[SpanRecord]]


@dataclass(eq=False)
class Bundle:
    """The groups of span records that make up one trace."""

    groups: Groups
    replaces: list[str] = field(default_factory=list)  # the ids that it is stored under so far
    trace: Trace | None = None
    ends: set[str] = field(default_factory=set)


def load_groups(connection: Connection, group_ids: Collection[str]) -> list[Bundle]:
    """Load the bundles that hold these groups."""
    waiting, trace_ids = [], set()
    for chunk in chunked(group_ids):
        for row in connection.execute(sa.select(sighting_groups).where(sighting_groups.c.id.in_(chunk))):
            if row.trace_id is None:
                waiting.append(Bundle({row.id: _unpack(row.sightings, [])}))
            else:
                trace_ids.add(row.trace_id)
    return waiting + _load(connection, trace_ids)


def load_by_ends(connection: Connection, wanted: Counter[str], apart_from: set[str]) -> list[Bundle]:
    """Load the bundles that have each open end, but only as many as wanted: a common question may have thousands."""
    found: set[str] = set()
    for chunk in chunked(wanted):
        for key in connection.scalars(sa.select(open_ends.c.key).where(open_ends.c.key.in_(chunk)).distinct()).all():
            having = sa.select(open_ends.c.trace_id).where(open_ends.c.key == key).order_by(open_ends.c.trace_id)
            ids = connection.scalars(having.limit(wanted[key] + len(apart_from)))
            found.update([trace_id for trace_id in ids if trace_id not in apart_from][: wanted[key]])
    return _load(connection, found)


def _load(connection: Connection, trace_ids: set[str]) -> list[Bundle]:
    bundles = {}
    for chunk in chunked(sorted(trace_ids)):
        loaded = {trace.id: trace for trace in stored_traces.load(connection, chunk)}
        for row in connection.execute(sa.select(sighting_groups).where(sighting_groups.c.trace_id.in_(loaded))):
            if row.trace_id not in bundles:
                bundles[row.trace_id] = Bundle({}, [row.trace_id], loaded[row.trace_id])
            bundles[row.trace_id].groups[row.id] = _unpack(row.sightings, list(_parts(loaded[row.trace_id])))
    return list(bundles.values())


def save(connection: Connection, bundles: Sequence[Bundle]) -> list[tuple[Bundle, stored_traces.SaveResult]]:
    """Store each bundle's trace, replacing the traces that it was stored as before."""
    for chunk in chunked(trace_id for bundle in bundles for trace_id in bundle.replaces):
        connection.execute(sa.delete(traces).where(traces.c.id.in_(chunk)))
    for chunk in chunked(group_id for bundle in bundles for group_id in bundle.groups):
        connection.execute(sa.delete(sighting_groups).where(sighting_groups.c.id.in_(chunk)))
    whole = [(bundle, bundle.trace) for bundle in bundles if bundle.trace]
    outcomes = [each for chunk in chunked(whole) for each in stored_traces.add(connection, [t for _, t in chunk])]
    # A trace that was there already, as from an export, is not this bundle's to replace later.
    owners = {
        trace.id: bundle
        for (bundle, trace), outcome in zip(whole, outcomes, strict=True)
        if outcome is not stored_traces.SaveResult.KNOWN
    }
    waiting = [bundle for bundle in bundles if not bundle.trace]
    insert_new(connection, sighting_groups, [row for bundle in (*owners.values(), *waiting) for row in _rows(bundle)])
    insert_new(connection, open_ends, [{"key": key, "trace_id": id_} for id_, b in owners.items() for key in b.ends])
    renames = [{"old": old, "new": trace.id} for bundle, trace in whole for old in bundle.replaces if old != trace.id]
    if renames:  # erasing a trace must still find the cases that were pinned from it
        pinned = sa.update(cases).where(cases.c.trace_id == sa.bindparam("old"))
        connection.execute(pinned.values(trace_id=sa.bindparam("new")), renames)
    return [(bundle, outcome) for (bundle, _), outcome in zip(whole, outcomes, strict=True)]


def prune_waiting(connection: Connection, before: datetime) -> int:
    """Delete the groups that belong to no trace, and to which nothing has been added since `before`."""
    stale = sighting_groups.c.trace_id.is_(None), sighting_groups.c.received_at < before.astimezone(UTC)
    return connection.execute(sa.delete(sighting_groups).where(*stale)).rowcount


def _parts(trace: Trace) -> Iterator[Any]:
    for call in trace.calls:
        yield from (call.request.get("tools"), *call.request["messages"], call.response)


def _rows(bundle: Bundle) -> Iterator[dict[str, Any]]:
    trace = bundle.trace
    places = {codec.encode(part): place for place, part in enumerate(_parts(trace))} if trace else {}

    def pack(part: Any) -> Any:
        place = places.get(codec.encode(part))
        return part if place is None else {PLACE: place}

    for group_id, span_records in bundle.groups.items():
        body = zlib.compress(codec.encode([_with_parts(record, pack) for record in span_records]), 1)
        yield {"id": group_id, "trace_id": trace and trace.id, "received_at": datetime.now(UTC), "sightings": body}


def _unpack(body: bytes, parts: list[Any]) -> list[SpanRecord]:
    def unpack(part: Any) -> Any:
        return parts[part[PLACE]] if list(part) == [PLACE] else part

    span_records = codec.decode(zlib.decompress(body), list[SpanRecord])
    for record in span_records:
        record.gaps = list(map(with_kind, record.gaps))
    return [_with_parts(record, unpack) for record in span_records]


def _with_parts(record: SpanRecord, change: Callable[[Any], Any]) -> SpanRecord:
    tools = record.tools
    if tools:  # the list is one part, and its place is wrapped so as to stay a list
        changed = change(tools[0] if list(tools[0]) == [PLACE] else tools)
        tools = changed if isinstance(changed, list) else [changed]
    messages = record.messages and [change(message) for message in record.messages]
    return replace(record, messages=messages, tools=tools, response=record.response and change(record.response))
