"""Read one span as a span record, with the metadata that is worth stratifying and filtering by."""

import re
from typing import Any

from msgspec.structs import replace

from tracepin import codec
from tracepin.model.chat import RESPONSES_EXTRAS, ShapeError, instructions_of, read_message, read_messages, text_of
from tracepin.model.gaps import GapKind
from tracepin.traces.spans import dialects, genai
from tracepin.traces.spans.limits import is_cut, length_limit
from tracepin.traces.spans.messages import instructions, result_text, to_tools
from tracepin.traces.spans.schemas import lacks_schema, output_settings
from tracepin.traces.spans.span import Span, as_list, as_object, as_text, first, parsed, under
from tracepin.traces.spans.span_record import Kind, SpanRecord, combined
from tracepin.traces.spans.unread import unread_names
from tracepin.traces.spans.values import SYSTEM_KEYS, read_exchange, with_instructions, with_own_instructions

MAX_ERROR_LENGTH = 500
NAMED = {
    "session_id": ("session.id", "gen_ai.conversation.id", "langfuse.session.id", "session_id", "thread_id"),
    "user_id": ("user.id", "enduser.id", "langfuse.user.id", "user_id"),
    "release": ("langfuse.release", "service.version"),
    "environment": ("langfuse.environment", "deployment.environment.name", "deployment.environment"),
    "prompt_version": ("langfuse.observation.prompt.version", "llm.prompt_template.version"),
    "service": ("service.name",),
}
HOLDERS = (
    "langfuse.observation.metadata",
    "langfuse.trace.metadata",
    "langsmith.metadata",
    "traceloop.association.properties",
    "ai.telemetry.metadata",
    "metadata",
)
MACHINERY = re.compile(
    r"(?:ls|lc|langgraph|langsmith|checkpoint)_|mlflow\.|(?:attributes|resourceAttributes|scope|tools|tags"
    r"|finish_reason|usage_metadata|thread_id)$",
    re.IGNORECASE,
)
# Whatever else a root span carries is the application's own.
CONVENTIONS = re.compile(
    r"(?:gen_ai|llm|ai|openinference|input|output|tool|tag|agent|graph|session|user|enduser|metadata|embedding"
    r"|retrieval|langfuse|langsmith|traceloop|mlflow|logfire|pydantic_ai|gcp|openai|anthropic|operation|resource"
    r"|https?|url|net|network|server|client|user_agent|db|rpc|messaging|code|thread|otel|span|error|exception"
    r"|internal|asgi|next|peer|sampler)(?:\.|$)|(?:final_result|system_prompt|model_name|events)$"
)
MAX_VALUE_LENGTH = 200
# OpenInference, OpenLLMetry and OpenTelemetry's GenAI conventions name a template's variables in these.
VARIABLES = ("llm.prompt_template.variables", "traceloop.prompt.template_variables", "gen_ai.prompt.variable")


def read_span(span: Span) -> SpanRecord | None:
    """Give a span's record, or None if it tells nothing of a conversation. Raise ValueError if it is malformed."""
    if (record := _read_log(span) if span.form == "log" else _read_span(span)) is None:
        return None
    if not (span.trace_id and span.span_id):
        raise ShapeError("a span or a message's log record has no trace id or no span id")
    if record.messages:
        read_messages(record.messages)  # only to refuse now what assembly could not read later
    record.response = record.response and read_message(record.response)
    record.trace_id, record.span_id, record.parent_id = span.trace_id, span.span_id, span.parent_id
    record.key = {"span": span.span_id, "log": span.name, "patch": f"{span.span_id}+{span.end_ns}"}[span.form]
    record.start_ns, record.end_ns, record.source = span.start_ns, span.end_ns, span.export or record.source
    return record


def _read_log(log: Span) -> SpanRecord | None:
    [event] = log.events
    if event.name != genai.DETAILS:
        return genai.read_event(event)
    # It is a whole call, and so a second view of the span that it names, if that is a call too.
    log.attributes = event.attributes
    log.trace_id, log.parent_id, log.span_id = log.trace_id or log.name, log.span_id, log.name
    return replace(_read_call(log), metadata=_metadata_of(log, is_call=True), variables=_variables_of(log))


def _read_span(span: Span) -> SpanRecord | None:
    kind = _kind_of(span)
    readers = {"model": _read_call, "tool": _read_tool, "agent": _read_agent}
    record = readers[kind](span) if kind in readers else SpanRecord("context")
    if span.form == "patch":  # it does not say what kind of span it ends
        return replace(record, kind="patch") if record.response or record.error else None
    record.metadata = _metadata_of(span, is_call=kind == "model")
    record.variables = _variables_of(span)
    return record if record != SpanRecord("context") else None


def _kind_of(span: Span) -> Kind:
    kinds = dialects.kinds_of(span)
    if not kinds and genai.looks_like_call(span):
        kinds = ["model"]
    model = as_text(first(span.attributes, "gen_ai.request.model", "langfuse.observation.model.name"))
    return "context" if "embed" in model else next((kind for kind in kinds if kind != "context"), "context")


