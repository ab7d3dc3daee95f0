"""Jaeger's JSON, as its UI downloads it and its query API returns it."""

from collections.abc import Iterator
from typing import Any

from tracepin.model.chat import read_number
from tracepin.traces.spans.span import Attributes, Event, Span, as_object, as_text, first, objects, read_time_ns

MICROSECOND_NS = 1000


def recognises(record: dict[str, Any]) -> bool:
    return any("traceID" in trace and "spans" in trace for trace in _traces(record)[:1])


def _traces(record: dict[str, Any]) -> list[dict[str, Any]]:
    return objects(record.get("data")) or [record]


def read(record: dict[str, Any]) -> Iterator[Span]:
    for trace in _traces(record):
        processes = as_object(trace.get("processes"))
        for fields in objects(trace.get("spans")):
            yield _span(fields, as_object(fields.get("process") or processes.get(as_text(fields.get("processID")))))


def _span(fields: dict[str, Any], process: dict[str, Any]) -> Span:
    tags, start_ns = _tags(fields.get("tags")), read_time_ns(fields.get("startTime"), MICROSECOND_NS)
    parents = (link.get("spanID") for link in objects(fields.get("references")) if link.get("refType") == "CHILD_OF")
    logs = [_tags(log.get("fields")) for log in objects(fields.get("logs"))]
    failed = tags.get("otel.status_code") == "ERROR" or tags.get("error") in (True, "true")
    return Span(
        trace_id=_id(fields.get("traceID"), 32),
        span_id=_id(fields.get("spanID"), 16),
        parent_id=_id(next(parents, fields.get("parentSpanID")), 16),
        name=as_text(fields.get("operationName")),
        start_ns=start_ns,
        end_ns=start_ns + read_time_ns(fields.get("duration"), MICROSECOND_NS),
        attributes=tags,
        events=[Event(as_text(log.get("event")), log) for log in logs],
        error=as_text(tags.get("otel.status_description")) if failed else None,
        resource=_tags(process.get("tags")) | {"service.name": process.get("serviceName")},
        scope=as_text(first(tags, "otel.scope.name", "otel.library.name")),
        dropped_attributes=bool(read_number(tags.get("otel.dropped_attributes_count"))),
        dropped_events=bool(read_number(tags.get("otel.dropped_events_count"))),
    )


def _id(value: Any, digits: int) -> str:
    """Restore the leading zeros that Jaeger drops from an id, since the same span may also come over OTLP."""
    return as_text(value).lower().zfill(digits) if value else ""


def _tags(tags: Any) -> Attributes:
    return {as_text(tag.get("key")): tag.get("value") for tag in objects(tags)}
