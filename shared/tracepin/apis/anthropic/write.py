"""Converts a request in chat shape to the body of an Anthropic Messages call."""

import re
from contextlib import suppress
from typing import Any

from tracepin import codec
from tracepin.apis.anthropic.read import TOOL_CHOICES
from tracepin.apis.reading import Part, non_null, picked, text_part
from tracepin.apis.writing import (
    DATA_URL,
    NOTHING_SAID,
    Adaptations,
    UnsupportedRequest,
    ask_for_format_in_prompt,
    carried_parameters,
    drop_chat_only,
    fit,
    function_of,
    kept_steps,
    not_strict,
    parts_of,
    with_fit_ids,
)
from tracepin.model.chat import ANTHROPIC_EXTRAS, INSTRUCTION_ROLES, PROVIDER_EXTRAS, Message, Request, tool_calls_of

CALL_ID = re.compile(r"[A-Za-z0-9_-]+")
CHOICES = {in_chat: name for name, in_chat in TOOL_CHOICES.items()}
IGNORES_LATER_SYSTEM = re.compile(r"claude-sonnet-5(?![-.]\d\b)")  # It takes the role, and does not heed it.

BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
)
SCHEMAS_BY_NAME = ("properties", "$defs", "definitions")
SCHEMA_LISTS = ("anyOf", "allOf", "oneOf")


def write(request: Request, adaptations: Adaptations) -> Request:
    extras = request.get(ANTHROPIC_EXTRAS, {})
    rest = fit(carried_parameters(request) | request, adaptations, ANTHROPIC_EXTRAS)
    drop_chat_only(rest, adaptations)
    adaptations.drop(rest, "verbosity", "user")
    if isinstance(rest.get("temperature"), int | float) and rest["temperature"] > 1:
        adaptations.alter("temperature", "was lowered to 1")
        rest["temperature"] = 1
    output = non_null({"format": _format(rest, adaptations), "effort": _effort(rest, adaptations)})
    marks = {mark["message"]: mark["cache_control"] for mark in extras.get("cache_marks", ())}
    messages = with_fit_ids(rest.pop("messages"), CALL_ID, adaptations)
    later_system = adaptations.capabilities.later_system and not IGNORES_LATER_SYSTEM.search(rest.get("model", ""))
    system, turns = _conversation(messages, marks, later_system, adaptations)
    stop = rest.pop("stop", None)
    body = {
        "system": system or None,
        "messages": turns,
        "max_tokens": _output_cap(rest, adaptations),
        "tool_choice": _tool_choice(rest, adaptations),
        "tools": [_tool(tool, adaptations) for tool in rest.pop("tools", ())] or None,
        "stop_sequences": [stop] if isinstance(stop, str) else stop,
        "output_config": output | rest.pop("output_config", {}) or None,
    }
    return non_null(body) | non_null(rest, but=PROVIDER_EXTRAS)


def _output_cap(request: Request, adaptations: Adaptations) -> Any:
    if (cap := adaptations.take_output_cap(request)) is not None:
        return cap
    adaptations.note("an output cap was added")
    return adaptations.capabilities.default_output_cap + request.get("thinking", {}).get("budget_tokens", 0)


def _effort(request: Request, adaptations: Adaptations) -> Any:
    if request.get("reasoning_effort") == "none":
        adaptations.drop(request, "reasoning_effort")
    if (effort := request.pop("reasoning_effort", None)) == "minimal":
        adaptations.alter("reasoning_effort", "was raised to low")
        return "low"
    return effort


def _format(request: Request, adaptations: Adaptations) -> dict[str, Any] | None:
    if schema := request.get("response_format", {}).get("json_schema", {}).get("schema"):
        with suppress(OpenEndedSchema):
            if (enforced := _enforceable(schema)) != schema:
                adaptations.note("the output schema was closed, and its bounds only described")
            del request["response_format"]
            return {"type": "json_schema", "schema": enforced}
    ask_for_format_in_prompt(request, adaptations)
    return None


def _tool(tool: dict[str, Any], adaptations: Adaptations) -> dict[str, Any]:
    function = function_of(tool)
    if function.get("strict") and not _is_enforceable(function["parameters"]):
        function = function_of(not_strict(tool, adaptations))
    options = picked(tool.get(ANTHROPIC_EXTRAS, {}), "cache_control", "input_examples")
    strict = {"strict": True} if function.get("strict") else {}
    schema = {"type": "object"} | function["parameters"]
    return picked(function, "name", "description") | {"input_schema": schema} | strict | options


def _is_enforceable(schema: Any) -> bool:
    with suppress(OpenEndedSchema):
        return bool(_enforceable(schema) == schema)
    return False


