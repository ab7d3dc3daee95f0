"""Read the attribute conventions of OpenInference, OpenLLMetry, Langfuse, MLflow, Vercel's SDK, ADK and Prompt flow.

One span may use several, and OpenTelemetry's own in `genai.py`, so all are asked, in order of trust.
"""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tracepin.model.chat import INSTRUCTION_ROLES, Usage, read_number
from tracepin.traces.spans import genai
from tracepin.traces.spans.limits import cut_parts, is_cut
from tracepin.traces.spans.messages import CALL_PARTS, CHAT_PARTS, RESULT_PARTS, TEXT_PARTS, to_chat, to_tools
from tracepin.traces.spans.plain_text import read_plain
from tracepin.traces.spans.span import Attributes, Span, as_list, as_object, as_text, first, indexed, objects, under
from tracepin.traces.spans.span_record import Kind, SpanRecord
from tracepin.traces.spans.values import (
    one_reply,
    read_counts,
    read_exchange,
    read_settings,
    with_instructions,
)

OPENINFERENCE_KINDS: dict[str, Kind] = {"llm": "model", "tool": "tool", "agent": "agent"}
OPENLLMETRY_KINDS: dict[str, Kind] = {"chat": "model", "completion": "model", "tool": "tool", "agent": "agent"}
KNOWN_PARTS = (*TEXT_PARTS, *CALL_PARTS, *RESULT_PARTS, *CHAT_PARTS, "image")
VENDOR_KINDS: dict[str, Kind] = {
    "generation": "model",
    "llm": "model",
    "chat_model": "model",
    "tool": "tool",
    "ai.toolcall": "tool",
    "agent": "agent",
    "ai.generateobject": "agent",  # These two hold the schema of the call inside them.
    "ai.streamobject": "agent",
}
VENDOR_KIND_KEYS = ("langfuse.observation.type", "mlflow.spanType", "langsmith.span.kind", "ai.operationId")


def kinds_of(span: Span) -> list[Kind]:
    """List the kind that each convention on a span gives it."""
    attributes = span.attributes
    vendors_name = as_text(first(attributes, *VENDOR_KIND_KEYS)).strip('"')
    is_vercel_call = vendors_name.lower().endswith((".dogenerate", ".dostream"))
    kinds: tuple[Kind | None, ...] = (
        _kind(attributes.get("openinference.span.kind"), OPENINFERENCE_KINDS),
        genai.kind_of(span),
        _kind(first(attributes, "llm.request.type", "traceloop.span.kind"), OPENLLMETRY_KINDS),
        _kind(attributes.get("span_type"), VENDOR_KINDS) if attributes.get("framework") == "promptflow" else None,
        "model" if is_vercel_call else _kind(vendors_name, VENDOR_KINDS),
    )
    return [kind for kind in kinds if kind]


def _kind(name: Any, kinds: dict[str, Kind]) -> Kind | None:
    return kinds.get(as_text(name).lower(), "context") if name else None


def views_of(span: Span) -> list[SpanRecord]:
    """List the views that the conventions on a span give of its model call."""
    views = [*_openinference(span), *genai.views(span), *_openllmetry(span)]
    vendors = {"vercel": _vercel, "adk": _adk, "langfuse": _langfuse, "mlflow": _mlflow, "promptflow": _promptflow}
    return views + [replace(view, source=name) for name, read in vendors.items() for view in read(span.attributes)]


def _openinference(span: Span) -> list[SpanRecord]:
    """Read OpenInference's raw input and output values, and the same again from its numbered attributes."""
    attributes = span.attributes
    if not (attributes.get("openinference.span.kind") or under(attributes, "llm.input_messages.")):
        return []
    given, made = attributes.get("input.value"), attributes.get("output.value")
    raw, flat = read_exchange(given, made), _openinference_numbered(span)
    if raw.messages and flat.messages and raw.tools is None:  # bare messages, which may lack the system prompt
        system = [message for message in flat.messages[:1] if message["role"] in INSTRUCTION_ROLES]
        raw.messages = with_instructions(raw.messages, system)
    if raw.settings and "model" not in raw.settings:  # A framework's arguments add to its client's own parameters.
        raw.settings = flat.settings = flat.settings | raw.settings
    found = [raw, flat]
    if span.form == "span":
        prompts = as_list(attributes.get("llm.prompts"))  # of a text completion; several are a batch
        prompt = prompts[0] if len(prompts) == 1 else attributes.get("llm.prompts.0.prompt.text")
        plain = read_plain(prompt or given, attributes.get("llm.choices.0.completion.text") or made)
        plain.cut = list(flat.cut)
        found.append(plain)
    for view in found:
        view.source = "openinference"
    return found


