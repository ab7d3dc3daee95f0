"""Read OTLP traces and logs, in the spellings of the specification, the collector and Tempo.

Protobuf is first turned into its JSON form, so that one reader serves both.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any, Literal

from tracepin import codec
from tracepin.model.chat import ShapeError, read_number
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
Signal = Literal["traces", "logs"]

HEAD_BYTES = 512
# A request opens with a newline, as text may. Only protobuf goes on to control characters.
OPENS_REQUEST = re.compile(rb"\n[^\0][^\0]*?[\x01-\x08\x10-\x1a]", re.DOTALL)
OPENS_FRAME = re.compile(rb"[\0-\3]...\n[^\0]", re.DOTALL)  # the collector's files put a length before each request
# A small field takes a hundred times its size once it is parsed, and its length is one of these bytes.
SMALL_LENGTHS, MAX_SMALL_FIELDS = bytes(range(32)), 2_000_000
DAMAGED = "the OTLP protobuf is cut short or damaged"


def recognises(record: dict[str, Any]) -> bool:
    return any(key in _inner(record) for key in (*SPAN_KEYS, *LOG_KEYS, *OTHER_SIGNALS))


def _inner(record: dict[str, Any]) -> dict[str, Any]:
    """Give the OTLP message itself, which Tempo's and Jaeger's query APIs wrap."""
    if "scopeSpans" in record:  # Some exporters write each resource on a line of its own.
        return {"resourceSpans": [record]}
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
        digest = digest_of(log)
        repeats[digest] += 1
        log.name = f"{digest}.{repeats[digest]}"
        yield log


def digest_of(log: Span) -> str:
    return codec.fingerprint([log.span_id, log.start_ns, log.events])[:16]


def _field(fields: dict[str, Any], name: str) -> Any:
    if name in fields:
        return fields[name]
    return fields.get("".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name))


def _entries(
    record: dict[str, Any], keys: tuple[str, ...], signal: str, leaf: str
) -> Iterator[tuple[Attributes, str, dict[str, Any]]]:
    for batch in objects(first(record, *keys)):
        resource = read_attributes(as_object(batch.get("resource")).get("attributes"))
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
        attributes=read_attributes(fields.get("attributes")),
        events=[Event(as_text(event.get("name")), read_attributes(event.get("attributes"))) for event in events],
        error=as_text(status.get("message")) if status.get("code") in FAILED else None,
        dropped_attributes=bool(read_number(_field(fields, "droppedAttributesCount"))),
        dropped_events=bool(read_number(_field(fields, "droppedEventsCount"))),
    )


def _read_log(fields: dict[str, Any]) -> Span:
    attributes = read_attributes(fields.get("attributes"))
    name = as_text(_field(fields, "eventName") or attributes.get("event.name"))
    time_ns = read_time_ns(_field(fields, "timeUnixNano")) or read_time_ns(_field(fields, "observedTimeUnixNano"))
    event = Event(name, attributes | as_object(_value(fields.get("body"))))
    trace_id, span_id = read_id(_field(fields, "traceId")), read_id(_field(fields, "spanId"))
    return Span(trace_id, span_id, start_ns=time_ns, end_ns=time_ns, events=[event], form="log")


def read_attributes(pairs: Any) -> Attributes:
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
                return read_attributes(as_object(value).get("values"))
    return None


def is_protobuf(head: bytes) -> bool:
    return bool(OPENS_FRAME.match(head) or OPENS_REQUEST.match(head))


def split_protobuf(stream: IO[bytes], max_bytes: int) -> Iterator[bytes]:
    """Yield each frame, or each resource of a request, as a request of its own, so that no file is held whole."""
    while opening := stream.read(1):
        if opening == b"\n":
            for byte in islice(iter(lambda: stream.read(1), b""), 9):  # The size follows, as a varint.
                opening += byte
                if byte < b"\x80":
                    break
            size = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(opening[1:]))
        else:
            opening, size = b"", int.from_bytes(opening + stream.read(3))
        if size > max_bytes:
            raise ShapeError(f"{DAMAGED}, or has a batch over the limit of {max_bytes >> 20} MiB")
        if len(body := stream.read(size)) < size or not size:
            raise ShapeError(DAMAGED)
        yield opening + body


def decode_protobuf(data: bytes, signal: Signal | None = None) -> dict[str, Any]:
    """Decode OTLP protobuf into its JSON form. A file does not name its signal, so try spans first, then logs."""
    # These take a tenth of a second to import, which most imports of traces can do without.
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    if len(data) - len(data.translate(None, SMALL_LENGTHS)) > MAX_SMALL_FIELDS:
        raise ShapeError(f"the OTLP protobuf has a batch over the limit of {MAX_SMALL_FIELDS:,} small fields")
    try:
        if signal == "logs":
            return {"resourceLogs": []} | MessageToDict(LogsData.FromString(data))
        message = TracesData.FromString(data)
        spans = (span for batch in message.resource_spans for scoped in batch.scope_spans for span in scoped.spans)
        if signal or any(span.trace_id for span in spans):
            return {"resourceSpans": []} | MessageToDict(message)
    except DecodeError:
        if signal:
            raise ShapeError(DAMAGED) from None
    return decode_protobuf(data, "logs")
