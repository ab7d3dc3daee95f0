"""Convert messages and tools to chat shape, however a convention or a framework spells them."""

import re
from typing import Any

from tracepin.model.chat import ROLES, Message, ShapeError, read_role, read_tools, text_of
from tracepin.traces.spans.span import as_list, as_object, as_text, first, objects, parsed

CALL_PARTS = ("tool_call", "tool-call", "tool_use", "function_call", "functionCall", "toolUse")
RESULT_PARTS = (
    *("tool_call_response", "tool-result", "tool_result"),
    *("function_response", "functionResponse", "toolResult"),
)
TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
THOUGHT_PARTS = ("reasoning", "thinking", "redacted_thinking", "reasoningContent", "cachePoint")
# Frameworks have many names for reasoning and for their own bookkeeping, and neither is content.
NO_CONTENT = re.compile(r".*(reasoning|thinking|thought).*|cachePoint|step-start|(.*\.)?usage(content)?", re.IGNORECASE)
BASE64 = re.compile(r"[A-Za-z0-9+/]{16,}={0,2}")
CHAT_PARTS = ("image_url", "input_audio")
ID_KEYS = ("tool_call_id", "toolCallId", "toolUseId", "tool_use_id", "call_id", "id")
SCHEMA_KEYS = (
    "parameters",
    "input_schema",
    "inputSchema",
    "parameters_json_schema",
    "parametersJsonSchema",
    "json_schema",
)
ARGUMENT_KEYS = ("arguments", "args", "input")
WRAPPED_RESULT = '{"type": "function_result", "call_id":'  # Microsoft's Agent Framework logs more than it sends.
# smolagents sends these as plain text, on a new line of the message before if that has the same role.
TEXT_ROLES = {"tool-call": "assistant", "tool-response": "user"}
LOST_PART = "unrecorded"  # stands for an attachment whose content the producer left out


def to_chat(given: list[Any]) -> list[Message]:
    """Convert messages to chat shape. Tool calls may still lack their ids, which `read_messages` gives them."""
    messages: list[Message] = []
    for message in _converted(given):
        last = messages[-1] if messages else {}
        is_same_step = last.get("role") == message["role"] == "assistant" and "tool_calls" in (last | message)
        if is_same_step and not (last["content"] and message["content"]):
            # The Responses API gives each call of one batch as an item of its own.
            last["content"] = last["content"] or message["content"]
            last["tool_calls"] = [*last.get("tool_calls", ()), *message.get("tool_calls", ())]
        else:
            messages.append(message)
    return messages


def _converted(given: list[Any]) -> list[Message]:
    messages: list[Message] = []
    for fields in map(_unwrapped, given):
        role = TEXT_ROLES.get(as_text(fields.get("role")))
        messages += _convert(fields | {"role": role} if role else fields)
        if role and [each["role"] for each in messages[-2:] if isinstance(each["content"], str)] == [role, role]:
            messages[-2:] = [messages[-2] | messages[-1] | {"content": "\n".join(map(text_of, messages[-2:]))}]
    return messages


def _unwrapped(message: Any) -> dict[str, Any]:
    """Give a message's fields. LangChain nests them in `kwargs` or `data`, and may name the role only by a class."""
    match parsed(message):
        case [str(role), content]:
            return {"role": role, "content": content}
        case {"kwargs": dict(fields), "id": [*_, str(name)]}:
            return {"type": name} | fields
        case {"type": str(name), "data": dict(fields)}:
            return {"type": name} | fields
        case dict(fields):
            return fields
    raise ShapeError("a message is not an object")


def _convert(fields: dict[str, Any]) -> list[Message]:
    name = as_text(first(fields, "role", "type")).lower().removesuffix("chunk").removesuffix("message")
    role, content = read_role(name), first(fields, "parts", "content", "blocks", "contents", "text")
    if role not in ROLES and fields.get("tool_calls"):  # OpenLLMetry gives a streamed reply the role `unknown`.
        role = "assistant"
    if role not in ROLES:  # It may be the name of a tool, which `read_messages` looks for.
        return [_result(fields | {"content": content}) | {"role": as_text(first(fields, "role", "type"))}]
    parts = [_part(part) for part in content] if isinstance(content, list) else []
    results = [_result(part) for kind, part in parts if kind in RESULT_PARTS]
    if role == "tool" and not results:
        return [_result(fields | {"content": content})]
    extra = as_object(fields.get("additional_kwargs")) | {key: value for key, value in fields.items() if value}
    listed = objects(first(extra, "tool_calls", "toolCalls")) or objects([extra.get("function_call")])
    calls = [_call(call) for call in listed or (part for kind, part in parts if kind in CALL_PARTS)]
    if isinstance(content, list):
        content = _content([(kind, part) for kind, part in parts if kind not in (*CALL_PARTS, *RESULT_PARTS)])
    elif content is not None:
        content = as_text(content)
    if results and not content and not calls:
        return results
    message: Message = {"role": "user" if role == "tool" else role, "content": content or (None if calls else "")}
    message |= {"tool_calls": calls} if calls else {}
    message |= {"refusal": extra["refusal"]} if extra.get("refusal") else {}
    return [*results, message]


