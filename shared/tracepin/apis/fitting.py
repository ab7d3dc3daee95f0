"""Adapts a request in chat shape to what a model accepts, whatever its API."""

from typing import Any

from tracepin import codec
from tracepin.apis.reading import STORED_HISTORY, given, text_part
from tracepin.apis.writing import (
    NINE_CHARACTERS,
    REASONING_DROPPED,
    REASONING_FIELDS,
    Adaptations,
    UnsupportedRequest,
    kept_steps,
    parts_of,
    with_fit_ids,
)
from tracepin.model.chat import ANTHROPIC_EXTRAS, INSTRUCTION_ROLES, PROVIDER_EXTRAS, RESPONSES_EXTRAS, Message, Request

OWN_TOOLS = ("function", "custom")  # the app runs these; the provider runs any other kind
PROVIDER_TOOL_PARAMETERS = ("web_search_options", "mcp_servers", "plugins", "container")
SERVER_STATE = (*STORED_HISTORY, "references", "prompt")


def fit(request: Request, adaptations: Adaptations) -> Request:
    """Adapt a request to the model's capabilities. The result is a copy, whose top level the caller may alter."""
    _refuse_server_state(request)
    request, can = dict(request), adaptations.capabilities
    _drop_provider_tools(request, adaptations)
    _fit_tools(request, adaptations)
    if can.structured_output == "prompt" or "response_format" in can.rejects:
        ask_for_format_in_prompt(request, adaptations)
    adaptations.drop(request, *can.rejects)
    if not can.earlier_reasoning:
        request["messages"] = _without_earlier_reasoning(request["messages"], adaptations)
    if can.instruction_role:
        request["messages"] = [_in_role(each, can.instruction_role, adaptations) for each in request["messages"]]
    if can.call_ids == "nine":
        request["messages"] = with_fit_ids(request["messages"], NINE_CHARACTERS, adaptations)
    return request


def ask_for_format_in_prompt(request: Request, adaptations: Adaptations) -> None:
    wanted = request.pop("response_format", None)
    if not wanted or wanted["type"] == "text":
        return
    adaptations.alter("response_format", "was asked for in the prompt")
    schema = wanted.get("json_schema", {}).get("schema")
    demand = "Give your answer as one JSON object, with nothing around it."
    if schema:
        demand += f" It must follow this JSON Schema: {codec.encode_text(schema)}"
    messages = request["messages"]
    if messages and messages[0]["role"] in INSTRUCTION_ROLES:
        old = messages[0].get("content")
        content = f"{old}\n\n{demand}" if isinstance(old, str) else [*parts_of(messages[0]), text_part(demand)]
        request["messages"] = [messages[0] | {"content": content}, *messages[1:]]
    else:
        request["messages"] = [{"role": "system", "content": demand}, *messages]


def _refuse_server_state(request: Request) -> None:
    if any(key in request or key in request.get(RESPONSES_EXTRAS, ()) for key in SERVER_STATE):
        raise UnsupportedRequest("part of its history or prompt is stored at a provider; record the whole request")
    for message in request["messages"]:
        if "parts" in message.get(RESPONSES_EXTRAS, ()) or (
            message["role"] != "assistant" and "blocks" in message.get(ANTHROPIC_EXTRAS, ())
        ):
            raise UnsupportedRequest("a message holds content that only the provider it was recorded on can read")


def _drop_provider_tools(request: Request, adaptations: Adaptations) -> None:
    offered = request.pop("tools", None) or []
    own = [tool for tool in offered if tool.get("type", "function") in OWN_TOOLS]
    switched_on = [request.pop(name) for name in PROVIDER_TOOL_PARAMETERS if name in request]
    if switched_on or len(own) < len(offered) or any("tools" in request.get(key, ()) for key in PROVIDER_EXTRAS):
        adaptations.note("tools that run at the provider were dropped")
    _offer(request, own)


def _offer(request: Request, tools: list[dict[str, Any]]) -> None:
    request["tools"] = tools
    if not tools:
        for name in ("tools", "tool_choice", "parallel_tool_calls"):
            request.pop(name, None)


def _fit_tools(request: Request, adaptations: Adaptations) -> None:
    can, choice = adaptations.capabilities, request.get("tool_choice")
    if choice == "none" and "tool_choice" in can.rejects:
        adaptations.note("tools were withheld in place of tool_choice none")
        _offer(request, [])
    elif choice not in (None, "auto", "none") and not can.forced_tools:
        adaptations.alter("tool_choice", "no longer forces a tool")
        request["tool_choice"] = "auto"
    if not can.strict_tools and "tools" in request:
        request["tools"] = [not_strict(tool, adaptations) for tool in request["tools"]]


def not_strict(tool: dict[str, Any], adaptations: Adaptations) -> dict[str, Any]:
    if not tool.get("function", {}).get("strict"):
        return tool
    adaptations.note("strict was dropped from tools")
    return tool | {"function": given(tool["function"], but=("strict",))}


def _in_role(message: Message, role: str, adaptations: Adaptations) -> Message:
    if message["role"] == role or message["role"] not in INSTRUCTION_ROLES:
        return message
    adaptations.note(f"instructions were sent in the {role} role")
    return message | {"role": role}


def _without_earlier_reasoning(messages: list[Message], adaptations: Adaptations) -> list[Message]:
    """Drop the reasoning from before the user's last message. What follows is the model's own, which it needs back."""
    turn = max((number for number, message in enumerate(messages) if message["role"] == "user"), default=0)
    earlier = []
    for message in messages[:turn]:
        kept_steps(message, adaptations)
        if any(message.get(key) for key in REASONING_FIELDS):
            adaptations.note(REASONING_DROPPED)
        is_reply = message["role"] == "assistant"
        earlier.append(given(message, but=(*REASONING_FIELDS, *PROVIDER_EXTRAS)) if is_reply else message)
    return earlier + messages[turn:]
