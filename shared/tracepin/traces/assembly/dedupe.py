"""Merge the spans and log records that saw the same model call, so that each call appears once."""

from collections import defaultdict

from msgspec.structs import replace

from tracepin.model.turns import gist_of
from tracepin.traces.spans.dialects.genai import joined
from tracepin.traces.spans.span_record import SpanRecord, combined


def distinct_calls(span_records: list[SpanRecord]) -> list[SpanRecord]:
    """Give the distinct model calls in one group of span records, in the order in which they began."""
    calls = {seen.span_id: seen for seen in span_records if seen.kind == "model"}
    for patch in span_records:
        if patch.kind == "patch" and (call := calls.get(patch.span_id)):
            latency_ms = (patch.end_ns - call.start_ns) / 1e6 if patch.end_ns > call.start_ns > 0 else None
            whole = replace(combined([call, patch]), kind="model", metadata=call.metadata, parent_id=call.parent_id)
            calls[patch.span_id] = replace(whole, latency_ms=call.latency_ms or latency_ms)
    calls |= {call.span_id: call for call in _from_logs(span_records, calls)}
    return _without_twins(_unnested(calls))


def _from_logs(span_records: list[SpanRecord], calls: dict[str, SpanRecord]) -> list[SpanRecord]:
    """Build calls from log records. Those under a call's span describe it; elsewhere, each choice ends a call."""
    frames = {seen.span_id for seen in span_records if seen.kind in ("tool", "agent")} if calls else set()
    runs: dict[str, list[list[SpanRecord]]] = defaultdict(lambda: [[]])
    for said in sorted((seen for seen in span_records if seen.kind == "message"), key=lambda seen: seen.start_ns):
        runs[said.span_id][-1].append(said)
        if said.messages is None and said.span_id not in calls:
            runs[said.span_id].append([])
    return [
        replace(joined(run), trace_id=run[0].trace_id, span_id=run[0].key, parent_id=span_id, start_ns=run[0].start_ns)
        for span_id, own in runs.items()
        for run in own
        if run and span_id not in frames
    ]


def _unnested(calls: dict[str, SpanRecord]) -> list[SpanRecord]:
    """Merge a call's span with one nested inside it. A span around several calls is a loop, and is dropped."""
    children: dict[str, list[str]] = defaultdict(list)
    for span_id, call in calls.items():
        children[call.parent_id].append(span_id)
    roots = [span_id for span_id, call in calls.items() if call.parent_id not in calls]
    downwards = list(roots)
    for span_id in downwards:
        downwards += children[span_id]
    within: dict[str, list[SpanRecord]] = {}
    for span_id in reversed(downwards):
        outer, inner = calls[span_id], _without_twins([c for child in children[span_id] for c in within.pop(child)])
        full = [call for call in inner if call.messages]
        if len(full) > 1 or (len(inner) > 1 and not full and not outer.messages):
            within[span_id] = [replace(call, metadata=outer.metadata | call.metadata) for call in inner]
        else:
            within[span_id] = [combined([*full, outer, *(call for call in reversed(inner) if not call.messages)])]
    in_cycles = calls.keys() - set(downwards)
    return [call for root in roots for call in within[root]] + [calls[span_id] for span_id in in_cycles]


def _without_twins(calls: list[SpanRecord]) -> list[SpanRecord]:
    distinct: list[SpanRecord] = []
    running: list[int] = []
    for call in sorted(calls, key=lambda call: (call.start_ns, len(call.messages or ()), call.span_id)):
        running = [place for place in running if distinct[place].end_ns > call.start_ns]
        duplicate = next((place for place in running if _are_duplicates(distinct[place], call)), None)
        if duplicate is None:
            running.append(len(distinct))
            distinct.append(call)
        else:
            distinct[duplicate] = combined(
                [call, distinct[duplicate]]
            )  # the one that began later is nearer to the wire
    return distinct


def _are_duplicates(one: SpanRecord, other: SpanRecord) -> bool:
    """Say whether two instrumentations saw the same call, given that their spans overlap in time."""
    if set(one.observers) & set(other.observers):
        return False
    if one.messages and other.messages and gist_of(one.messages[-1])[:2] != gist_of(other.messages[-1])[:2]:
        return bool(one.response_id) and one.response_id == other.response_id and one.usage == other.usage
    if one.response_id and other.response_id:
        return one.response_id == other.response_id
    if one.response and other.response:
        return gist_of(one.response) == gist_of(other.response)
    if one.usage and other.usage:
        return replace(one.usage, cached_tokens=0) == replace(other.usage, cached_tokens=0)
    return bool(one.error and other.error) and one.settings.get("model") == other.settings.get("model")