def _openinference_numbered(span: Span) -> SpanRecord:
    attributes = span.attributes
    given, made = indexed(attributes, "llm.input_messages"), indexed(attributes, "llm.output_messages")
    offered, parameters = indexed(attributes, "llm.tools"), as_object(attributes.get("llm.invocation_parameters"))
    schemas = [tool.get("tool.json_schema") for tool in offered.values()]
    tools = to_tools(first(parameters, "tools", "functions"))
    cut = cut_parts(span, messages=given, response=made, **({} if tools else {"tools": offered}))
    model = first(attributes, "llm.request.model_name")
    return SpanRecord(
        messages=to_chat([_openinference_message(fields) for fields in given.values()]) or None,
        tools=tools or to_tools(schemas),
        settings=read_settings({"model": model}) | read_settings(parameters),
        response=one_reply([_openinference_message(fields) for fields in made.values()]),
        served_model=as_text(first(attributes, "llm.response.model_name", "llm.model_name")) or None,
        finish_reason=as_text(attributes.get("llm.finish_reason")) or None,
        usage=read_counts(under(attributes, "llm.token_count.")),
        cut=[*cut, "tools"] if any(map(is_cut, schemas)) else cut,
    )


def _openinference_message(entry: Attributes) -> dict[str, Any]:
    fields = under(entry, "message.")
    parts = [under(part, "message_content.") for part in indexed(fields, "contents").values()]
    parts = [
        part | {"url": part.get("image.image.url")} for part in parts if part.get("type") not in (None, "tool_use")
    ]
    calls = [
        {"id": call.get("tool_call.id"), "function": under(call, "tool_call.function.")}
        for call in indexed(fields, "tool_calls").values()
    ]
    function = under(fields, "function_call_")
    return {
        "role": "tool" if "tool_call_id" in fields else fields.get("role", "user"),
        "content": parts or fields.get("content"),
        "tool_calls": calls,
        "function_call": function and {"name": function.get("name"), "arguments": function.get("arguments_json")},
        "tool_call_id": fields.get("tool_call_id"),
    }


def _openllmetry(span: Span) -> list[SpanRecord]:
    """Read OpenLLMetry, and others that number their prompts and completions as it does."""
    attributes = span.attributes
    given = indexed(attributes, "gen_ai.prompt") or indexed(attributes, "llm.prompts")
    made = indexed(attributes, "gen_ai.completion") or indexed(attributes, "llm.completions")
    offered = indexed(attributes, "llm.request.functions")
    if not (given or made or offered) or "prompt.text" in given.get(0, ()):  # That name is OpenInference's.
        return []
    schemas = (first(tool, "parameters", "input_schema") for tool in offered.values())
    answers = [fields for fields in made.values() if fields.get("role") != "thinking"]
    settings = under(attributes, "llm.") | under(attributes, "llm.request.") | under(attributes, "gen_ai.request.")
    finish_reason = as_text(answers[0].get("finish_reason")) if answers else None
    cut = cut_parts(span, messages=given, response=made, tools=offered)
    record = SpanRecord(
        source="openllmetry",
        messages=to_chat([_openllmetry_message(fields) for fields in given.values()]) or None,
        tools=to_tools(list(offered.values())),
        settings=read_settings(settings),
        response=one_reply([_openllmetry_message(fields) for fields in answers]),
        finish_reason=finish_reason or None,
        usage=read_counts(under(attributes, "llm.usage.")),
        terse=True,
        cut=[*cut, "tools"] if any(map(is_cut, schemas)) else cut,
    )
    if list(given) == [0] and "role" not in given[0]:  # a bare prompt, which may be a transcript
        prompt = read_plain(first(given[0], "content", "user"), None)
        if prompt.flattened:
            record.messages, record.flattened, record.gaps = prompt.messages, True, prompt.gaps
    return [record]


def _openllmetry_message(fields: Attributes) -> dict[str, Any]:
    content = fields.get("content", fields.get("user"))
    parts = objects(content)  # content in parts is written as JSON
    calls = [call | under(call, "function.") for call in indexed(fields, "tool_calls").values()]
    if parts and all(part.get("type") in KNOWN_PARTS for part in parts):
        content = parts
    elif calls and content in ("null", "None"):
        content = None
    return {
        "role": fields.get("role", "user"),
        "content": content,
        "tool_calls": calls,
        "function_call": under(fields, "function_call."),
        "finish_reason": fields.get("finish_reason"),
        "tool_call_id": fields.get("tool_call_id"),
    }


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


def _promptflow(attributes: Attributes) -> Iterator[SpanRecord]:
    if attributes.get("framework") == "promptflow":
        yield read_exchange(attributes.get("inputs"), attributes.get("output"))


def _adk(attributes: Attributes) -> Iterator[SpanRecord]:
    if fields := under(attributes, "gcp.vertex.agent.llm_"):
        yield read_exchange(fields.get("request"), fields.get("response"))
