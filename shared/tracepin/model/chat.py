"""The shape in which tracepin stores requests and replies, which is that of OpenAI Chat Completions."""

from collections.abc import Iterable
from typing import Any, cast

import msgspec
from msgspec import Struct

from tracepin import codec

Message = dict[str, Any]
Request = dict[str, Any]

CHARACTERS_A_TOKEN = 4  # roughly, for estimates
INSTRUCTION_ROLES = ("system", "developer")
ROLES = (*INSTRUCTION_ROLES, "user", "assistant", "tool")
ROLE_SPELLINGS = {
    **dict.fromkeys(("ai", "model", "gpt", "chatbot"), "assistant"),
    **dict.fromkeys(("function", "ipython"), "tool"),
    "human": "user",
}
RESULT_PARTS = ("text", "image_url")
PROVIDER_EXTRAS = ("x_anthropic", "x_responses", "x_gemini", "x_bedrock")
ANTHROPIC_EXTRAS, RESPONSES_EXTRAS, GEMINI_EXTRAS, BEDROCK_EXTRAS = PROVIDER_EXTRAS
UNREAD = "x_unread"  # On a request, its keys name the recorded parameters whose values were not kept.
# Any other finish reason counts as a failure, since providers keep adding names for filters and failed calls.
NORMAL_FINISH_REASONS = (
    *("stop", "length", "tool_calls", "function_call"),
    *("tool_call", "tool_use", "end_turn", "stop_sequence", "pause_turn"),
    *("eos", "eos_token", "end", "complete", "completed", "finished"),
)
TOOL_FINISH_REASONS = ("toolcalls", "toolcall", "tooluse", "functioncall", "toolexecution")  # by their letters
REFUSAL = "refusal"
CACHE_COUNTS = ("cached_tokens", "cache_write_tokens")  # as OpenAI names what was read and what was written
LARGEST_NUMBER = 2**64
NUMERIC_PARAMETERS = (
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "max_tokens",
    "max_completion_tokens",
    "frequency_penalty",
    "presence_penalty",
)
DECODING_PARAMETERS = (
    *NUMERIC_PARAMETERS,
    "stop",
    "logit_bias",
    "response_format",
    "reasoning_effort",
    "verbosity",
    "tool_choice",
    "parallel_tool_calls",
)


class ShapeError(ValueError):
    """Raised when a value is not in chat shape. The message says where."""


class Usage(Struct, omit_defaults=True, gc=False):
    """Token counts. Input includes those read from a cache or written to it, and output includes reasoning."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cache_write_tokens: int = 0


class Reply(Struct, omit_defaults=True):
    message: Message
    finish_reason: str | None = None
    served_model: str | None = None
    usage: Usage | None = None
    latency_ms: float = 0.0
    error: str | None = None  # the request itself could not be served: too long, or filtered
    has_overflowed: bool = False  # The error is that the request was too long.
    adaptations: list[str] = []  # how the request was altered to suit the model, in fixed phrases
    raw: str | None = None  # the response as it came, for a call that was relayed
    was_retried: bool = False  # after a timeout, a server error or a broken reply; a rate limit does not count
    service_tier: str | None = None  # the one that served it, as the provider names it
    server_truncates: bool = False  # It came from a server that cuts a long prompt and does not say so.


class ToolCall(Struct, array_like=True):
    name: str
    arguments: Any  # parsed, or the raw text when that is not JSON


def text_of(message: Message) -> str:
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, str):
        return content
    return "".join(part.get("text") or part.get("refusal") or "" for part in content)


def message_length(message: Message) -> int:
    """Count the characters that a model wrote, which compare across tokenizers."""
    return len(text_of(message)) + len(codec.encode(tool_calls_of(message)))


def declined_as(message: Message, finish_reason: str | None) -> str | None:
    """Give REFUSAL for a reply that was refused or filtered, and the finish reason of one that failed otherwise."""
    content, reason = message.get("content"), (finish_reason or "stop").lower()
    has_refusal_part = isinstance(content, list) and any(part.get("refusal") for part in content)
    if message.get("refusal") or has_refusal_part or reason == "content_filter":
        return REFUSAL
    return None if reason in NORMAL_FINISH_REASONS else reason[:60]


def asks_for_tools(finish_reason: Any) -> bool:
    """Say whether a finish reason, in any producer's spelling, means that the model called tools."""
    return "".join(filter(str.isalpha, str(finish_reason))).lower() in TOOL_FINISH_REASONS


def tool_calls_of(message: Message) -> list[ToolCall]:
    functions = (call["function"] for call in message.get("tool_calls") or ())
    return [ToolCall(function["name"], _parse_arguments(function["arguments"])) for function in functions]


def _parse_arguments(text: str) -> Any:
    try:
        return codec.decode(text.strip() or "{}")
    except (ValueError, RecursionError):
        return text


def tool_schemas(request: Request) -> dict[str, Any]:
    """Map the name of each function that a request offers to the JSON Schema of its arguments."""
    functions = (tool["function"] for tool in request.get("tools") or () if "function" in tool)
    return {function["name"]: function.get("parameters") for function in functions}


