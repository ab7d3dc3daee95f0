"""Build a trace from its span records. The result is the same in whatever order they arrived."""

from datetime import UTC, datetime
from typing import Any

from tracepin.model.trace import Trace
from tracepin.traces.assembly.dedupe import distinct_calls
from tracepin.traces.assembly.recovery import recovered
from tracepin.traces.audit import mark_gaps
from tracepin.traces.spans.span_record import SpanRecord


def build(groups: list[list[SpanRecord]]) -> Trace | None:
    """Build a trace from groups of span records. Give None if they show no model call yet."""
    span_records = sorted((seen for group in groups for seen in group), key=lambda seen: (seen.start_ns, seen.key))
    # Lines of a request log are one chain, whose order their histories tell better than their clocks.
    logged = [seen for seen in span_records if seen.kind == "logged"]
    calls = sorted(logged, key=lambda seen: (len(seen.messages or ()), seen.error is None))
    if spanned := [call for group in groups for call in distinct_calls(group)]:
        spanned.sort(key=lambda call: (call.start_ns, len(call.messages or ()), call.span_id))
        calls += recovered(spanned, [seen for seen in span_records if seen.kind in ("tool", "agent")])
    if not calls:
        return None
    marks = {seen.redacted for seen in span_records}
    trace = Trace(
        id=calls[0].trace_id,
        calls=[call.as_call() for call in calls],
        started_at=datetime.fromtimestamp(calls[0].start_ns // 1000 / 1e6, UTC) if calls[0].start_ns > 0 else None,
        metadata=_metadata(span_records),
        notes=list(dict.fromkeys(note for call in calls for note in call.notes)),
        source=next((call.source for call in calls if call.messages), calls[0].source),
        redacted=marks.pop() if len(marks) == 1 else None,
    )
    mark_gaps(trace)
    return trace


def _metadata(span_records: list[SpanRecord]) -> dict[str, Any]:
    """Merge the span records' metadata. Later values win, since feedback comes last. Tags and scores add up."""
    merged: dict[str, Any] = {}
    for seen in span_records:
        for key, value in seen.metadata.items():
            match key, merged.get(key), value:
                case "tags", list(old), list():
                    value = old + [tag for tag in value if tag not in old]
                case "scores", dict(old), dict():
                    value = old | value
            merged[key] = value
    return merged
