"""Take spans out of the containers that they come in, which are recognised by content. Attributes are left unread."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tracepin import codec
from tracepin.model.chat import read_number
from tracepin.traces.spans import braintrust, flat, otlp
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

MICROSECOND_NS = 1000
OBSERVATION_TYPES = (
    *("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN"),
    *("RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"),
)
RUN_LISTS = ("post", "patch", "runs")


def spans_in(record: Any) -> Iterator[Span] | None:
    """Give the spans in a record, or None if the record is in no known envelope."""
    if not isinstance(record, dict) or "messages" in record or "calls" in record:
        return None
    envelopes = (
        (otlp.recognises, otlp.read),
        (_is_jaeger, _read_jaeger),
        (_is_mlflow, _read_mlflow),
        (_is_langfuse, _read_langfuse),
        (_is_langsmith, _read_langsmith),
        (flat.recognises, flat.read),
        (braintrust.recognises, braintrust.read),
    )
    return next((read(record) for recognises, read in envelopes if recognises(record)), None)


def _rows(record: dict[str, Any]) -> list[dict[str, Any]]:
    return objects(record.get("data")) or [record]


def _is_jaeger(record: dict[str, Any]) -> bool:
    return any("traceID" in trace and "spans" in trace for trace in _rows(record)[:1])


def _read_jaeger(record: dict[str, Any]) -> Iterator[Span]:
    """Read Jaeger's JSON, as its UI downloads it and its query API returns it."""
    for trace in _rows(record):
        processes = as_object(trace.get("processes"))
        for fields in objects(trace.get("spans")):
            process = fields.get("process") or processes.get(as_text(fields.get("processID")))
            yield _jaeger_span(fields, as_object(process))


def _jaeger_span(fields: dict[str, Any], process: dict[str, Any]) -> Span:
    tags, start_ns = _jaeger_tags(fields.get("tags")), read_time_ns(fields.get("startTime"), MICROSECOND_NS)
    parents = (link.get("spanID") for link in objects(fields.get("references")) if link.get("refType") == "CHILD_OF")
    logs = [_jaeger_tags(log.get("fields")) for log in objects(fields.get("logs"))]
    failed = tags.get("otel.status_code") == "ERROR" or tags.get("error") in (True, "true")
    return Span(
        trace_id=_jaeger_id(fields.get("traceID"), 32),
        span_id=_jaeger_id(fields.get("spanID"), 16),
        parent_id=_jaeger_id(next(parents, fields.get("parentSpanID")), 16),
        name=as_text(fields.get("operationName")),
        start_ns=start_ns,
        end_ns=start_ns + read_time_ns(fields.get("duration"), MICROSECOND_NS),
        attributes=tags,
        events=[Event(as_text(log.get("event")), log) for log in logs],
        error=as_text(tags.get("otel.status_description")) if failed else None,
        resource=_jaeger_tags(process.get("tags")) | {"service.name": process.get("serviceName")},
        scope=as_text(first(tags, "otel.scope.name", "otel.library.name")),
        dropped_attributes=bool(read_number(tags.get("otel.dropped_attributes_count"))),
        dropped_events=bool(read_number(tags.get("otel.dropped_events_count"))),
    )


def _jaeger_id(value: Any, digits: int) -> str:
    """Restore the leading zeros that Jaeger drops from an id, since the same span may also come over OTLP."""
    return as_text(value).lower().zfill(digits) if value else ""


def _jaeger_tags(tags: Any) -> Attributes:
    return {as_text(tag.get("key")): tag.get("value") for tag in objects(tags)}


def _is_mlflow(record: dict[str, Any]) -> bool:
    return "info" in record and "spans" in as_object(record.get("data"))


def _read_mlflow(record: dict[str, Any]) -> Iterator[Span]:
    """Read MLflow's trace JSON, versions 2 and 3."""
    info = as_object(record["info"])
    for fields in objects(as_object(record["data"])["spans"]):
        span = otlp.read_span(fields)
        if context := as_object(fields.get("context")):  # version 2
            span.trace_id, span.span_id = read_id(context.get("trace_id")), read_id(context.get("span_id"))
            span.parent_id = read_id(fields.get("parent_id"))
            span.start_ns, span.end_ns = read_time_ns(fields.get("start_time")), read_time_ns(fields.get("end_time"))
            span.error = as_text(fields.get("status_message")) if fields.get("status_code") == "ERROR" else None
        span.attributes = {key: _decoded(value) for key, value in span.attributes.items()}
        span.export = "mlflow"
        if not span.parent_id:
            span.attributes |= _mlflow_labels(info)
        yield span


