"""Reads Anthropic Messages into chat shape. What chat shape has no place for is kept under `x_anthropic`.

On a request:  `tools` that Anthropic defines, `cache_marks`, and parameters such as `thinking`.
On a message:  `blocks` such as thinking, each with its position, and a result's `is_error`.
On a tool:     `cache_control` and its other options.
"""

from typing import Any

from tracepin.apis.parameters import other_parameters, with_extra_body
from tracepin.apis.reading import (
    Part,
    as_parts,
    assistant_message,
    checked_request,
    content_of,
    expecting,
    non_null,
    objects_in,
    picked,
    text_or_none,
    text_part,
    tool_call,
    with_extras,
)
from tracepin.model.chat import (
    ANTHROPIC_EXTRAS,
    DECODING_PARAMETERS,
    Message,
    Reply,
    Request,
    ShapeError,
    Usage,
    count,
    read_message,
    read_role,
)

BLOCK_TYPES = ("tool_use", "tool_result", "thinking", "redacted_thinking", "server_tool_use")
OWN_PARAMETERS = ("thinking", "top_k", "cache_control", "container", "context_management", "speed")
READ_KEYS = frozenset((
    *("model", "system", "messages", "tools", "functions", "stop_sequences", "mcp_servers"),
    *("output_config", "output_format", *OWN_PARAMETERS, *DECODING_PARAMETERS),
))  # fmt: skip
TOOL_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


def is_request(body: dict[str, Any]) -> bool:
    """Say whether a body shows signs of this API. One with none reads the same as Chat Completions."""
    messages, choice = objects_in(body.get("messages")), body.get("tool_choice")
    blocks = (block for each in messages if each.get("role") != "tool" for block in objects_in(each.get("content")))
    return (
        (bool(body.get("system")) and all(read_role(message.get("role")) != "system" for message in messages[:1]))
        or any(body.get(key) for key in ("stop_sequences", "output_config"))
        or _is_own_thinking(body.get("thinking"))
        or (isinstance(choice, dict) and choice.get("type") in (*TOOL_CHOICES, "tool"))
        or any("input_schema" in tool or _is_dated(tool) for tool in objects_in(body.get("tools")))
        or any(block.get("type") in BLOCK_TYPES or "source" in block or "cache_control" in block for block in blocks)
    )


def _is_own_thinking(thinking: Any) -> bool:
    """Say whether `thinking` is in a form that only Anthropic has. DeepSeek and others take a bare switch."""
    return isinstance(thinking, dict) and ("budget_tokens" in thinking or thinking.get("type") == "adaptive")


def _is_dated(tool: dict[str, Any]) -> bool:
    """Say whether a tool is one of Anthropic's own, which have dated types such as `web_search_20250305`."""
    return "name" in tool and str(tool.get("type"))[-8:].isdigit()


def read_request(body: Any) -> Request:
    with expecting("the Anthropic request"):
        body = with_extra_body(body)
        messages, cache_marks = _history(body)
        tools, output = body.get("tools") or body.get("functions") or (), body.get("output_config") or {}
        shared = (key for key in DECODING_PARAMETERS if key not in OWN_PARAMETERS)
        converted = {
            "messages": messages,
            "tools": [_tool(tool) for tool in tools if not _is_dated(tool)],
            "stop": body.get("stop_sequences") or None,
            "reasoning_effort": output.get("effort"),
            "response_format": _response_format(output.get("format") or body.get("output_format")),
            **_tool_choice(body.get("tool_choice")),
        }
        request = picked(body, "model", *shared) | non_null(converted)
        unread_output = non_null(output, but=("effort", "format"))
        request |= other_parameters(body | unread_output, read=READ_KEYS)
        servers = [picked(server, "type", "name") for server in body.get("mcp_servers") or ()]  # without their tokens
        extras = {"tools": [*filter(_is_dated, tools), *servers], "cache_marks": cache_marks}
        return checked_request(with_extras(request, ANTHROPIC_EXTRAS, picked(body, *OWN_PARAMETERS) | extras))


def read_response(body: Any) -> Reply:
    with expecting("the Anthropic response"):
        message = read_message(_assistant(as_parts(body["content"])))
        reason = text_or_none(body.get("stop_reason"))
        finish_reason = FINISH_REASONS.get(reason, reason) if reason else None
        return Reply(message, finish_reason, text_or_none(body.get("model")), read_usage(body.get("usage")))


def read_usage(usage: Any) -> Usage | None:
    """Read the token counts, adding in the cached input, which Anthropic counts separately."""
    if not isinstance(usage, dict) or usage.get("input_tokens") is None:
        return None
    cached, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    whole = count(usage, "input_tokens") + written + cached
    thinking = count(usage.get("output_tokens_details"), "thinking_tokens")
    return Usage(whole, count(usage, "output_tokens"), cached, thinking, written)


