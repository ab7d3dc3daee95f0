"""OpenLLMetry, and others that number their prompts and completions as it does."""

from typing import Any

from tracepin.traces.spans.dialects.flattened import cut_parts
from tracepin.traces.spans.messages import CALL_PARTS, CHAT_PARTS, RESULT_PARTS, TEXT_PARTS, to_chat, to_tools
from tracepin.traces.spans.span import Attributes, Span, as_text, first, indexed, objects, under
from tracepin.traces.spans.span_record import Kind, SpanRecord
from tracepin.traces.spans.values import is_cut, one_reply, read_counts, read_settings

KINDS: dict[str, Kind] = {"chat": "model", "completion": "model", "tool": "tool", "agent": "agent"}
PARTS = (*TEXT_PARTS, *CALL_PARTS, *RESULT_PARTS, *CHAT_PARTS, "image")


def kind_of(span: Span) -> Kind | None:
    named = first(span.attributes, "llm.request.type", "traceloop.span.kind")
    return KINDS.get(as_text(named).lower(), "context") if named else None


def views(span: Span) -> list[SpanRecord]:
    attributes = span.attributes
    given = indexed(attributes, "gen_ai.prompt") or indexed(attributes, "llm.prompts")
    made = indexed(attributes, "gen_ai.completion") or indexed(attributes, "llm.completions")
    offered = indexed(attributes, "llm.request.functions")
    if not (given or made or offered):
        return []
    schemas = (first(tool, "parameters", "input_schema") for tool in offered.values())
    answers = [fields for fields in made.values() if fields.get("role") != "thinking"]
    settings = under(attributes, "llm.") | under(attributes, "llm.request.") | under(attributes, "gen_ai.request.")
    cut = cut_parts(span, messages=given, response=made, tools=offered)
    seen = SpanRecord(
        source="openllmetry",
        messages=to_chat([_message(fields) for fields in given.values()]) or None,
        tools=to_tools(list(offered.values())),
        settings=read_settings(settings),
        response=one_reply([_message(fields) for fields in answers]),
        finish_reason=as_text(answers[0].get("finish_reason")) or None if answers else None,
        usage=read_counts(under(attributes, "llm.usage.")),
        terse=True,
        cut=[*cut, "tools"] if any(map(is_cut, schemas)) else cut,
    )
    return [seen]


def _message(fields: Attributes) -> dict[str, Any]:
    content = fields.get("content")
    parts = objects(content)  # content in parts is written as JSON
    calls = [call | under(call, "function.") for call in indexed(fields, "tool_calls").values()]
    return {
        "role": fields.get("role", "user"),
        "content": parts if parts and all(part.get("type") in PARTS for part in parts) else content,
        "tool_calls": calls,
        "function_call": under(fields, "function_call."),
        "tool_call_id": fields.get("tool_call_id"),
    } | ({"content": None} if calls and content in ("null", "None") else {})