def _part(part: Any) -> tuple[str, dict[str, Any]]:
    """Give a content part's kind and fields. Gemini and Bedrock name the kind by a key."""
    if not isinstance(part, dict):
        return "text", {"text": as_text(part)}
    if "type" in part and part.keys().isdisjoint(("toolUse", "toolResult")):  # Braintrust adds a type to these.
        return as_text(part["type"]), part
    if kind := next((kind for kind in (*CALL_PARTS, *RESULT_PARTS, *THOUGHT_PARTS) if part.get(kind)), None):
        return kind, as_object(part[kind])
    if part.get("thought"):
        return "reasoning", part
    return ("" if part.get("text") is None else "text"), part


def _content(parts: list[tuple[str, dict[str, Any]]]) -> str | list[dict[str, Any]]:
    read = [_content_part(kind, part) for kind, part in parts if not NO_CONTENT.fullmatch(kind)]
    read = [part for part in read if part.get("text") != ""]
    return read[0]["text"] if len(read) == 1 and read[0]["type"] == "text" else read


def _content_part(kind: str, part: dict[str, Any]) -> dict[str, Any]:
    if kind in TEXT_PARTS:
        return {"type": "text", "text": as_text(first(part, "text", "content", "value", "refusal"))}
    if kind in (*CHAT_PARTS, "file") and isinstance(part.get(kind), dict):
        return {"type": kind, kind: part[kind]}
    media = as_text(first(part, "mime_type", "mediaType", "media_type"))
    place = converse_image(part) or first(part, "uri", "url", "image", "image_url", "content", "data")
    if isinstance(place, str) and "image" in f"{kind or list(part)} {media} {part.get('modality')}":
        return {"type": "image_url", "image_url": {"url": place if ":" in place else f"data:{media};base64,{place}"}}
    return {"type": LOST_PART}


def converse_image(part: dict[str, Any]) -> str | None:
    """Give an image in Converse's shape as a data URL, unless its logger wrote something else for its bytes."""
    match part:
        case {"image": {"format": str(kind), "source": {"bytes": str(data)}}} if BASE64.fullmatch(data):
            return f"data:image/{kind};base64,{data}"
    return None


def _call(call: dict[str, Any]) -> dict[str, Any]:
    function = as_object(call.get("function")) or call
    arguments = first(function, *ARGUMENT_KEYS)
    named = {"name": first(function, "name", "toolName"), "arguments": as_text(arguments or {})}
    return {"id": _call_id(call), "type": "function", "function": named}


def calls_in_text(text: Any) -> list[dict[str, Any]]:
    """Give the tool calls that a text spells out as JSON, or none if it holds anything else."""
    if not isinstance(text, str) or not text.startswith(("[", "{")) or 'ame"' not in text:  # "name" or "toolName"
        return []
    value = parsed(text)
    if isinstance(value, dict):
        value = value.get("tool_calls") or [value.get("function_call") or value]
    listed = objects(value)
    functions = (as_object(each.get("function")) or each for each in listed)
    if len(listed) != len(as_list(value)) or any(each.keys().isdisjoint(ARGUMENT_KEYS) for each in functions):
        return []
    calls = [_call(each) for each in listed]
    return calls if all(isinstance(call["function"]["name"], str) for call in calls) else []


def _call_id(fields: dict[str, Any]) -> str | None:
    return as_text(first(fields, *ID_KEYS)) or None


def _result(part: dict[str, Any]) -> Message:
    value = first(part, "response", "result", "output", "content")
    return {"role": "tool", "tool_call_id": _call_id(part), "content": result_text(value)}


def result_text(value: Any) -> str:
    if isinstance(value, str) and value.startswith(WRAPPED_RESULT):
        value = as_object(value).get("result", value)
    match value:
        case {"type": "text" | "json" | "error-text" | "error-json", "value": inner}:
            return as_text(inner)
        case [_, *_] if all(isinstance(part, dict) and _is_text_part(part) for part in value):
            return "".join(as_text(first(part, "text", "content", "json")) for part in value)
    return as_text(value)


def _is_text_part(part: dict[str, Any]) -> bool:
    return part.get("type") in TEXT_PARTS or list(part) in (["text"], ["json"])


def to_tools(given: Any) -> list[dict[str, Any]] | None:
    tools = []
    for tool in objects(given):
        declared = objects(first(tool, "function_declarations", "functionDeclarations"))
        tools += [_tool(each) for each in declared or [tool]]
    return read_tools(tools) or None


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    fields = as_object(first(tool, "function", "toolSpec")) or tool
    schema = as_object(first(fields, *SCHEMA_KEYS))
    if not schema and tool.get("type") not in (None, "function", "custom"):
        return {key: value for key, value in tool.items() if key != "name"}  # the provider's own, such as web search
    function = {key: fields[key] for key in ("name", "description", "strict") if fields.get(key) is not None}
    return {"type": "function", "function": function | ({"parameters": schema.get("json", schema)} if schema else {})}


def instructions(value: Any) -> list[Message]:
    """Read a system prompt that was recorded apart from the messages, as text or as parts."""
    parts = objects(value) or as_list(as_object(value).get("parts"))
    if parts and "role" in as_object(parts[0]):
        return to_chat(parts)
    texts = value if isinstance(value, list) and not parts else None
    return to_chat([{"role": "system", "content": parts or texts or as_text(value)}]) if value else []