def instructions_of(messages: Iterable[Message]) -> Message | None:
    return next((message for message in messages if message["role"] in INSTRUCTION_ROLES), None)


def read_number(value: Any) -> float | None:
    """Read a finite number, even one that was logged as text, or give None. An integer stays an integer."""
    try:
        number: float = msgspec.convert(value, int | float, strict=False)
    except (msgspec.ValidationError, UnicodeError):
        return None
    return number if abs(number) < LARGEST_NUMBER else None


def count(fields: Any, key: str) -> int:
    return max(0, int(read_number(fields.get(key)) or 0)) if isinstance(fields, dict) else 0


def read_usage(usage: Any) -> Usage | None:
    if not isinstance(usage, dict):
        return None
    prompt = read_number(usage.get("prompt_tokens", usage.get("input_tokens")))
    completion = read_number(usage.get("completion_tokens", usage.get("output_tokens")))
    if prompt is None or completion is None or min(prompt, completion) < 0:
        return None
    cached, written = (count(usage.get("prompt_tokens_details"), key) for key in CACHE_COUNTS)
    reasoning = count(usage.get("completion_tokens_details"), "reasoning_tokens")
    counted = Usage(int(prompt), int(completion), cached, reasoning, written)
    return with_hidden_reasoning(counted, count(usage, "total_tokens"))


def with_hidden_reasoning(usage: Usage, total_tokens: int) -> Usage:
    """Add to the output any thinking that Gemini and some compatible servers count only in the total."""
    hidden = total_tokens - usage.input_tokens - usage.output_tokens
    if hidden > 0 and hidden != usage.cached_tokens:
        usage.output_tokens += hidden
        usage.reasoning_tokens = max(usage.reasoning_tokens, hidden)
    return usage


def read_messages(messages: Any) -> list[Message]:
    if not isinstance(messages, list):
        raise ShapeError("messages must be a list")
    read: list[Message] = []
    waiting: list[str] = []
    calls: list[dict[str, Any]] = []
    for number, logged in enumerate(messages, 1):
        try:
            message = read_message(_with_tool_role(logged, calls, waiting) if waiting else logged, number)
        except ShapeError as error:
            raise ShapeError(f"message {number} {error}") from None
        if message["role"] == "tool":
            message = _paired(message, waiting)
        else:
            calls = message.get("tool_calls") or []
            waiting = [call["id"] for call in calls]
        read.append(message)
    return read


def _with_tool_role(message: Any, calls: list[dict[str, Any]], waiting: list[str]) -> Any:
    """Read a message whose role is the name of a waiting call's tool as its result. LangChain JS logs them so."""
    if not isinstance(message, dict) or message.get("role") in ROLES:
        return message
    name = str(message.get("role")).lower()
    ids = [call["id"] for call in calls if call["id"] in waiting and call["function"]["name"].lower() == name]
    return message | {"role": "tool", "tool_call_id": message.get("tool_call_id") or ids[0]} if ids else message


def _paired(result: Message, waiting: list[str]) -> Message:
    """Match a tool result to its call. A result that names no call answers the first one still waiting."""
    named = result.get("tool_call_id")
    is_id = isinstance(named, str | int) and named != ""
    call_id = str(named) if is_id or not waiting else waiting[0]
    if call_id not in waiting:
        return result
    waiting.remove(call_id)
    return result if call_id == named else result | {"tool_call_id": call_id}


def read_role(role: Any) -> str:
    """Give a role its name in chat shape, whatever its letter case. An unknown one is only put in lower case."""
    name = str(role or "").strip().lower()
    return ROLE_SPELLINGS.get(name, name)


def read_message(message: Any, number: int = 0) -> Message:
    """Check one message, and bring the older `function_call` spelling up to date."""
    if not isinstance(message, dict):
        raise ShapeError("is not an object")
    role, content = message.get("role"), message.get("content")
    if role not in ROLES:
        message = message | {"role": read_role(role)}
        if message["role"] not in ROLES:
            raise ShapeError(f"has the role {str(role)[:40]!r}, not one of {', '.join(ROLES)}")
    if message["role"] == "tool" and _is_data(content):
        message = message | {"content": codec.encode_text(content)}
    elif not _is_content(content):
        raise ShapeError("has content that is neither text nor a list of parts")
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


def _is_data(content: Any) -> bool:
    """Say whether a tool's result was logged as a JSON value, whose objects may have a `type` as content parts do."""
    if not _is_content(content):
        return True
    return isinstance(content, list) and not (content and all(part["type"] in RESULT_PARTS for part in content))


def _read_call(call: Any, spare_id: str) -> dict[str, Any]:
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ShapeError("has a tool call with no function.name")
    if not isinstance(arguments := function.get("arguments"), str):
        function = function | {"arguments": codec.encode_text(arguments or {})}
    call_id = spare_id if call.get("id") in (None, "") else str(call["id"])
    return {**call, "id": call_id, "type": "function", "function": function}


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
