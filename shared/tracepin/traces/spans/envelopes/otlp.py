"""OTLP traces and logs as JSON, in the spellings of the specification, the collector and Tempo."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from tracepin import codec
from tracepin.model.chat import read_number
from tracepin.traces.spans.span import (
    Attributes,
    Event,
    Span,
    as_object,
    as_text,
    first,
    objects,
    read_id,
    read_time_ns,
)

SPAN_KEYS = ("resourceSpans", "resource_spans", "batches")
LOG_KEYS = ("resourceLogs", "resource_logs")
OTHER_SIGNALS = ("resourceMetrics", "resource_metrics")  # a collector may write them to the same file
FAILED = (2, "2", "STATUS_CODE_ERROR", "ERROR")


def recognises(record: dict[str, Any]) -> bool:
    return any(key in _inner(record) for key in (*SPAN_KEYS, *LOG_KEYS, *OTHER_SIGNALS))


def _inner(record: dict[str, Any]) -> dict[str, Any]:
    """Give the OTLP message itself, which Tempo's and Jaeger's query APIs wrap."""
    inner = first(record, "trace", "result")
    return inner if isinstance(inner, dict) else record


def read(record: dict[str, Any]) -> Iterator[Span]:
    for resource, scope, fields in _entries(_inner(record), SPAN_KEYS, "Spans", "spans"):
        span = read_span(fields)
        span.resource, span.scope = resource, scope
        yield span
    repeats: Counter[str] = Counter()
    for resource, scope, fields in _entries(_inner(record), LOG_KEYS, "Logs", "logRecords"):
        log = _read_log(fields)
        log.resource, log.scope = resource, scope
        # A log record has no id. Equal ones are told apart by their place, since a clock may be too coarse to.
        digest = codec.fingerprint([log.span_id, log.start_ns, log.events])[:16]
        repeats[digest] += 1
        log.name = f"{digest}.{repeats[digest]}"
        yield log


def _field(fields: dict[str, Any], name: str) -> Any:
    if name in fields:
        return fields[name]
    return fields.get("".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name))


def _entries(
    record: dict[str, Any], keys: tuple[str, ...], signal: str, leaf: str
) -> Iterator[tuple[Attributes, str, dict[str, Any]]]:
    for batch in objects(first(record, *keys)):
        resource = _attributes(as_object(batch.get("resource")).get("attributes"))
        for scoped in objects(_field(batch, f"scope{signal}") or _field(batch, f"instrumentationLibrary{signal}")):
            scope = as_text(as_object(first(scoped, "scope", "instrumentationLibrary")).get("name"))
            yield from ((resource, scope, entry) for entry in objects(_field(scoped, leaf)))


def read_span(fields: dict[str, Any]) -> Span:
    status = as_object(fields.get("status"))
    events = objects(fields.get("events"))
    return Span(
        trace_id=read_id(_field(fields, "traceId")),
        span_id=read_id(_field(fields, "spanId")),
        parent_id=read_id(_field(fields, "parentSpanId")),
        name=as_text(fields.get("name")),
        start_ns=read_time_ns(_field(fields, "startTimeUnixNano")),
        end_ns=read_time_ns(_field(fields, "endTimeUnixNano")),
        attributes=_attributes(fields.get("attributes")),
        events=[Event(as_text(event.get("name")), _attributes(event.get("attributes"))) for event in events],
        error=as_text(status.get("message")) if status.get("code") in FAILED else None,
        dropped_attributes=bool(read_number(_field(fields, "droppedAttributesCount"))),
        dropped_events=bool(read_number(_field(fields, "droppedEventsCount"))),
    )


def _read_log(fields: dict[str, Any]) -> Span:
    attributes = _attributes(fields.get("attributes"))
    name = as_text(_field(fields, "eventName") or attributes.get("event.name"))
    time_ns = read_time_ns(_field(fields, "timeUnixNano")) or read_time_ns(_field(fields, "observedTimeUnixNano"))
    event = Event(name, attributes | as_object(_value(fields.get("body"))))
    trace_id, span_id = read_id(_field(fields, "traceId")), read_id(_field(fields, "spanId"))
    return Span(trace_id, span_id, start_ns=time_ns, end_ns=time_ns, events=[event], form="log")


def _attributes(pairs: Any) -> Attributes:
    if isinstance(pairs, dict):
        return pairs
    return {as_text(pair.get("key")): _value(pair.get("value")) for pair in objects(pairs)}


def _value(wrapped: Any) -> Any:
    if not isinstance(wrapped, dict):
        return wrapped
    for kind, value in wrapped.items():
        match kind.removesuffix("Value").removesuffix("_value"):
            case "string" | "bool" | "bytes":
                return value
            case "int" | "double":
                return read_number(value)
            case "array":
                return [_value(each) for each in objects(as_object(value).get("values"))]
            case "kvlist":
                return _attributes(as_object(value).get("values"))
    return None
