"""Read a span's input and output, as a provider or a framework gives them."""

from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from tracepin.apis import exchange
from tracepin.apis.parameters import SERVER_PARAMETERS, other_parameters, server_parameters
from tracepin.apis.reading import is_unset
from tracepin.model.chat import (
    DECODING_PARAMETERS,
    INSTRUCTION_ROLES,
    NUMERIC_PARAMETERS,
    UNREAD,
    Message,
    ShapeError,
    Usage,
    asks_for_tools,
    read_number,
    read_usage,
    text_of,
)
from tracepin.traces.spans.limits import is_cut
from tracepin.traces.spans.messages import (
    CALL_PARTS,
    ID_KEYS,
    RESULT_PARTS,
    calls_in_text,
    instructions,
    to_chat,
    to_tools,
)
from tracepin.traces.spans.plain_text import read_prompt
from tracepin.traces.spans.span import as_list, as_object, as_text, first, objects, parsed
from tracepin.traces.spans.span_record import SpanRecord

SPELLINGS = {
    "model_name": "model",
    "max_output_tokens": "max_tokens",
    "maxOutputTokens": "max_tokens",
    "maxTokens": "max_tokens",
    "stop_sequences": "stop",
    "topP": "top_p",
    "toolChoice": "tool_choice",
}
SYSTEM_KEYS = (
    *("system", "system_instruction", "systemInstruction", "system_instructions"),
    *("system_prompt", "systemPrompt", "instructions", "preamble"),
)
FRAMEWORK_KEYS = {"parts", "kwargs", "data", "additional_kwargs", "toolCalls"}
FRAMEWORK_PARTS = [kind for kind in (*CALL_PARTS, *RESULT_PARTS) if kind not in ("tool_use", "tool_result")]
EMPTY: tuple[Any, ...] = (None, "", [], [""], {})
ECHOED = (
    *("instructions", "tools", "previous_response_id"),
    *("temperature", "top_p", "max_output_tokens", "text", "reasoning"),
)


def read_settings(given: Any) -> dict[str, Any]:
    fields = as_object(given)
    extra_body = as_object(fields.get("extra_body"))
    fields = {key: _without_otlp_type(value) for key, value in (extra_body | fields).items()}
    fields = {SPELLINGS[key]: value for key, value in fields.items() if key in SPELLINGS} | fields
    settings = {key: parsed(fields.get(key)) for key in DECODING_PARAMETERS}
    settings |= {key: read_number(fields[key]) for key in NUMERIC_PARAMETERS if key in fields}
    # Frameworks put their own options among the parameters, so only those in `extra_body` are sure to have been sent.
    settings |= other_parameters(extra_body, read=DECODING_PARAMETERS)
    settings |= server_parameters({key: _typed(value) for key, value in fields.items() if key in SERVER_PARAMETERS})
    match settings["tool_choice"]:
        case {"type": "auto" | "none" | "required" | "any" as mode}:
            settings["tool_choice"] = "required" if mode == "any" else mode
        case {"name": name} | {"toolName": name}:
            settings["tool_choice"] = {"type": "function", "function": {"name": name}}
    if not isinstance(settings["response_format"], dict):
        del settings["response_format"]
    settings = {"model": as_text(fields.get("model"))} | settings
    if (settings["top_k"] or 0) < 0:
        del settings["top_k"]
    return {key: value for key, value in settings.items() if value not in EMPTY and not is_unset(key, value)}


def _without_otlp_type(value: Any) -> Any:
    """Unwrap a value that Langfuse left as OTLP sent it, such as `{"intValue": 5}`."""
    match parsed(value):
        case {"arrayValue": dict(array)}:
            return [_without_otlp_type(each) for each in as_list(array.get("values"))]
        case {"stringValue": inner} | {"intValue": inner} | {"doubleValue": inner} | {"boolValue": inner}:
            return inner
    return value


def _typed(value: Any) -> Any:
    """Give a parameter its own type, where an attribute holds it as text."""
    if not isinstance(value, str):
        return value
    number = read_number(value)
    return {"true": True, "false": False}.get(value.lower(), parsed(value)) if number is None else number