def _read_call(span: Span) -> SpanRecord:
    record = combined(dialects.views_of(span) or [SpanRecord()])
    record.settings = output_settings(span.attributes) | record.settings
    has_history = bool(record.messages)
    _add_system_prompt(span, record)
    record.has_only_instructions = bool(record.messages) and not has_history
    if has_history:
        _add_previous_response(span, record)
        record.gaps = [*record.gaps, *map(GapKind.UNREAD_CONTENT.gap, unread_names(span, record))]
        record.gaps += [GapKind.NO_SCHEMA.gap()] if lacks_schema(span, record) else []
    _mark_cut_texts(span, record)
    response = record.response
    if error := _error_of(span):
        record.response, record.error = None, error
    elif response and not (text_of(response) or response.get("tool_calls") or record.finish_reason):
        record.response = None  # a stream that nobody read to its end
    if span.end_ns > span.start_ns > 0:
        record.latency_ms = (span.end_ns - span.start_ns) / 1e6
    record.observers = [codec.fingerprint(span.scope or span.name)[:8]]
    return record


def _add_system_prompt(span: Span, record: SpanRecord) -> None:
    """Add a system prompt that the span keeps apart, whichever convention gave the other messages."""
    messages = record.messages or []
    prompt = first(genai.attributes_of(span), *genai.SYSTEM_PROMPTS)
    if not (prompt or instructions_of(messages)):
        prompt = first(as_object(span.attributes.get("llm.invocation_parameters")), *SYSTEM_KEYS)
    is_partial = is_cut(prompt) or (isinstance(prompt, str) and len(prompt) == length_limit(span))
    if is_partial and instructions_of(messages):
        return
    if is_partial and "messages" not in record.cut:
        record.cut.append("messages")
    record.messages = with_own_instructions(messages, instructions(prompt)) or None


def _add_previous_response(span: Span, record: SpanRecord) -> None:
    """Microsoft's Agent Framework gives the response that a call goes on from as the id of its conversation."""
    named = as_text(span.attributes.get("gen_ai.conversation.id"))
    has_history = any(message["role"] == "assistant" for message in record.messages or ())
    if named.startswith("resp_") and named != record.response_id and not has_history:
        extras = {"previous_response_id": named} | record.settings.get(RESPONSES_EXTRAS, {})
        record.settings = record.settings | {RESPONSES_EXTRAS: extras}


def _mark_cut_texts(span: Span, record: SpanRecord) -> None:
    if limit := length_limit(span):
        parts = {"messages": record.messages or [], "response": [record.response or {}]}
        for part, messages in parts.items():
            if part not in record.cut and any(len(text_of(message)) == limit for message in messages):
                record.cut.append(part)


def _error_of(span: Span) -> str | None:
    kind = span.attributes.get("error.type")
    if span.error is None and not kind and span.attributes.get("langfuse.observation.level") != "ERROR":
        return None
    raised = (event.attributes.get("exception.message") for event in span.events if event.name == "exception")
    return as_text(next(raised, None) or span.error or kind or "the call failed")[:MAX_ERROR_LENGTH]


def _read_tool(span: Span) -> SpanRecord:
    attributes, record = span.attributes, SpanRecord("tool")
    name = as_text(first(attributes, "gen_ai.tool.name", "tool.name"))
    if name and (schema := first(attributes, "gen_ai.tool.json_schema", "tool.parameters")) and not is_cut(schema):
        description = first(attributes, "gen_ai.tool.description", "tool.description")
        record.tools = to_tools([{"name": name, "description": description, "parameters": schema}])
    call_id = as_text(first(attributes, "gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id"))
    result = first(attributes, "gen_ai.tool.call.result", "output.value", "ai.toolCall.result")
    if call_id and result is not None and not is_cut(result):
        record.messages = [{"role": "tool", "tool_call_id": call_id, "content": result_text(result)}]
    return record


def _read_agent(span: Span) -> SpanRecord:
    attributes = span.attributes
    names = [{"name": name} for name in as_list(attributes.get("gen_ai.agent.tools")) if isinstance(name, str)]
    record = SpanRecord("agent", tools=genai.offered_tools(attributes) or to_tools(names), error=_error_of(span))
    record.settings = output_settings(attributes)
    # When a call fails, its history may be on the agent's span alone.
    history = read_exchange(attributes.get("pydantic_ai.all_messages"), None).messages if record.error else None
    record.messages = with_instructions(history or [], genai.system_prompt(attributes)) or None
    return record


def _metadata_of(span: Span, is_call: bool) -> dict[str, Any]:
    attributes, custom = span.attributes, {}
    if not span.parent_id and not span.export:
        custom = {key: value for key, value in attributes.items() if _is_label(value) and not CONVENTIONS.match(key)}
    for holder in HOLDERS:
        custom |= as_object(attributes.get(holder))
        custom |= {key: parsed(value) for key, value in under(attributes, f"{holder}.").items()}
    # The resource is the same for every span of a process, so it is no reason to keep one.
    known = (span.resource if is_call else {}) | custom | {key: value for key, value in attributes.items() if value}
    tags = as_list(first(attributes, "tag.tags", "langfuse.trace.tags"))
    found = {key: value for key, value in custom.items() if not MACHINERY.match(key)}
    found |= {name: as_text(first(known, *keys)) for name, keys in NAMED.items()}
    found["tags"] = [tag for tag in map(as_text, tags) if not tag.startswith(("seq:step:", "graph:step:"))]
    if found["service"].startswith("unknown_service"):
        del found["service"]
    return {key: value for key, value in found.items() if value not in (None, "", [], {})}


def _variables_of(span: Span) -> dict[str, Any]:
    """Read a template's variables, from one JSON object or from an attribute for each."""
    found: dict[str, Any] = {}
    for holder in VARIABLES:
        found |= as_object(span.attributes.get(holder))
        for name, value in under(span.attributes, f"{holder}.").items():
            found[name] = inner if isinstance(inner := parsed(value), dict | list) else value
    return found


def _is_label(value: Any) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and len(value) <= MAX_VALUE_LENGTH)
