"""Read spans that are plain JSON objects: Phoenix's exports, and what OpenTelemetry's console exporters print.

These differ in how they spell the same few fields, so one reader takes all of them, with the keys in one spelling.
"""

import ast
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tracepin import codec
from tracepin.model.chat import read_number
from tracepin.traces.spans import otlp
from tracepin.traces.spans.span import (
    LOG_KEYS,
    Attributes,
    Event,
    Span,
    as_object,
    as_text,
    first,
    objects,
    parsed,
    read_id,
    read_time_ns,
    under,
)

Row = dict[str, Any]

ID_COLUMN = "context.span_id"  # Every data frame of Phoenix's has it.
OPENINFERENCE_KINDS = ("LLM", "TOOL", "AGENT", "CHAIN", "RETRIEVER", "EMBEDDING", "RERANKER", "GUARDRAIL", "EVALUATOR")
NUMBERED = ("llm.input_messages", "llm.output_messages", "llm.tools")
# The values of these attributes are JSON. Any other object is a group of attributes that Phoenix nested.
HOLDS_JSON = re.compile(
    r"(?:^|\.)(?:value|metadata|json_schema|(?:invocation_|model_request_)?parameters|variables|arguments|content"
    r"|messages|system_instructions|definitions|result|events|response_format)$"
)
SDK_ATTRIBUTE_LIMIT = 128
TIME_UNITS_NS = ((1e11, 10**9), (1e14, 10**6), (1e17, 10**3))  # A count below the bound is in that unit.


def recognises(record: Row) -> bool:
    if not record.keys().isdisjoint(LOG_KEYS):
        return False
    row = next(_rows(record), {})
    fields = _respelt(row)
    has_attributes = "attributes" in fields or ID_COLUMN in row
    return (has_attributes and all(_ids(fields))) or _is_log(fields)


def read(record: Row) -> Iterator[Span]:
    for row in _rows(record):
        if _is_log(fields := _respelt(row)):
            yield _read_log(fields)
        else:
            yield _read_span({key: value for key, value in row.items() if not _is_absent(value)})


def _rows(record: Row) -> Iterator[Row]:
    """Give the spans of an API page, of a trace, or of a data frame in any of pandas' layouts."""
    match record:
        case {"columns": list(columns), "data": list(rows)} if ID_COLUMN in columns:
            names = list(map(as_text, columns))
            yield from (dict(zip(names, row, strict=False)) for row in rows if isinstance(row, list))
        case {"context.span_id": dict(index)}:
            table = {name: cells for name, cells in record.items() if isinstance(cells, dict)}
            yield from ({name: cells.get(key) for name, cells in table.items()} for key in index)
        case {"spans": [dict(), *_] as spans} | {"data": [dict(), *_] as spans}:
            trace = {"trace_id": first(record, "traceId", "trace_id")}
            yield from (trace | span for span in objects(spans))
        case _ if record and all(isinstance(row, dict) and ID_COLUMN in row for row in record.values()):
            yield from record.values()
        case _:
            yield record


