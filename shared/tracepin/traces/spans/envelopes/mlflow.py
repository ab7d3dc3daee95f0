"""MLflow's trace JSON, versions 2 and 3."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tracepin import codec
from tracepin.traces.spans.envelopes.otlp import read_span
from tracepin.traces.spans.span import Span, as_object, as_text, first, objects, read_id, read_time_ns


def recognises(record: dict[str, Any]) -> bool:
    return "info" in record and "spans" in as_object(record.get("data"))


def read(record: dict[str, Any]) -> Iterator[Span]:
    info = as_object(record["info"])
    for fields in objects(as_object(record["data"])["spans"]):
        span = read_span(fields)
        if context := as_object(fields.get("context")):  # version 2
            span.trace_id, span.span_id = _old_id(context.get("trace_id")), _old_id(context.get("span_id"))
            span.parent_id = _old_id(fields.get("parent_id"))
            span.start_ns, span.end_ns = read_time_ns(fields.get("start_time")), read_time_ns(fields.get("end_time"))
            span.error = as_text(fields.get("status_message")) if fields.get("status_code") == "ERROR" else None
        span.attributes = {key: _decoded(value) for key, value in span.attributes.items()}
        span.export = "mlflow"
        if not span.parent_id:
            span.attributes |= _of_trace(info)
        yield span


def _old_id(value: Any) -> str:
    return read_id(as_text(value).removeprefix("0x"))


def _decoded(value: Any) -> Any:
    with suppress(ValueError, TypeError):
        return codec.decode(value)
    return value


def _of_trace(info: dict[str, Any]) -> dict[str, Any]:
    facts = as_object(first(info, "trace_metadata", "request_metadata"))
    scores = {
        as_text(first(each, "assessment_name", "name")): as_object(each["feedback"]).get("value")
        for each in objects(info.get("assessments"))
        if "feedback" in each
    }
    return {
        "session.id": facts.get("mlflow.trace.session"),
        "user.id": facts.get("mlflow.trace.user"),
        "metadata": facts | as_object(info.get("tags")) | {"scores": scores},
    }
