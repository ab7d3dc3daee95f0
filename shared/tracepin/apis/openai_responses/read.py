"""Reads OpenAI Responses into chat shape. What chat shape has no place for is kept under `x_responses`.

On a request:  `tools` that are not functions, `references` to stored items, parameters such as
               `previous_response_id`, and `recorded`, so that every request from this API has the key.
On a tool:     the `namespace` that it was offered in, and its other options.
On a message:  `items` such as reasoning, each with its position, the `item_ids` that these must be sent back with,
               the `phase`, and content `parts` that only OpenAI can fetch.
"""

from collections import Counter
from itertools import groupby
from typing import Any

from tracepin.apis.parameters import other_parameters, with_extra_body
from tracepin.apis.reading import (
    STORED_HISTORY,
    Part,
    as_parts,
    assistant_message,
    checked_request,
    content_of,
    error_of,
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
    CACHE_COUNTS,
    RESPONSES_EXTRAS,
    Message,
    Reply,
    Request,
    ShapeError,
    Usage,
    count,
    read_message,
    read_role,
    with_hidden_reasoning,
)

Item = dict[str, Any]

EXTRA_PARAMETERS = (*STORED_HISTORY, "prompt", "include", "truncation", "max_tool_calls", "context_management")
SHARED_PARAMETERS = ("model", "temperature", "top_p", "parallel_tool_calls")
READ_KEYS = frozenset((
    *("input", "messages", "instructions", "tools", "tool_choice", "text", "reasoning", "max_output_tokens"),
    *SHARED_PARAMETERS,
    *EXTRA_PARAMETERS,
))  # fmt: skip
TEXT_PARTS = ("input_text", "output_text", "text")
PART_TYPES = ("input_text", "output_text", "input_image", "input_file")
TOOL_CREDENTIALS = ("authorization", "headers")
INCOMPLETE_REASONS = {"max_output_tokens": "length"}


def is_request(body: dict[str, Any]) -> bool:
    return "messages" not in body and any(body.get(key) is not None for key in ("input", "prompt", *STORED_HISTORY))


def are_items(messages: Any) -> bool:
    """Say whether a list that was logged as messages holds this API's items."""
    items = objects_in(messages)
    parts = (part for item in items if item.get("role") != "tool" for part in objects_in(item.get("content")))
    return any(item.get("type") == "function_call" for item in items) or any(map(_is_part, parts))


def read_request(body: Any) -> Request:
    with expecting("the Responses request"):
        body = with_extra_body(body)
        if isinstance(body.get("prompt"), str | list):
            raise ShapeError("the request is for the older Completions API, which has no messages")
        items, tools = _items(body.get("input")), _out_of_namespaces(body.get("tools") or [])
        instructions = _items(body.get("instructions") or None, "system")
        text, reasoning = body.get("text") or {}, body.get("reasoning") or {}
        choice = body.get("tool_choice")
        chat_choice = _tool_choice(choice)
        request = picked(body, *SHARED_PARAMETERS) | {
            "messages": _messages([item for item in (*instructions, *items) if _kind(item) != "item_reference"]),
            "tools": [_tool(tool) for tool in tools if tool["type"] == "function"],
            "tool_choice": chat_choice,
            "max_completion_tokens": body.get("max_output_tokens"),
            "response_format": _response_format(text.get("format")),
            "verbosity": text.get("verbosity"),
            "reasoning_effort": reasoning.get("effort"),
        }
        request |= other_parameters(body, read=READ_KEYS)
        extras = picked(body, *EXTRA_PARAMETERS) | {
            "recorded": True,
            "tools": [non_null(tool, but=TOOL_CREDENTIALS) for tool in tools if tool["type"] != "function"],
            "tool_choice": None if chat_choice else choice,
            "reasoning": non_null(reasoning, but=("effort",)),
            "references": [item["id"] for item in items if _kind(item) == "item_reference"],
        }
        return checked_request(with_extras(request, RESPONSES_EXTRAS, extras))