def read_counts(given: Any) -> Usage | None:
    fields = as_object(given)
    counts = {
        "input_tokens": first(fields, "input_tokens", "prompt_tokens", "prompt", "promptTokens", "inputTokens"),
        "output_tokens": first(
            fields, "output_tokens", "completion_tokens", "completion", "completionTokens", "outputTokens"
        ),
    }
    details = as_object(first(fields, "prompt_tokens_details", "input_token_details")) | fields
    names = ("cached_tokens", "cache_read", "cache_read.input_tokens", "cache_read_input_tokens")
    cached = first(details, *names, "prompt_details.cache_read")
    return read_usage(counts | {"prompt_tokens_details": {"cached_tokens": cached}})


def read_exchange(given: Any, made: Any) -> SpanRecord:
    record = _read_output(made)
    if is_cut(given):
        return replace(record, cut=[*record.cut, "messages"])
    body, answer = parsed(given), as_object(made)
    if answer.get("object") == "response" and isinstance(body, list | str):
        # The Responses API repeats the request's other fields in its response.
        body = {key: answer[key] for key in ECHOED if answer.get(key) is not None} | {"input": body}
    if isinstance(body, list):
        body = {"input" if any(map(_is_item, objects(body))) else "messages": body}
    if isinstance(body, dict):
        with suppress(ShapeError):
            _read_input(body, record)
            record.has_sent_tools = bool(record.tools)
    return record


def _is_item(item: dict[str, Any]) -> bool:
    kinds = [item.get("type"), *(part.get("type") for part in objects(item.get("content")))]
    return any(kind in ("function_call", "function_call_output", "input_text", "output_text") for kind in kinds)


def _read_input(body: dict[str, Any], record: SpanRecord) -> None:
    body = as_object(body.get("kwargs")) | as_object(body.get("config")) | body | as_object(body.get("extra_body"))
    listed = as_list(first(body, "messages", "contents"))
    if len(listed) == 1 and isinstance(listed[0], list) and objects(listed[0]):
        listed = listed[0]  # LangChain takes a batch of conversations
    offered = [message["content"] for message in listed if _is_definition(message)]
    listed = [message for message in listed if not _is_definition(message)]
    system = instructions(first(body, *SYSTEM_KEYS))
    if "contents" not in body and all(map(_is_in_provider_shape, listed)):
        with suppress(ShapeError):
            request = exchange.read_request(body | {"messages": listed} if listed else body)
            if "model" not in body:  # It is not a whole body, so its other keys are a framework's.
                request.pop(UNREAD, None)
            messages = request.pop("messages")
            record.messages, record.settings = with_instructions(messages, system) if messages else None, request
            # A whole body with no tools had none. Bare messages do not tell.
            record.tools = request.pop("tools", None) or to_tools(offered) or ([] if "model" in body else None)
            return
    if not listed and isinstance(body.get("prompt"), str):
        prompt = read_prompt(body["prompt"])
        listed, record.flattened, record.gaps = prompt.messages or [], prompt.flattened, prompt.gaps
    if listed:
        # The parameters come first, as they hold even if the messages cannot be read.
        record.settings = read_settings(as_object(body.get("inferenceConfig")) | body)
        record.messages = with_instructions(to_chat(listed), system)
        record.tools = to_tools(body.get("tools") or as_object(body.get("toolConfig")).get("tools") or offered)


def _is_definition(message: Any) -> bool:
    """Say whether a message is really a tool's definition, as Langfuse's LangChain handler lists offered tools."""
    match message:
        case {"role": "tool", "content": {"function": dict()} | {"input_schema": dict()}}:
            return not first(message, *ID_KEYS)
    return False


def _is_in_provider_shape(message: Any) -> bool:
    if not isinstance(message, dict) or "role" not in message or FRAMEWORK_KEYS & message.keys():
        return False
    parts = message["content"] if isinstance(message.get("content"), list) else ()
    return not any(as_object(part).get("type", CALL_PARTS[0]) in FRAMEWORK_PARTS for part in parts)


