"""Tools that keep a call's raw input and output under names of their own: Langfuse, MLflow, Vercel's SDK, ADK."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tracepin.model.chat import Usage, read_number
from tracepin.traces.spans.messages import to_tools
from tracepin.traces.spans.span import Attributes, Span, as_list, as_object, as_text, first, objects, under
from tracepin.traces.spans.span_record import Kind, SpanRecord
from tracepin.traces.spans.values import one_reply, read_counts, read_exchange, read_plain, read_settings

KINDS: dict[str, Kind] = {
    "generation": "model",
    "llm": "model",
    "chat_model": "model",
    "tool": "tool",
    "ai.toolcall": "tool",
    "agent": "agent",
}


def kind_of(span: Span) -> Kind | None:
    keys = ("langfuse.observation.type", "mlflow.spanType", "langsmith.span.kind", "ai.operationId")
    named = as_text(first(span.attributes, *keys)).strip('"').lower()
    if named.endswith((".dogenerate", ".dostream")):
        return "model"
    return KINDS.get(named, "context") if named else None


def views(span: Span) -> list[SpanRecord]:
    readers = {"vercel": _vercel, "adk": _adk, "langfuse": _langfuse, "mlflow": _mlflow}
    return [replace(view, source=name) for name, read in readers.items() for view in read(span.attributes)]


def _langfuse(attributes: Attributes) -> Iterator[SpanRecord]:
    if not (fields := under(attributes, "langfuse.observation.")):
        return
    metadata = as_object(fields.get("metadata")) | under(fields, "metadata.")
    parameters = as_object(fields.get("model.parameters"))
    model = as_text(first(fields, "model.name", "model")) or None
    yield read_exchange(fields.get("input"), fields.get("output"))
    yield SpanRecord(
        tools=to_tools(metadata.get("tools") or parameters.get("tools")),
        settings=read_settings({"model": metadata.get("ls_model_name")}) | _without_defaults(read_settings(parameters)),
        served_model=model,
        finish_reason=as_text(metadata.get("finish_reason")).strip('"') or None,
        usage=_langfuse_usage(as_object(fields.get("usage_details"))),
    )
    yield read_plain(fields.get("input"), fields.get("output"))


def _without_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """Drop penalties of zero. Langfuse records them though they were never sent, and some models refuse them."""
    return {key: value for key, value in settings.items() if value or not key.endswith("_penalty")}


def _langfuse_usage(details: dict[str, Any]) -> Usage | None:
    """Read Langfuse's token counts. Its `input` and `output` leave out entries such as `input_cache_read`."""
    if usage := read_counts(details):
        return usage
    counts = {key: int(read_number(value) or 0) for key, value in details.items()}
    given, made = (sum(count for key, count in counts.items() if side in key) for side in ("input", "output"))
    cached = first(counts, "input_cache_read", "input_cached_tokens", "cache_read_input_tokens") or 0
    return Usage(given, made, cached) if given > 0 and made >= 0 else None


def _mlflow(attributes: Attributes) -> Iterator[SpanRecord]:
    if not (fields := under(attributes, "mlflow.")):
        return
    parameters = as_object(attributes.get("invocation_params"))
    model = as_text(fields.get("llm.model")).strip('"')
    yield read_exchange(fields.get("spanInputs"), fields.get("spanOutputs"))
    chat = objects(fields.get("chat.messages"))  # the history, then the response
    yield replace(
        read_exchange(chat[:-1], chat[-1:]),
        tools=to_tools(parameters.get("tools") or fields.get("chat.tools")),
        settings=read_settings({"model": model}) | read_settings(parameters),
        usage=read_counts(fields.get("chat.tokenUsage")),
    )
    yield read_plain(fields.get("spanInputs"), fields.get("spanOutputs"))


def _vercel(attributes: Attributes) -> Iterator[SpanRecord]:
    if not (fields := under(attributes, "ai.")):
        return
    text, calls = first(fields, "response.text", "response.object"), as_list(fields.get("response.toolCalls"))
    settings = under(fields, "settings.") | {"model": fields.get("model.id")}
    yield replace(
        read_exchange(fields.get("prompt.messages"), None),
        tools=to_tools(fields.get("prompt.tools")),
        settings=read_settings(settings | {"toolChoice": fields.get("prompt.toolChoice")}),
        response=one_reply([{"content": text, "tool_calls": calls}]) if text or calls else None,
        finish_reason=as_text(fields.get("response.finishReason")) or None,
        usage=read_counts(under(fields, "usage.")),
    )


def _adk(attributes: Attributes) -> Iterator[SpanRecord]:
    if fields := under(attributes, "gcp.vertex.agent.llm_"):
        yield read_exchange(fields.get("request"), fields.get("response"))
