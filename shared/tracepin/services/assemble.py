"""Joins span records into stored traces, though they come late, out of order, twice, and under several trace ids.

Each batch is added to what is staged, and the traces that it touches are built again from all their span records.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from tracepin import codec
from tracepin.model.trace import Trace
from tracepin.store import staging
from tracepin.store.database import ASSEMBLY_LOCK, Connection, lock
from tracepin.store.staging import Bundle, Groups
from tracepin.store.traces import SaveResult
from tracepin.traces.assembly.build import build
from tracepin.traces.assembly.ends import End, open_ends
from tracepin.traces.spans.span_record import SpanRecord


class AssembledTrace(NamedTuple):
    trace: Trace
    stored: SaveResult
    replaces: Sequence[str] | None = None  # the ids of the traces that became this one, if it was assembled


def assemble(connection: Connection, arrived: Groups) -> list[AssembledTrace]:
    lock(connection, ASSEMBLY_LOCK)
    staged = staging.load_groups(connection, arrived)
    holders = {group_id: bundle for bundle in staged for group_id in bundle.groups}
    changed: dict[Bundle, None] = {}
    for group_id, span_records in arrived.items():
        bundle = holders.get(group_id) or Bundle({group_id: []})
        if _add(bundle.groups[group_id], span_records):
            changed[bundle] = None
    for bundle in changed:
        _build(bundle)
    saved = staging.save(connection, _chained(connection, list(changed)))
    replaced = {trace_id for bundle, _ in saved for trace_id in bundle.replaces}
    untouched = (bundle.trace for bundle in staged if replaced.isdisjoint(bundle.replaces) and bundle not in changed)
    outcomes = [AssembledTrace(trace, SaveResult.KNOWN, [trace.id]) for trace in untouched if trace]
    for bundle, stored in saved:
        if bundle.trace:
            outcomes.append(
                AssembledTrace(bundle.trace, SaveResult.EXTENDED if bundle.replaces else stored, bundle.replaces)
            )
    return outcomes


def _add(group: list[SpanRecord], arrived: list[SpanRecord]) -> bool:
    """Add span records to a group, and say whether it changed. Of two copies of a span, the fuller one stays."""
    places, is_changed = {seen.key: place for place, seen in enumerate(group)}, False
    for seen in arrived:
        place = places.setdefault(seen.key, len(group))
        if place == len(group) or len(codec.encode(seen)) > len(codec.encode(group[place])):
            group[place : place + 1], is_changed = [seen], True
    return is_changed


def _build(bundle: Bundle) -> None:
    bundle.trace = build(list(bundle.groups.values()))
    bundle.ends = {end.key for end in _ends(bundle)}


def _ends(bundle: Bundle) -> list[End]:
    return open_ends(bundle.trace) if bundle.trace else []


def _chained(connection: Connection, changed: list[Bundle]) -> list[Bundle]:
    """Join the bundles whose ends meet, stored ones included. Each stop is taken up once, the earliest first."""
    ends = {bundle: _ends(bundle) for bundle in changed}
    wanted = Counter(end.other_key for own in ends.values() for end in own)
    in_hand = {trace_id for bundle in changed for trace_id in bundle.replaces}
    ends = {bundle: _ends(bundle) for bundle in staging.load_by_ends(connection, wanted, in_hand)} | ends
    stops: dict[str, deque[Bundle]] = defaultdict(deque)
    for bundle, own in ends.items():
        for end in own:
            if not end.is_start:
                stops[end.step].append(bundle)
    joined_to: dict[Bundle, Bundle] = {}

    def head(bundle: Bundle) -> Bundle:
        while bundle in joined_to:
            bundle = joined_to[bundle]
        return bundle

    starts = [(end, bundle) for bundle, own in ends.items() for end in own if end.is_start]
    for end, bundle in sorted(starts, key=lambda start: not start[0].is_failed):
        if waiting := stops[end.step]:
            earlier, later = head(waiting[0] if end.is_failed else waiting.popleft()), head(bundle)
            if earlier is not later:
                earlier.groups |= later.groups
                earlier.replaces += later.replaces
                joined_to[later] = earlier
    grown = dict.fromkeys(map(head, joined_to))
    for bundle in grown:
        _build(bundle)
    return list(grown | dict.fromkeys(map(head, changed)))