def _history(body: dict[str, Any]) -> tuple[list[Message], list[dict[str, Any]]]:
    """Read the messages and, separately, the cache marks, which move between calls that must share their messages."""
    if not isinstance(body["messages"], list):
        raise ShapeError("messages must be a list")
    system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    messages: list[Message] = []
    marks: list[dict[str, Any]] = []
    for message in (*system, *body["messages"]):
        role = read_role(message["role"])
        if role == "tool" or message.get("tool_calls") or message.get("function_call"):
            messages.append(message)  # gateways take Anthropic's options on messages in chat shape
            continue
        blocks = as_parts(message.get("content"))
        messages += [_assistant(blocks)] if role == "assistant" else _inputs(role, blocks)
        marks += [
            {"message": len(messages) - 1, "block": index, "cache_control": block["cache_control"]}
            for index, block in enumerate(blocks)
            if block.get("cache_control")
        ]
    return messages, marks


def _assistant(blocks: list[Part]) -> Message:
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    calls = [
        tool_call(each.get("id"), each["name"], each.get("input")) for each in blocks if each["type"] == "tool_use"
    ]
    others = [_placed(index, block) for index, block in enumerate(blocks) if block["type"] not in ("text", "tool_use")]
    return with_extras(assistant_message(text, calls), ANTHROPIC_EXTRAS, {"blocks": others})


def _placed(index: int, block: Part) -> dict[str, Any]:
    return {"index": index, "block": non_null(block, but=("cache_control",))}


def _inputs(role: str, blocks: list[Part]) -> list[Message]:
    """Split one message into its batch of tool results, and whatever the user said after them."""
    results = [_result(block) for block in blocks if block["type"] == "tool_result"]
    others = [block for block in blocks if block["type"] != "tool_result"]
    return [*results, _message({"role": role}, others, {})] if others or not results else results


def _result(block: Part) -> Message:
    head = {"role": "tool", "tool_call_id": block.get("tool_use_id")}
    extras, content = {"is_error": block.get("is_error") or None}, block.get("content")
    if isinstance(content, str | None) or (content and objects_in(content) == content and "type" in content[0]):
        return _message(head, as_parts(content), extras)
    return with_extras(head | {"content": content}, ANTHROPIC_EXTRAS, extras)  # logged as the tool's own JSON value


def _message(head: Message, blocks: list[Part], extras: dict[str, Any]) -> Message:
    parts = [_part(block, takes_files=head["role"] != "tool") for block in blocks]
    others = [_placed(index, block) for index, block in enumerate(blocks) if parts[index] is None]
    content = content_of([part for part in parts if part])
    return with_extras(head | {"content": content}, ANTHROPIC_EXTRAS, extras | {"blocks": others})


def _part(block: Part, *, takes_files: bool) -> Part | None:
    match block:
        case {"type": "text"}:
            return text_part(block["text"])
        case {"type": "image_url" | "input_audio" | "file"}:
            return non_null(block, but=("cache_control",))
        case {"source": {"type": "base64", "data": data}} if not isinstance(data, str) or data.startswith("s3://"):
            return None  # The logger moved the content elsewhere.
        case {"type": "image", "source": {"type": "base64" | "url"} as source}:
            return {"type": "image_url", "image_url": {"url": _url(source)}}
        case {"type": "document", "source": {"type": "text", "data": body} | {"type": "content", "content": body}}:
            return _document_text(block, as_parts(body))
        case {"type": "document", "source": {"type": "base64"} as source} if takes_files and not block.get("context"):
            filename = block.get("title") or "document.pdf"
            return {"type": "file", "file": {"filename": filename, "file_data": _url(source)}}
    return None


def _document_text(document: Part, pieces: list[Part]) -> Part | None:
    """Give a document as one text, under its title and context, which the model reads too."""
    if any(piece["type"] != "text" for piece in pieces):
        return None
    texts = (document.get("title"), document.get("context"), *(piece["text"] for piece in pieces))
    return text_part("\n\n".join(filter(None, texts)))


def _url(source: dict[str, Any]) -> Any:
    return source["url"] if source["type"] == "url" else f"data:{source['media_type']};base64,{source['data']}"


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    if "input_schema" not in tool:
        return tool
    function = picked(tool, "name", "description", "strict") | {"parameters": tool["input_schema"]}
    extras = non_null(tool, but=(*function, "input_schema", "type"))
    return with_extras({"type": "function", "function": function}, ANTHROPIC_EXTRAS, extras)


def _tool_choice(choice: Any) -> dict[str, Any]:
    if not isinstance(choice, dict) or choice["type"] == "function":
        return {"tool_choice": choice}
    named = {"type": "function", "function": {"name": choice["name"]}} if choice["type"] == "tool" else None
    parallel = False if choice.get("disable_parallel_tool_use") else None
    return {"tool_choice": named or TOOL_CHOICES.get(choice["type"]), "parallel_tool_calls": parallel}


def _response_format(output: dict[str, Any] | None) -> dict[str, Any] | None:
    return {"type": "json_schema", "json_schema": {"name": "output", "schema": output["schema"]}} if output else None