def with_instructions(messages: list[Message], system: list[Message]) -> list[Message]:
    return messages if any(message["role"] in INSTRUCTION_ROLES for message in messages) else system + messages


def with_own_instructions(messages: list[Message], system: list[Message]) -> list[Message]:
    """Put a call's own system prompt first, unless its history has that text. It may have another one besides."""
    present = "".join("".join(text_of(each).split()) for each in messages if each["role"] in INSTRUCTION_ROLES)
    return [each for each in system if "".join(text_of(each).split()) not in present] + messages


def _read_output(made: Any) -> SpanRecord:
    if is_cut(made):
        return SpanRecord(cut=["response"])
    body = parsed(made)
    fields = body if isinstance(body, dict) else {}
    if "choices" in fields or isinstance(fields.get("output"), list) or "stop_reason" in fields:
        with suppress(ShapeError):
            reply = exchange.read_response(body)
            return SpanRecord(
                response=reply.message,
                finish_reason=reply.finish_reason,
                served_model=reply.served_model,
                usage=reply.usage or read_counts(fields.get("usage_metadata")),
                response_id=as_text(fields.get("id")) or None,
            )
    match body:  # LlamaIndex wraps a completion's text, and may keep the provider's response beside it.
        case {"text": str(text), "raw": dict() | None} | {"text": str(text), "additional_kwargs": dict()}:
            return replace(_read_output(body.get("raw")), response={"role": "assistant", "content": text}, cut=[])
    with suppress(ShapeError):
        return _read_rendered(body)
    return SpanRecord()


def _read_rendered(body: Any) -> SpanRecord:
    match body:
        case {"generations": [[dict(generation), *_], *_]} | {"generations": [dict(generation), *_]}:
            message = as_object(generation.get("message")) or {"role": "assistant", "content": generation.get("text")}
            fields = as_object(message.get("kwargs")) or message
            facts = as_object(generation.get("generation_info")) | as_object(fields.get("response_metadata"))
            return SpanRecord(
                response=one_reply([message]),
                finish_reason=as_text(first(facts, "finish_reason", "stop_reason")) or None,
                served_model=as_text(facts.get("model_name")) or None,
                usage=read_counts(fields.get("usage_metadata")),
            )
        case {"choices": [dict(inner), *_]} | {"candidates": [dict(inner), *_]} | {"output": dict(inner)}:
            return _read_rendered(inner)
        case {"message": dict(inner)} | {"content": {"parts": _} as inner} | [{"message": dict(inner)}, *_]:
            return SpanRecord(response=one_reply([inner]))
        case {"role": _} | {"type": "ai"} | {"lc": _} | {"tool_calls": list()}:
            return SpanRecord(response=one_reply([body]))
        case [dict(), *_] if any(map(_is_item, objects(body))):
            return SpanRecord(response=exchange.read_response({"object": "response", "output": body}).message)
        case [{"role": _}, *_]:
            return SpanRecord(response=one_reply(body))
        case [{"toolName": _}, *_]:
            return SpanRecord(response=one_reply([{"tool_calls": body}]))
        case [{"type": "text" | "tool_use" | "thinking"}, *_]:
            return SpanRecord(response=one_reply([{"content": body}]))
    return SpanRecord()


def one_reply(messages: list[dict[str, Any]]) -> Message | None:
    """Give the first choice as an assistant message. Items that make up one answer are joined."""
    messages = [_with_written_calls(message) for message in messages]
    replies = to_chat([message | {"role": "assistant"} if "lc" not in message else message for message in messages])
    return replies[0] | {"role": "assistant"} if replies else None


def _with_written_calls(message: dict[str, Any]) -> dict[str, Any]:
    """Read a choice's text as tool calls where its finish reason says so. Koog gives each call a choice of its own."""
    if asks_for_tools(message.get("finish_reason")) and not message.get("tool_calls"):
        calls = calls_in_text(message.get("content"))
        return message | {"content": None, "tool_calls": calls} if calls else message
    return message
