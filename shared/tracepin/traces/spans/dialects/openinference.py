"""OpenInference: raw input and output values, and the same again in numbered attributes."""

from typing import Any

from tracepin.model.chat import INSTRUCTION_ROLES
from tracepin.traces.spans.dialects.flattened import cut_parts
from tracepin.traces.spans.messages import to_chat, to_tools
from tracepin.traces.spans.span import Attributes, Span, as_object, as_text, first, indexed, under
from tracepin.traces.spans.span_record import Kind, SpanRecord
from tracepin.traces.spans.values import (
    is_cut,
    one_reply,
    read_counts,
    read_exchange,
    read_plain,
    read_settings,
    with_instructions,
)

KINDS: dict[str, Kind] = {"llm": "model", "tool": "tool", "agent": "agent"}
SOURCE = "openinference"


def kind_of(span: Span) -> Kind | None:
    named = span.attributes.get("openinference.span.kind")
    return KINDS.get(as_text(named).lower(), "context") if named else None


def views(span: Span) -> list[SpanRecord]:
    attributes = span.attributes
    if not (kind_of(span) or under(attributes, "llm.input_messages.")):
        return []
    given, made = attributes.get("input.value"), attributes.get("output.value")
    raw, flat = read_exchange(given, made), _flattened(span)
    if raw.messages and flat.messages and raw.tools is None:  # bare messages, which may lack the system prompt
        system = [message for message in flat.messages[:1] if message["role"] in INSTRUCTION_ROLES]
        raw.messages = with_instructions(raw.messages, system)
    found = [raw, flat]
    if span.form == "span":
        found.append(plain := read_plain(given, made))
        plain.cut = list(flat.cut)
    for view in found:
        view.source = SOURCE
    return found


def _flattened(span: Span) -> SpanRecord:
    attributes = span.attributes
    given, made = indexed(attributes, "llm.input_messages"), indexed(attributes, "llm.output_messages")
    offered, parameters = indexed(attributes, "llm.tools"), as_object(attributes.get("llm.invocation_parameters"))
    schemas = [tool.get("tool.json_schema") for tool in offered.values()]
    tools = to_tools(first(parameters, "tools", "functions"))
    cut = cut_parts(span, messages=given, response=made, **({} if tools else {"tools": offered}))
    model = first(attributes, "llm.request.model_name")
    return SpanRecord(
        messages=to_chat([_message(fields) for fields in given.values()]) or None,
        tools=tools or to_tools(schemas),
        settings=read_settings({"model": model}) | read_settings(parameters),
        response=one_reply([_message(fields) for fields in made.values()]),
        served_model=as_text(first(attributes, "llm.response.model_name", "llm.model_name")) or None,
        finish_reason=as_text(attributes.get("llm.finish_reason")) or None,
        usage=read_counts(under(attributes, "llm.token_count.")),
        cut=[*cut, "tools"] if any(map(is_cut, schemas)) else cut,
    )


def _message(entry: Attributes) -> dict[str, Any]:
    fields = under(entry, "message.")
    parts = [under(part, "message_content.") for part in indexed(fields, "contents").values()]
    parts = [
        part | {"url": part.get("image.image.url")} for part in parts if part.get("type") not in (None, "tool_use")
    ]
    calls = [
        {"id": call.get("tool_call.id"), "function": under(call, "tool_call.function.")}
        for call in indexed(fields, "tool_calls").values()
    ]
    return {
        "role": "tool" if "tool_call_id" in fields else fields.get("role", "user"),
        "content": parts or fields.get("content"),
        "tool_calls": calls,
        "function_call": under(fields, "function_call_")
        and {"name": fields.get("function_call_name"), "arguments": fields.get("function_call_arguments_json")},
        "tool_call_id": fields.get("tool_call_id"),
    }