def _decoded(value: Any) -> Any:
    with suppress(ValueError, TypeError):
        return codec.decode(value)
    return value


def _mlflow_labels(info: dict[str, Any]) -> dict[str, Any]:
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


def _is_langfuse(record: dict[str, Any]) -> bool:
    return any(_is_observation(row) or _is_langfuse_trace(row) for row in _rows(record)[:1])


def _is_observation(row: dict[str, Any]) -> bool:
    return row.get("type") in OBSERVATION_TYPES and bool(first(row, "traceId", "trace_id"))


def _is_langfuse_trace(row: dict[str, Any]) -> bool:
    return isinstance(row.get("observations"), list) or {"id", "bookmarked", "timestamp"} <= row.keys()


def _read_langfuse(record: dict[str, Any]) -> Iterator[Span]:
    """Read Langfuse's downloads, API pages and row exports, as the spans that its own SDK would send."""
    for row in _rows(record):
        if _is_observation(row):
            yield _langfuse_span(row, "")
            continue
        trace = as_object(row.get("trace")) or row
        trace_id = read_id(trace.get("id"))
        if trace_id:
            attributes = _langfuse_labels(trace) | {"langfuse.trace.metadata": trace.get("metadata")}
            yield Span(trace_id, "trace", attributes=attributes, export="langfuse")
        yield from (_langfuse_span(each, trace_id) for each in objects(row.get("observations")))


def _langfuse_labels(row: dict[str, Any]) -> dict[str, Any]:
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


def _langfuse_span(row: dict[str, Any], trace_id: str) -> Span:
    metadata = as_object(row.get("metadata"))
    fields = {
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
    attributes = _langfuse_labels(row) | as_object(metadata.get("attributes"))
    return Span(
        trace_id=read_id(first(row, "traceId", "trace_id")) or trace_id,
        span_id=read_id(row.get("id")),
        parent_id=read_id(first(row, "parentObservationId", "parent_observation_id")),
        name=as_text(row.get("name")),
        start_ns=read_time_ns(first(row, "startTime", "start_time")),
        end_ns=read_time_ns(first(row, "endTime", "end_time")),
        attributes=attributes | {f"langfuse.observation.{key}": value for key, value in fields.items()},
        error=as_text(first(row, "statusMessage", "status_message")) if row.get("level") == "ERROR" else None,
        resource=as_object(metadata.get("resourceAttributes")),
        scope=as_text(as_object(metadata.get("scope")).get("name")),
        export="langfuse",
    )


def _is_langsmith(record: dict[str, Any]) -> bool:
    return any("run_type" in run or "dotted_order" in run for run in _runs(record)[:1])


def _runs(record: dict[str, Any]) -> list[dict[str, Any]]:
    return [run for key in RUN_LISTS for run in objects(record.get(key))] or [record]


def _read_langsmith(record: dict[str, Any]) -> Iterator[Span]:
    """Read LangSmith's runs, whole or as posts and patches, as spans with OpenInference's names for the same things."""
    waiting = [(run, "") for run in _runs(record)]
    for run, trace_id in waiting:
        yield (span := _langsmith_span(run, trace_id))
        waiting += [(child, span.trace_id) for child in objects(run.get("child_runs"))]


def _langsmith_span(run: dict[str, Any], trace_id: str) -> Span:
    extra, run_id = as_object(run.get("extra")), as_text(first(run, "id", "run_id"))
    metadata = as_object(extra.get("metadata") or run.get("metadata"))
    scores = {name: as_object(stats).get("avg") for name, stats in as_object(run.get("feedback_stats")).items()}
    is_patch = not run.get("run_type") or run.get("operation") == "patch"
    attributes = {
        "openinference.span.kind": "LLM" if is_patch else run["run_type"],
        "input.value": run.get("inputs"),
        "output.value": run.get("outputs") or None,
        "llm.invocation_parameters": extra.get("invocation_params"),
        "llm.request.model_name": metadata.get("ls_model_name"),
        "llm.token_count.prompt": run.get("prompt_tokens") or None,
        "llm.token_count.completion": run.get("completion_tokens"),
        "tag.tags": run.get("tags"),
        "metadata": metadata | {"scores": scores},
    }
    return Span(
        trace_id=as_text(run.get("trace_id")) or trace_id or run_id,
        span_id=run_id,
        parent_id=as_text(run.get("parent_run_id")),
        name=as_text(run.get("name")),
        start_ns=read_time_ns(run.get("start_time")),
        end_ns=read_time_ns(run.get("end_time")),
        attributes=attributes,
        error=as_text(run.get("error")) or None,
        export="langsmith",
        form="patch" if is_patch else "span",
    )