def _tool_choice(request: Request, adaptations: Adaptations) -> dict[str, Any] | None:
    serial = {"disable_parallel_tool_use": True} if request.pop("parallel_tool_calls", None) is False else {}
    match request.pop("tool_choice", None):
        case None:
            return {"type": "auto", **serial} if serial else None
        case "none":
            return {"type": "none"}
        case str(mode):
            return {"type": CHOICES.get(mode, mode), **serial}
        case {"type": "function", "function": {"name": name}}:
            return {"type": "tool", "name": name, **serial}
        case {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": allowed}}:
            adaptations.note("only the allowed tools were offered")
            names = {function_of(tool)["name"] for tool in allowed}
            request["tools"] = [tool for tool in request["tools"] if function_of(tool)["name"] in names]
            return {"type": CHOICES[mode], **serial}
        case choice:
            return dict(choice)


def _conversation(
    messages: list[Message], cache_marks: dict[int, Any], later_system: bool, adaptations: Adaptations
) -> tuple[list[Part], list[Message]]:
    """Give the system prompt, and turns whose roles alternate, so that a batch of results makes one turn."""
    system: list[Part] = []
    turns: list[Message] = []
    for number, message in enumerate(messages):
        blocks = _blocks(message, adaptations)
        if blocks and number in cache_marks and "thinking" not in blocks[-1]["type"]:
            blocks[-1] = blocks[-1] | {"cache_control": cache_marks[number]}
        role = "assistant" if message["role"] == "assistant" else "user"
        if message["role"] in INSTRUCTION_ROLES:
            if not turns:
                system += blocks
                continue
            if later_system and turns[-1]["role"] != "assistant" and _reply_comes_next(messages[number:]):
                role = "system"
            else:
                adaptations.note("later instructions were sent in the user role")
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    if not turns or turns[0]["role"] != "user":
        turns.insert(0, {"role": "user", "content": []})
    for turn in turns:
        if not turn["content"]:
            adaptations.note("an empty or missing message was given a placeholder")
            turn["content"] = [text_part(NOTHING_SAID)]
    return system, turns


def _reply_comes_next(messages: list[Message]) -> bool:
    """Say whether the model speaks after these instructions. The system role may stand only between user and model."""
    roles = (message["role"] for message in messages if message["role"] not in INSTRUCTION_ROLES)
    return bool(next(roles, "assistant") == "assistant")


def _blocks(message: Message, adaptations: Adaptations) -> list[Part]:
    blocks = [_block(part) for part in parts_of(message) if part["type"] != "text" or part["text"].strip()]
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": blocks or None}
        return [non_null(result) | picked(message.get(ANTHROPIC_EXTRAS, {}), "is_error")]
    for written, call in zip(message.get("tool_calls") or (), tool_calls_of(message), strict=True):
        if not isinstance(arguments := call.arguments, dict):
            adaptations.note("broken tool arguments in the history were wrapped in an object")
            arguments = {"arguments": arguments}
        blocks.append({"type": "tool_use", "id": written["id"], "name": call.name, "input": arguments})
    for index, block in kept_steps(message, adaptations, _is_signed_thinking):
        blocks.insert(index, block)
    return blocks


def _is_signed_thinking(block: Part) -> bool:
    kind = block.get("type")
    return kind == "redacted_thinking" or (kind == "thinking" and bool(block.get("signature")))


def _block(part: Part) -> Part:
    match part:
        case {"type": "text"}:
            return text_part(part["text"])
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            return {"type": "image", "source": _inline(url) or {"type": "url", "url": url}}
        case {"type": "file", "file": {"file_data": str(data)}}:
            bare = {"type": "base64", "media_type": "application/pdf", "data": data}
            return {"type": "document", "source": _inline(data) or bare}
    raise UnsupportedRequest("a message holds audio, a stored file or other content that Anthropic's API does not take")


def _inline(url: str) -> dict[str, str] | None:
    head = DATA_URL.match(url)
    return {"type": "base64", "media_type": head[1], "data": url[head.end() :]} if head else None


class OpenEndedSchema(Exception):
    """The schema has an object with keys of the model's choosing, which closing it would forbid."""


def _enforceable(schema: Any) -> Any:
    """Reduce a schema to what Anthropic enforces: close its objects, and move its bounds into the description."""
    if not isinstance(schema, dict):
        return schema
    kept = {key: _enforceable_under(key, value) for key, value in schema.items() if key not in BOUNDS}
    if bounds := {key: schema[key] for key in BOUNDS if key in schema}:
        kept["description"] = f"{schema.get('description', '')} {codec.encode_text(bounds)}".strip()
    if "properties" in schema or schema.get("type") == "object":
        if schema.get("additionalProperties", "properties" not in schema) is not False:
            raise OpenEndedSchema
        kept["additionalProperties"] = False
    return kept


def _enforceable_under(key: str, value: Any) -> Any:
    if key in SCHEMAS_BY_NAME:
        return {name: _enforceable(schema) for name, schema in value.items()}
    if key in SCHEMA_LISTS:
        return [_enforceable(schema) for schema in value]
    return _enforceable(value) if key == "items" else value