def continued(earlier: dict[str, Any], answer: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """Give the later body, with the exchange that its `previous_response_id` names written out in its place."""
    items = [*_items(earlier.get("input")), *answer.get("output", ()), *_items(later.get("input"))]
    return later | {"input": items} | {key: earlier.get(key) for key in STORED_HISTORY}


def read_response(body: Any) -> Reply:
    with expecting("the Responses response"):
        message = read_message(_assistant(list(body["output"])))
        error = error_of(body) or ("the response failed" if body.get("status") == "failed" else None)
        model, usage = text_or_none(body.get("model")), _usage(body.get("usage"))
        return Reply(message, "error" if error else _finish_reason(body, message), model, usage, error=error)


def _finish_reason(body: dict[str, Any], message: Message) -> str | None:
    if body.get("status") == "incomplete":
        reason = str((body.get("incomplete_details") or {}).get("reason") or "length")
        return INCOMPLETE_REASONS.get(reason, reason)
    if body.get("status") not in (None, "completed"):
        raise ShapeError(f"the response is {str(body['status'])[:40]}, not finished")
    return "tool_calls" if message.get("tool_calls") else "stop"


def _usage(usage: Any) -> Usage | None:
    if not isinstance(usage, dict) or usage.get("input_tokens") is None:
        return None
    cached, written = (count(usage.get("input_tokens_details"), key) for key in CACHE_COUNTS)
    reasoning = count(usage.get("output_tokens_details"), "reasoning_tokens")
    counted = Usage(count(usage, "input_tokens"), count(usage, "output_tokens"), cached, reasoning, written)
    return with_hidden_reasoning(counted, count(usage, "total_tokens"))


def _items(value: Any, role: str = "user") -> list[Item]:
    return [{"role": role, "content": value}] if isinstance(value, str) else list(value or ())


def _kind(item: Item) -> str:
    return str(item.get("type") or ("item_reference" if item.keys() == {"id"} else "message"))


def _is_from_the_model(item: Item) -> bool:
    return read_role(item["role"]) == "assistant" if _kind(item) == "message" else _kind(item) != "function_call_output"


def _messages(items: list[Item]) -> list[Message]:
    """Convert items to messages. One response's reasoning, text and parallel calls make one assistant message."""
    messages: list[Message] = []
    for from_the_model, run in groupby(items, _is_from_the_model):
        together = list(run)
        messages += [_assistant(together)] if from_the_model else map(_input, together)
    return messages


def _assistant(items: list[Item]) -> Message:
    text_items = [item for item in items if _kind(item) == "message"]
    parts = [part for item in text_items for part in as_parts(item["content"])]
    calls = [
        tool_call(item.get("call_id"), item["name"], item.get("arguments"))
        for item in items
        if _kind(item) == "function_call"
    ]
    message = assistant_message("".join(part["text"] for part in parts if part["type"] in TEXT_PARTS), calls)
    if refusal := "".join(part["refusal"] for part in parts if part["type"] == "refusal"):
        message["refusal"] = refusal
    others = [
        {"index": index, "item": non_null(item)}
        for index, item in enumerate(items)
        if _kind(item) not in ("message", "function_call")
    ]
    ids = [item.get("id") for item in items] if others else None
    phase = text_items[-1].get("phase") if text_items else None
    return with_extras(message, RESPONSES_EXTRAS, {"items": others, "item_ids": ids, "phase": phase})


def _input(item: Item) -> Message:
    if _kind(item) == "message":
        head, content = {"role": item["role"]}, item["content"]
    else:
        head, content = {"role": "tool", "tool_call_id": item.get("call_id")}, item["output"]
        if not (isinstance(content, list) and content and all(map(_is_part, content))):
            return head | {"content": content}
    parts = [(part, _part(part, takes_files=head["role"] != "tool")) for part in as_parts(content)]
    message = head | {"content": content_of([read for _, read in parts if read])}
    return with_extras(message, RESPONSES_EXTRAS, {"parts": [part for part, read in parts if read is None]})


def _is_part(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") in PART_TYPES


def _part(part: Part, *, takes_files: bool) -> Part | None:
    match part["type"]:
        case kind if kind in TEXT_PARTS:
            return text_part(part["text"])
        case "input_image" if part.get("image_url"):
            return {"type": "image_url", "image_url": {"url": part["image_url"]} | picked(part, "detail")}
        case "input_file" if takes_files and not part.get("file_url"):
            return {"type": "file", "file": picked(part, "file_id", "file_data", "filename")}
        case "input_audio":
            return part
    return None


def _out_of_namespaces(tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Put each namespace's functions in its place. One is left whole if their names alone do not tell them apart."""
    names = Counter(each.get("name") for tool in tools for each in _members(tool))
    listed = []
    for tool in tools:
        members = _members(tool)
        are_distinct_functions = all(each["type"] == "function" and names[each.get("name")] == 1 for each in members)
        if tool["type"] == "namespace" and are_distinct_functions:
            listed += [each | {"namespace": picked(tool, "name", "description")} for each in members]
        else:
            listed.append(tool)
    return listed


def _members(tool: dict[str, Any]) -> list[dict[str, Any]]:
    return list(tool["tools"]) if tool["type"] == "namespace" else [tool]


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    if "function" in tool:
        return tool
    function = picked(tool, "name", "description", "parameters", "strict")
    extras = non_null(tool, but=(*function, "type"))
    return with_extras({"type": "function", "function": function}, RESPONSES_EXTRAS, extras)


def _tool_choice(choice: Any) -> Any:
    match choice:
        case str():
            return choice
        case {"type": "function", "name": name}:
            return {"type": "function", "function": {"name": name}}
        case {"type": "allowed_tools", "tools": list(tools)} if all(tool["type"] == "function" for tool in tools):
            allowed = {"mode": choice["mode"], "tools": [_tool_choice(tool) for tool in tools]}
            return {"type": "allowed_tools", "allowed_tools": allowed}
    return None


def _response_format(output: dict[str, Any] | None) -> dict[str, Any] | None:
    if not output or output["type"] == "text":
        return None
    if output["type"] == "json_schema":
        return {"type": "json_schema", "json_schema": non_null(output, but=("type",))}
    return output