def _is_absent(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _respelt(value: Any) -> Row:
    """Give an object's keys in one spelling, so that `trace_id`, `traceId` and `TraceID` are all `traceid`."""
    return {key.replace("_", "").lower(): each for key, each in as_object(value).items()}


def _ids(fields: Row) -> tuple[str, str]:
    fields = fields | _respelt(first(fields, "context", "spancontext"))
    trace_id, span_id = first(fields, "context.traceid", "traceid"), first(fields, "context.spanid", "spanid", "id")
    return read_id(trace_id), read_id(span_id)


def _is_log(fields: Row) -> bool:
    return {"body", "severitynumber"} <= fields.keys() or {"body", "eventname", "spanid"} <= fields.keys()


def _read_log(fields: Row) -> Span:
    attributes = _attributes(fields.get("attributes"))
    name = as_text(fields.get("eventname") or attributes.get("event.name"))
    time_ns = _time_ns(first(fields, "timestamp", "timeunixnano", "observedtimestamp", "observedtimeunixnano"))
    event = Event(name, attributes | as_object(fields["body"]))
    log = Span(*_ids(fields), start_ns=time_ns, end_ns=time_ns, events=[event], form="log")
    log.name, log.resource = otlp.digest_of(log), _resource(fields)
    return log


def _read_span(row: Row) -> Span:
    fields = _respelt(row)
    attributes = dict(_flattened(_attributes(fields.get("attributes")) | under(row, "attributes.")))
    if (kind := as_text(fields.get("spankind")).upper()) in OPENINFERENCE_KINDS:
        attributes.setdefault("openinference.span.kind", kind)
    unreadable = [attributes.pop(key) for key in NUMBERED if key in attributes]
    is_full = len(attributes) == SDK_ATTRIBUTE_LIMIT  # Python's exporter and Phoenix do not count what was dropped.
    if is_full and under(attributes, "llm."):  # Its kind may be among what was dropped.
        attributes.setdefault("openinference.span.kind", "LLM")
    if scores := _scores(fields):
        attributes["metadata.scores"] = scores
    parent = _respelt(first(fields, "parent", "parentspancontext")).get("spanid")
    start_ns = _time_ns(first(fields, "starttime", "starttimeunixnano", "timestamp"))
    end_ns = _time_ns(first(fields, "endtime", "endtimeunixnano"))
    if not end_ns and "timestamp" in fields:  # JavaScript's exporter counts microseconds.
        end_ns = start_ns + read_time_ns(fields.get("duration"), 1000)
    dropped = read_number(first(fields, "droppedattributes", "droppedattributescount"))
    events = map(_respelt, objects(fields.get("events")))
    return Span(
        *_ids(fields),
        parent_id=read_id(first(fields, "parentid", "parentspanid") or parent),
        name=as_text(fields.get("name")),
        start_ns=start_ns,
        end_ns=end_ns,
        attributes=attributes,
        events=[Event(as_text(event.get("name")), _attributes(event.get("attributes"))) for event in events],
        error=_error(fields),
        resource=_resource(fields),
        scope=as_text(_respelt(first(fields, "instrumentationscope", "instrumentationlibrary", "scope")).get("name")),
        dropped_attributes=bool(dropped or any(unreadable) or is_full),
        dropped_events=bool(read_number(first(fields, "droppedevents", "droppedeventscount"))),
    )


def _attributes(value: Any) -> Attributes:
    """Read attributes that are an object, OTLP's pairs, or Go's pairs."""
    pairs = objects(value)
    if pairs and "Key" in pairs[0]:
        return {as_text(pair.get("Key")): as_object(pair.get("Value")).get("Value") for pair in pairs}
    return otlp.read_attributes(parsed(value))


def _scores(fields: Row) -> Row:
    """Read the annotations that Phoenix's client may add to a span."""
    notes = objects(fields.get("annotations"))
    return {as_text(note.get("name")): first(as_object(note.get("result")), "score", "label") for note in notes}


def _resource(fields: Row) -> Attributes:
    resource = fields.get("resource")
    return _attributes(as_object(resource).get("attributes", resource))


def _error(fields: Row) -> str | None:
    status = fields | _respelt(fields.get("status"))
    if as_text(first(status, "statuscode", "code", "status")).upper() not in otlp.FAILED:
        return None
    return as_text(first(status, "statusmessage", "description", "message"))


def _time_ns(value: Any) -> int:
    """Read a time as text, as JavaScript's seconds and nanoseconds, or as a count in a unit that its size tells."""
    match value:
        case [int(seconds), int(nanoseconds)]:
            return read_time_ns(seconds * 10**9 + nanoseconds)
    count = read_number(value) or 0
    return read_time_ns(value, next((unit for bound, unit in TIME_UNITS_NS if count < bound), 1))


def _flattened(attributes: Attributes, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Give nested attributes the dotted and numbered names that they had on the span."""
    for key, value in attributes.items():
        name = f"{prefix}{key}"
        if name in NUMBERED:
            value = _entries(value)
        is_group = isinstance(value, dict) or (isinstance(value, list) and any(isinstance(v, dict) for v in value))
        if is_group and not HOLDS_JSON.search(name):
            yield from _flattened(value if isinstance(value, dict) else _numbered(value), f"{name}.")
        elif not _is_absent(value):
            yield name, value


def _numbered(values: list[Any]) -> Attributes:
    return {str(number): value for number, value in enumerate(values)}


def _entries(cell: Any) -> Any:
    """Read a list of messages or tools. In CSV it is JSON, or Python's own notation if pandas wrote it."""
    entries = parsed(cell)
    if isinstance(entries, str):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            entries = codec.decode(codec.encode(ast.literal_eval(entries)))
    if not isinstance(entries, list):
        return entries
    return [{"message": each} if isinstance(each, dict) and "role" in each else each for each in entries]
