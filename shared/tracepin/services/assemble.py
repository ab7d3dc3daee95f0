"""Join span records into stored traces, though they come late, out of order, twice, and under several trace ids.

Each batch is added to what is staged, and the traces that it touches are built again from all their span records.
Two traces become one where their ends meet: one stops at a tool call, and the other starts from its results.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from tracepin import codec
from tracepin.model.chat import Message, text_of
from tracepin.model.trace import Trace
from tracepin.store import staging
from tracepin.store.database import ASSEMBLY_LOCK, Connection, lock
from tracepin.store.staging import Bundle, Groups
from tracepin.store.traces import SaveResult
from tracepin.traces.assembly import build
from tracepin.traces.spans.span_record import READER_VERSION, SpanRecord

# A reader makes this up from a call's place, which differs between a response and a history.
SPARE_ID = re.compile(r"call_\d+_\d+")


class AssembledTrace(NamedTuple):
    trace: Trace
    stored: SaveResult
    replaces: Sequence[str] | None = None  # the ids of the traces that became this one, if it was assembled


class End(NamedTuple):
    step: str  # a digest of the conversation at one batch of tool calls
    is_start: bool
    is_failed: bool = False  # a failed call goes on from the step, but leaves it open for the retry

    @property
    def key(self) -> str:
        return f"{self.step}{'<' if self.is_start else '>'}"

    @property
    def other_key(self) -> str:
        return self._replace(is_start=not self.is_start).key


def assemble(connection: Connection, arrived: Groups) -> list[AssembledTrace]:
    lock(connection, ASSEMBLY_LOCK)
    staged = staging.load_groups(connection, arrived)
    holders = {group_id: bundle for bundle in staged for group_id in bundle.groups}
    changed: dict[Bundle, None] = {}
    for group_id, span_records in arrived.items():
        bundle = holders.get(group_id) or Bundle({group_id: []})
        if _add(bundle.groups[group_id], span_records):
            changed[bundle] = None
    before = {bundle: bundle.trace for bundle in changed}  # A span that is read again may change nothing.
    for bundle in changed:
        _build(bundle)
    saved = staging.save(connection, _chained(connection, list(changed)))
    replaced = {trace_id for bundle, _ in saved for trace_id in bundle.replaces}
    untouched = (bundle.trace for bundle in staged if replaced.isdisjoint(bundle.replaces) and bundle not in changed)
    outcomes = [AssembledTrace(trace, SaveResult.KNOWN, [trace.id]) for trace in untouched if trace]
    for bundle, stored in saved:
        if bundle.trace:
            result = SaveResult.EXTENDED if bundle.replaces else stored
            result = SaveResult.KNOWN if before.get(bundle) == bundle.trace else result
            outcomes.append(AssembledTrace(bundle.trace, result, bundle.replaces))
    return outcomes


def _add(group: list[SpanRecord], arrived: list[SpanRecord]) -> bool:
    """Add span records to a group, and say whether it changed."""
    places, is_changed = {record.key: place for place, record in enumerate(group)}, False
    for record in arrived:
        record.reader = READER_VERSION
        place = places.setdefault(record.key, len(group))
        if place == len(group) or _is_better(record, group[place]):
            group[place : place + 1], is_changed = [record], True
    return is_changed


def _is_better(copy: SpanRecord, stored: SpanRecord) -> bool:
    """Choose between two copies of a span. The fuller one stays, unless an earlier version read it."""
    if copy.reader > stored.reader and copy.end_ns >= stored.end_ns and (copy.messages or not stored.messages):
        return True
    return len(codec.encode(replace(copy, reader=stored.reader))) > len(codec.encode(stored))


def _build(bundle: Bundle) -> None:
    bundle.trace = build(list(bundle.groups.values()))
    bundle.ends = {end.key for end in _ends(bundle)}


def _chained(connection: Connection, changed: list[Bundle]) -> list[Bundle]:
    """Join the bundles whose ends meet, stored ones included. Each stop is taken up once, the earliest first."""
    ends = {bundle: _ends(bundle) for bundle in changed}
    wanted = Counter(end.other_key for its_ends in ends.values() for end in its_ends)
    in_hand = {trace_id for bundle in changed for trace_id in bundle.replaces}
    ends = {bundle: _ends(bundle) for bundle in staging.load_by_ends(connection, wanted, in_hand)} | ends
    stops: dict[str, deque[Bundle]] = defaultdict(deque)
    for bundle, its_ends in ends.items():
        for end in its_ends:
            if not end.is_start:
                stops[end.step].append(bundle)
    joined_to: dict[Bundle, Bundle] = {}

    def head(bundle: Bundle) -> Bundle:
        while bundle in joined_to:
            bundle = joined_to[bundle]
        return bundle

    starts = [(end, bundle) for bundle, its_ends in ends.items() for end in its_ends if end.is_start]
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


def _ends(bundle: Bundle) -> list[End]:
    if (trace := bundle.trace) is None:
        return []
    session = trace.metadata.get("session_id")
    stops: Counter[str] = Counter()
    starts = []
    for call in trace.calls:
        history = call.request["messages"]
        if call.response and call.response.get("tool_calls"):
            stops[_step([*history, call.response], session)] += 1
        last = next((place for place in reversed(range(len(history))) if history[place]["role"] != "tool"), -1)
        if 0 <= last < len(history) - 1 and history[last].get("tool_calls"):
            starts.append(End(_step(history[: last + 1], session), True, call.error is not None))
    continued = Counter(end.step for end in starts if not end.is_failed)
    return [End(step, False) for step in (stops - continued).elements()] + [e for e in starts if e.step not in stops]


def _step(messages: list[Message], session: object) -> str:
    """Digest a conversation up to a batch of tool calls. Ids alone can clash: some providers number from zero."""
    asked = [text_of(message) for message in messages if message["role"] == "user"]
    made = [[call["id"], call["function"]["name"]] for call in messages[-1]["tool_calls"]]
    made = [[None if SPARE_ID.fullmatch(call_id) else call_id, name] for call_id, name in made]
    return codec.fingerprint([session, len(messages), asked, made])[:24]
