"""Read one span as a span record."""

from msgspec.structs import replace

from tracepin import codec
from tracepin.model.chat import ShapeError, read_message, read_messages, text_of
from tracepin.traces.spans.dialects import DIALECTS, genai
from tracepin.traces.spans.messages import result_text, to_tools
from tracepin.traces.spans.metadata import metadata_of
from tracepin.traces.spans.span import Span, as_list, as_text, first
from tracepin.traces.spans.span_record import Kind, SpanRecord, combined
from tracepin.traces.spans.values import is_cut, read_exchange, with_instructions

MAX_ERROR_LENGTH = 500


def read_span(span: Span) -> SpanRecord | None:
    """Give a span's record, or None if it tells nothing of a conversation. Raise ValueError if it is malformed."""
    if (seen := _read_log(span) if span.form == "log" else _read_span(span)) is None:
        return None
    if not (span.trace_id and span.span_id):
        raise ShapeError("a span or a message's log record has no trace id or no span id")
    if seen.messages:
        read_messages(seen.messages)  # only to refuse now what assembly could not read later
    seen.response = seen.response and read_message(seen.response)
    seen.trace_id, seen.span_id, seen.parent_id = span.trace_id, span.span_id, span.parent_id
    seen.key = {"span": span.span_id, "log": span.name, "patch": f"{span.span_id}+{span.end_ns}"}[span.form]
    seen.start_ns, seen.end_ns, seen.source = span.start_ns, span.end_ns, span.export or seen.source
    return seen


def _read_log(log: Span) -> SpanRecord | None:
    [event] = log.events
    if event.name != genai.DETAILS:
        return genai.read_event(event)
    # It is a whole call, and so a second view of the span that it names, if that is a call too.
    log.attributes = event.attributes
    log.trace_id, log.parent_id, log.span_id = log.trace_id or log.name, log.span_id, log.name
    return replace(_read_call(log), metadata=metadata_of(log, is_call=True))


def _read_span(span: Span) -> SpanRecord | None:
    kind = _kind_of(span)
    seen = {"model": _read_call, "tool": _read_tool, "agent": _read_agent}.get(kind, _read_context)(span)
    if span.form == "patch":  # it does not say what kind of span it ends
        return replace(seen, kind="patch") if seen.response or seen.error else None
    seen.metadata = metadata_of(span, is_call=kind == "model")
    return seen if seen != SpanRecord("context") else None


def _kind_of(span: Span) -> Kind:
    kinds = [kind for dialect in DIALECTS if (kind := dialect.kind_of(span))]
    kind = next((kind for kind in kinds if kind != "context"), kinds[0] if kinds else None)
    if kind is None:
        kind = "model" if genai.looks_like_call(span) else "context"
    model = as_text(first(span.attributes, "gen_ai.request.model", "langfuse.observation.model.name"))
    return "context" if "embed" in model else kind


def _read_context(_: Span) -> SpanRecord:
    return SpanRecord("context")


def _read_call(span: Span) -> SpanRecord:
    seen = combined([view for dialect in DIALECTS for view in dialect.views(span)] or [SpanRecord()])
    if error := _error_of(span):
        seen.response, seen.error = None, error
    elif seen.response and not (text_of(seen.response) or seen.response.get("tool_calls") or seen.finish_reason):
        seen.response = None  # a stream that nobody read to its end
    if span.end_ns > span.start_ns > 0:
        seen.latency_ms = (span.end_ns - span.start_ns) / 1e6
    seen.observers = [codec.fingerprint(span.scope or span.name)[:8]]
    return seen


def _error_of(span: Span) -> str | None:
    kind = span.attributes.get("error.type")
    if span.error is None and not kind and span.attributes.get("langfuse.observation.level") != "ERROR":
        return None
    raised = (event.attributes.get("exception.message") for event in span.events if event.name == "exception")
    return as_text(next(raised, None) or span.error or kind or "the call failed")[:MAX_ERROR_LENGTH]


def _read_tool(span: Span) -> SpanRecord:
    attributes, seen = span.attributes, SpanRecord("tool")
    name = as_text(first(attributes, "gen_ai.tool.name", "tool.name"))
    if name and (schema := first(attributes, "gen_ai.tool.json_schema", "tool.parameters")) and not is_cut(schema):
        description = first(attributes, "gen_ai.tool.description", "tool.description")
        seen.tools = to_tools([{"name": name, "description": description, "parameters": schema}])
    call_id = as_text(first(attributes, "gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id"))
    result = first(attributes, "gen_ai.tool.call.result", "output.value", "ai.toolCall.result")
    if call_id and result is not None and not is_cut(result):
        seen.messages = [{"role": "tool", "tool_call_id": call_id, "content": result_text(result)}]
    return seen


def _read_agent(span: Span) -> SpanRecord:
    attributes = span.attributes
    names = [{"name": name} for name in as_list(attributes.get("gen_ai.agent.tools")) if isinstance(name, str)]
    seen = SpanRecord("agent", tools=genai.offered_tools(attributes) or to_tools(names), error=_error_of(span))
    # When a call fails, its history may be on the agent's span alone.
    history = read_exchange(attributes.get("pydantic_ai.all_messages"), None).messages if seen.error else None
    seen.messages = with_instructions(history or [], genai.system_prompt(attributes)) or None
    return seen
