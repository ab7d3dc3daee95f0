"""Langfuse's downloads, API pages and row exports, as the spans that its own SDK would send."""

from collections.abc import Iterator
from typing import Any

from tracepin.model.chat import read_number
from tracepin.traces.spans.span import Span, as_object, as_text, first, objects, read_id, read_time_ns

TYPES = (
    *("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN"),
    *("RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)


def recognises(record: dict[str, Any]) -> bool:
    return any(_is_observation(row) or _is_trace(row) for row in _rows(record)[:1])


def _rows(record: dict[str, Any]) -> list[dict[str, Any]]:
    return objects(record.get("data")) or [record]


def _is_observation(row: dict[str, Any]) -> bool:
    return row.get("type") in TYPES and bool(first(row, "traceId", "trace_id"))


def _is_trace(row: dict[str, Any]) -> bool:
    return isinstance(row.get("observations"), list) or {"id", "bookmarked", "timestamp"} <= row.keys()


def read(record: dict[str, Any]) -> Iterator[Span]:
    for row in _rows(record):
        if _is_observation(row):
            yield _observation(row, "")
            continue
        trace = as_object(row.get("trace")) or row
        trace_id = read_id(trace.get("id"))
        if trace_id:
            attributes = _of_trace(trace) | {"langfuse.trace.metadata": trace.get("metadata")}
            yield Span(trace_id, "trace", attributes=attributes, export="langfuse")
        yield from (_observation(each, trace_id) for each in objects(row.get("observations")))


def _of_trace(row: dict[str, Any]) -> dict[str, Any]:
    scores = {
        as_text(score.get("name")): first(score, "stringValue", "string_value", "value")
        for score in objects(row.get("scores"))
    }
    return {
        "session.id": first(row, "sessionId", "session_id"),
        "user.id": first(row, "userId", "user_id"),
        "langfuse.trace.tags": row.get("tags"),
        "langfuse.release": row.get("release"),
        "langfuse.environment": row.get("environment"),
        "metadata": {"scores": scores},
    }


def _observation(row: dict[str, Any], trace_id: str) -> Span:
    metadata = as_object(row.get("metadata"))
    own = {
        "type": row.get("type"),
        "input": row.get("input"),
        "output": row.get("output"),
        "model.name": first(row, "model", "providedModelName", "provided_model_name"),
        "model.parameters": first(row, "modelParameters", "model_parameters"),
        "usage_details": first(row, "usageDetails", "usage_details") or row.get("usage"),
        "prompt.version": read_number(first(row, "promptVersion", "prompt_version")),
        "metadata": metadata,
    }
    # What came to Langfuse over OTLP keeps its first attributes in the metadata.
    attributes = _of_trace(row) | as_object(metadata.get("attributes"))
    return Span(
        trace_id=read_id(first(row, "traceId", "trace_id")) or trace_id,
        span_id=read_id(row.get("id")),
        parent_id=read_id(first(row, "parentObservationId", "parent_observation_id")),
        name=as_text(row.get("name")),
        start_ns=read_time_ns(first(row, "startTime", "start_time")),
        end_ns=read_time_ns(first(row, "endTime", "end_time")),
        attributes=attributes | {f"langfuse.observation.{key}": value for key, value in own.items()},
        error=as_text(first(row, "statusMessage", "status_message")) if row.get("level") == "ERROR" else None,
        resource=as_object(metadata.get("resourceAttributes")),
        scope=as_text(as_object(metadata.get("scope")).get("name")),
        export="langfuse",
    )
