"""OpenTelemetry's GenAI conventions: attributes from version 1.37, and the events that came before."""

from typing import Any

from tracepin.model.chat import UNREAD, Message
from tracepin.traces.spans.limits import is_cut
from tracepin.traces.spans.messages import CALL_PARTS, RESULT_PARTS, instructions, to_chat, to_tools
from tracepin.traces.spans.plain_text import read_plain
from tracepin.traces.spans.schemas import output_settings
from tracepin.traces.spans.span import Attributes, Event, Span, as_list, as_object, as_text, first, objects, under
from tracepin.traces.spans.span_record import Kind, SpanRecord
from tracepin.traces.spans.values import (
    one_reply,
    read_counts,
    read_exchange,
    read_settings,
)

KINDS: dict[str, Kind] = {
    "chat": "model",
    "text_completion": "model",
    "generate_content": "model",
    "execute_tool": "tool",
    "invoke_agent": "agent",
}
DETAILS = "gen_ai.client.inference.operation.details"
CHOICE = "gen_ai.choice"
ROLES = {f"gen_ai.{role}.message": role for role in ("system", "developer", "user", "assistant", "tool")}
OLDEST_EVENTS = ("gen_ai.content.prompt", "gen_ai.content.completion")
CONTENT = {
    "gen_ai.input.messages": "messages",
    "gen_ai.output.messages": "response",
    "gen_ai.tool.definitions": "tools",
}
SYSTEM_PROMPTS = (
    *("gen_ai.system_instructions", "gen_ai.system_prompt", "gen_ai.request.instructions"),
    *("gen_ai.request.system_prompt", "llm.system_prompt", "system_prompt"),
)
SOURCE = "genai"
SCHEMA_NOTE = "JSON output was asked for and its schema, if any, was not recorded, so replays ask for any JSON object"


def kind_of(span: Span) -> Kind | None:
    named = span.attributes.get("gen_ai.operation.name")
    return KINDS.get(as_text(named), "context") if named else None


def looks_like_call(span: Span) -> bool:
    """Guess whether a span is a model call, for producers that name no operation."""
    keys = ("gen_ai.request.model", "gen_ai.input.messages", "gen_ai.prompt.0.content")
    return bool(first(span.attributes, *keys)) and "gen_ai.tool.name" not in span.attributes


def attributes_of(span: Span) -> Attributes:
    """Give a span's attributes, with those that the conventions let it put on an event."""
    attributes = dict(span.attributes)
    for event in span.events:
        if event.name in (DETAILS, *OLDEST_EVENTS):
            attributes |= event.attributes
    return attributes


def views(span: Span) -> list[SpanRecord]:
    attributes = attributes_of(span)
    if not under(attributes, "gen_ai."):
        return []
    found = [_from_attributes(attributes), _from_events(span)]
    if given := attributes.get("gen_ai.prompt"):
        made = attributes.get("gen_ai.completion")
        found += [read_exchange(given, made), read_plain(given, made)]
    for view in found:
        view.source = SOURCE
    return found


def system_prompt(attributes: Attributes) -> list[Message]:
    return instructions(first(attributes, *SYSTEM_PROMPTS))


def offered_tools(attributes: Attributes) -> list[dict[str, Any]] | None:
    pydantic = as_object(attributes.get("model_request_parameters"))
    return to_tools(
        first(attributes, "gen_ai.tool.definitions", "gen_ai.request.tools", "ai.prompt.tools")
        or [*as_list(pydantic.get("function_tools")), *as_list(pydantic.get("output_tools"))]
    )


def _from_attributes(attributes: Attributes) -> SpanRecord:
    made = objects(attributes.get("gen_ai.output.messages"))
    reasons = attributes.get("gen_ai.response.finish_reasons")
    reasons = [*(as_list(reasons) or [reasons]), *(message.get("finish_reason") for message in made)]
    asked = under(attributes, "gen_ai.openai.request.") | under(attributes, "gen_ai.request.")
    record = SpanRecord(
        messages=to_chat(as_list(attributes.get("gen_ai.input.messages"))) or None,
        tools=offered_tools(attributes),
        settings=read_settings(asked) | output_settings(attributes),
        response=one_reply(made),
        served_model=as_text(attributes.get("gen_ai.response.model")) or None,
        finish_reason=next((as_text(reason) for reason in reasons if reason), None),
        usage=read_counts(under(attributes, "gen_ai.usage.")),
        response_id=as_text(attributes.get("gen_ai.response.id")) or None,
        cut=[part for key, part in CONTENT.items() if is_cut(attributes.get(key))],
    )
    _add_output_type(record, as_text(attributes.get("gen_ai.output.type") or asked.get("response_format")))
    return record


def _add_output_type(record: SpanRecord, output_type: str) -> None:
    """Ask for the kind of output that the call asked for, where the span gives only its name."""
    if "response_format" in record.settings:
        return
    if output_type in ("json", "json_object", "json_schema"):
        record.settings["response_format"] = {"type": "json_object"}
        if output_type != "json_object":
            record.notes.append(SCHEMA_NOTE)
    elif output_type in ("image", "speech"):
        record.settings[UNREAD] = record.settings.get(UNREAD, {}) | {"modalities": True}


def _from_events(span: Span) -> SpanRecord:
    # Logfire keeps the events in an attribute.
    kept = [Event(as_text(fields.get("event.name")), fields) for fields in objects(span.attributes.get("events"))]
    said = [view for event in (*span.events, *kept) if (view := read_event(event))]
    record = joined(said)
    if span.dropped_events and said:
        record.cut.append("messages")
    return record


def read_event(event: Event) -> SpanRecord | None:
    """Read an event as one message of the history, or the first choice. One without its content is marked as cut."""
    fields = event.attributes | as_object(event.attributes.get("gen_ai.event.content"))
    if event.name == CHOICE and fields.get("index") in (None, 0, "0"):
        message = as_object(fields.get("message"))
        if not message.keys() & {"role", "content", "tool_calls"}:
            message = {"content": fields.get("message") or None}
        reason = as_text(fields.get("finish_reason")) or None
        response = one_reply([_with_blocks(message)]) if _has_content(message) else None
        return SpanRecord("message", response=response, finish_reason=reason, cut=[] if response else ["response"])
    if role := ROLES.get(event.name):
        messages = to_chat([_with_blocks(fields) | {"role": fields.get("role") or role}])
        return SpanRecord("message", messages=messages, cut=[] if _has_content(fields) else ["messages"])
    return None


def _has_content(message: dict[str, Any]) -> bool:
    calls = objects(message.get("tool_calls"))
    return message.get("content") is not None or any("arguments" in as_object(call.get("function")) for call in calls)


def _with_blocks(message: dict[str, Any]) -> dict[str, Any]:
    """Parse a message's content blocks, which come as JSON text because a span event cannot hold structure."""
    blocks = objects(message.get("content"))
    is_blocks = blocks and all(len(block) == 1 for block in blocks)
    known = is_blocks and any(block.keys() & {"text", *CALL_PARTS, *RESULT_PARTS} for block in blocks)
    return message | {"content": blocks} if known else message


def joined(said: list[SpanRecord]) -> SpanRecord:
    """Join the span records of several events into the one call that they make up."""
    choice = next((each for each in said if each.messages is None), SpanRecord())
    return SpanRecord(
        source=SOURCE,
        messages=[message for each in said for message in each.messages or ()] or None,
        response=choice.response,
        finish_reason=choice.finish_reason,
        terse=True,
        cut=["messages"] if any("messages" in each.cut for each in said) else [],
    )
