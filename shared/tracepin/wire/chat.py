"""OpenAI Chat Completions, whose messages are also the shape that tracepin stores."""

from collections.abc import Iterable
from typing import Any, cast

from msgspec import Struct

from tracepin import codec

Message = dict[str, Any]
Request = dict[str, Any]

INSTRUCTION_ROLES = ("system", "developer")
ROLES = (*INSTRUCTION_ROLES, "user", "assistant", "tool")


class ShapeError(ValueError):
    """The value is not in chat shape; the message says where."""


class Usage(Struct, omit_defaults=True, gc=False):
    """Input includes cached tokens, and output includes reasoning."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0


class Reply(Struct, omit_defaults=True):
    message: Message
    finish_reason: str | None = None
    served_model: str | None = None
    usage: Usage | None = None
    latency_ms: float = 0.0
    error: str | None = None  # the request itself could not be served: too long, or filtered


class ToolCall(Struct, array_like=True):
    name: str
    arguments: Any  # parsed, or the raw text when that is not JSON


def text_of(message: Message) -> str:
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or part.get("refusal") or "" for part in content)


def tool_calls_of(message: Message) -> list[ToolCall]:
    functions = (call["function"] for call in message.get("tool_calls") or ())
    return [ToolCall(function["name"], _parse_arguments(function["arguments"])) for function in functions]


def _parse_arguments(text: str) -> Any:
    try:
        return codec.decode(text.strip() or "{}")
    except (ValueError, RecursionError):
        return text


def tool_schemas(request: Request) -> dict[str, Any]:
    """Each offered function's name, with the JSON Schema of its arguments."""
    functions = (tool["function"] for tool in request.get("tools") or () if "function" in tool)
    return {function["name"]: function.get("parameters") for function in functions}


def instructions_of(messages: Iterable[Message]) -> Message | None:
    return next((message for message in messages if message["role"] in INSTRUCTION_ROLES), None)


def read_usage(usage: Any) -> Usage | None:
    if not isinstance(usage, dict):
        return None
    given = usage.get("prompt_tokens", usage.get("input_tokens"))
    made = usage.get("completion_tokens", usage.get("output_tokens"))
    if not isinstance(given, int | float) or not isinstance(made, int | float):
        return None
    details = usage.get("prompt_tokens_details")
    cached = details.get("cached_tokens") if isinstance(details, dict) else None
    return Usage(int(given), int(made), cached if isinstance(cached, int) else 0)


def read_completion(body: Any) -> Reply:
    try:
        choice = body["choices"][0]
        message = read_message({"role": "assistant"} | choice["message"])
    except (KeyError, IndexError, TypeError):
        raise ShapeError("the response has no choices[0].message") from None
    finish_reason, model = choice.get("finish_reason"), body.get("model")
    return Reply(message, finish_reason and str(finish_reason), model and str(model), read_usage(body.get("usage")))


def read_messages(messages: Any) -> list[Message]:
    if not isinstance(messages, list):
        raise ShapeError("messages must be a list")
    read: list[Message] = []
    for number, message in enumerate(messages, 1):
        try:
            read.append(read_message(message, number))
        except ShapeError as error:
            raise ShapeError(f"message {number} {error}") from None
    return read


def read_message(message: Any, number: int = 0) -> Message:
    """Check one message, and bring the older `function_call` spelling up to date."""
    if not isinstance(message, dict):
        raise ShapeError("is not an object")
    role = message.get("role")
    if role == "function":
        message = message | {"role": "tool", "tool_call_id": f"call_{number - 1}_0"}
    elif role not in ROLES:
        raise ShapeError(f"has the role {str(role)[:40]!r}, not one of {', '.join(ROLES)}")
    if not _is_content(message.get("content")):
        if message["role"] != "tool":
            raise ShapeError("has content that is neither text nor a list of parts")
        message = message | {"content": codec.encode_text(message["content"])}
    if not isinstance(message.get("refusal") or "", str):
        raise ShapeError("has a refusal that is not text")
    if message.get("function_call"):
        message = dict(message)
        message["tool_calls"] = [{"function": message.pop("function_call")}]
    if calls := message.get("tool_calls"):
        if not isinstance(calls, list):
            raise ShapeError("has tool_calls that are not a list")
        message = message | {"tool_calls": [_read_call(call, f"call_{number}_{n}") for n, call in enumerate(calls)]}
    return cast(Message, message)


def _is_content(content: Any) -> bool:
    if isinstance(content, list):
        return all(
            isinstance(part, dict) and "type" in part and isinstance(part.get("text") or part.get("refusal") or "", str)
            for part in content
        )
    return content is None or isinstance(content, str)


def _read_call(call: Any, spare_id: str) -> dict[str, Any]:
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ShapeError("has a tool call with no function.name")
    if not isinstance(arguments := function.get("arguments"), str):
        function = function | {"arguments": codec.encode_text(arguments or {})}
    return {**call, "id": str(call.get("id") or spare_id), "type": "function", "function": function}


def read_tools(tools: Any) -> list[dict[str, Any]]:
    """Check tool definitions, wrapping bare functions as the older `functions` key lists them."""
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        raise ShapeError("tools must be a list of objects")
    wrapped = [tool if "function" in tool or "name" not in tool else _wrap_function(tool) for tool in tools]
    for number, tool in enumerate(wrapped, 1):
        function = tool.get("function")
        named = isinstance(function, dict) and isinstance(function.get("name"), str)
        if not named and ("function" in tool or tool.get("type", "function") == "function"):
            raise ShapeError(f"tool {number} has no function.name")
    return wrapped


def _wrap_function(bare: dict[str, Any]) -> dict[str, Any]:
    return {"type": "function", "function": {key: value for key, value in bare.items() if key != "type"}}
