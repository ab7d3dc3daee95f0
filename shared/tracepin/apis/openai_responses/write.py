"""Converts a request in chat shape to the body of a Responses call that leaves nothing stored."""

import re
from itertools import groupby
from typing import Any

from tracepin.apis.openai_responses.read import Item
from tracepin.apis.reading import Part, non_null, picked
from tracepin.apis.writing import (
    Adaptations,
    UnsupportedRequest,
    drop_chat_only,
    fit,
    function_of,
    kept_steps,
    parts_of,
    with_fit_ids,
)
from tracepin.model.chat import PROVIDER_EXTRAS, RESPONSES_EXTRAS, Message, Request, text_of

CALL_ID = re.compile(r".{1,64}")
MIN_OUTPUT_CAP = 16


def write(request: Request, adaptations: Adaptations) -> Request:
    rest, rejects = fit(request, adaptations, RESPONSES_EXTRAS), adaptations.capabilities.rejects
    drop_chat_only(rest, adaptations)
    adaptations.drop(rest, "stop", "top_k", "thinking")
    extras = non_null(rest.get(RESPONSES_EXTRAS, {}), but=rejects)
    messages = with_fit_ids(rest.pop("messages"), CALL_ID, adaptations)
    reasoning = extras.get("reasoning", {}) | non_null({"effort": rest.pop("reasoning_effort", None)})
    text = {"format": _format(rest.pop("response_format", None)), "verbosity": rest.pop("verbosity", None)}
    items = [item for message in messages for item in _items(message, adaptations)]
    tools = rest.pop("tools", [])
    body = {
        "input": _with_namespaces(items, tools),
        "tools": _tools(tools, was_recorded_here=RESPONSES_EXTRAS in rest) or None,
        "tool_choice": _tool_choice(rest.pop("tool_choice", None)),
        "max_output_tokens": _output_cap(rest, adaptations),
        "reasoning": reasoning | rest.pop("reasoning", {}) or None,
        "text": non_null(text) | rest.pop("text", {}) or None,
        "truncation": extras.get("truncation"),
        # With nothing stored, this is the only way for a model to keep its reasoning between tool calls.
        "include": None if "include" in rejects else ["reasoning.encrypted_content"],
    }
    return non_null(body) | non_null(rest, but=(*PROVIDER_EXTRAS, "background")) | {"store": False}


def _output_cap(request: Request, adaptations: Adaptations) -> Any:
    cap = adaptations.take_output_cap(request)
    if isinstance(cap, int) and cap < MIN_OUTPUT_CAP:
        adaptations.note(f"the output cap was raised to {MIN_OUTPUT_CAP}")
        return MIN_OUTPUT_CAP
    return cap


def _items(message: Message, adaptations: Adaptations) -> list[Item]:
    if message["role"] == "assistant":
        return _reply_items(message, adaptations)
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = [_part(part) for part in parts_of(message)]
    if message["role"] == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}]
    return [{"role": message["role"], "content": content}]


def _reply_items(message: Message, adaptations: Adaptations) -> list[Item]:
    extras, text = message.get(RESPONSES_EXTRAS, {}), text_of(message)
    calls = [
        {"type": "function_call", "call_id": call["id"], **picked(call["function"], "name", "arguments")}
        for call in message.get("tool_calls") or ()
    ]
    text_items: list[Item] = (
        [{"role": "assistant", "content": text} | picked(extras, "phase")] if text or not calls else []
    )
    reasoning = kept_steps(message, adaptations, _is_portable_reasoning)
    if reasoning:  # it is taken only along with the ids of the items that it led to
        ids = [name for name in extras.get("item_ids", ()) if name]
        for call, name in zip(calls, (name for name in ids if name.startswith("fc")), strict=False):
            call["id"] = name
        for item, name in zip(text_items, (name for name in ids if name.startswith("msg")), strict=False):
            content = [{"type": "output_text", "text": text, "annotations": []}]
            item |= {"type": "message", "id": name, "status": "completed", "content": content}
    items = text_items + calls
    for index, item in reasoning:
        items.insert(min(index, len(items) - 1), {"summary": []} | item)
    return items


def _is_portable_reasoning(item: Item) -> bool:
    return item.get("type") == "reasoning" and bool(item.get("encrypted_content"))


def _part(part: Part) -> Part:
    match part:
        case {"type": "text"}:
            return {"type": "input_text", "text": part["text"]}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail") or "auto"}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    raise UnsupportedRequest("a message holds audio or other content that the Responses API does not take")


def _tools(tools: list[dict[str, Any]], *, was_recorded_here: bool) -> list[dict[str, Any]]:
    """Convert tools, putting each back in its namespace.

    With no `strict`, this API is strict wherever the schema allows it, and the others never are.
    """
    usual = {"type": "function"} if was_recorded_here else {"type": "function", "strict": False}
    written: list[dict[str, Any]] = []
    for namespace, members in groupby(tools, _namespace_of):
        functions = [usual | function_of(tool) for tool in members]
        written += [{"type": "namespace", **namespace, "tools": functions}] if namespace else functions
    return written


def _namespace_of(tool: dict[str, Any]) -> dict[str, Any]:
    return dict(tool.get(RESPONSES_EXTRAS, {}).get("namespace", {}))


def _with_namespaces(items: list[Item], tools: list[dict[str, Any]]) -> list[Item]:
    """Name the namespace in each call of a function that is offered in one."""
    namespaces = {function_of(tool)["name"]: _namespace_of(tool)["name"] for tool in tools if _namespace_of(tool)}
    for item in items:
        if item.get("type") == "function_call" and item["name"] in namespaces:
            item["namespace"] = namespaces[item["name"]]
    return items


def _tool_choice(choice: Any) -> Any:
    match choice:
        case {"type": "function", "function": {"name": name}}:
            return {"type": "function", "name": name}
        case {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}:
            return {"type": "allowed_tools", "mode": mode, "tools": [_tool_choice(tool) for tool in tools]}
    return choice


def _format(wanted: dict[str, Any] | None) -> dict[str, Any] | None:
    if wanted and wanted["type"] == "json_schema":
        return {"type": "json_schema", "name": "output"} | non_null(wanted["json_schema"])
    return wanted
