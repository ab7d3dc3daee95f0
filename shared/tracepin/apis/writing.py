"""What the writers of all APIs share. Each begins with `fit`, which adapts a request to what its model accepts."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any

from tracepin import codec
from tracepin.apis.parameters import NAME
from tracepin.apis.reading import STORED_HISTORY, Part, as_parts, non_null, picked, text_part
from tracepin.model.chat import (
    ANTHROPIC_EXTRAS,
    BEDROCK_EXTRAS,
    GEMINI_EXTRAS,
    INSTRUCTION_ROLES,
    PROVIDER_EXTRAS,
    RESPONSES_EXTRAS,
    UNREAD,
    Message,
    Request,
    ShapeError,
)

if TYPE_CHECKING:  # The recorder imports the adapters, and should not load pydantic for that.
    from tracepin.apis.capabilities import Capabilities

DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,")
NOTHING_SAID = "(empty)"  # for an API that refuses an empty message
OUTPUT_CAPS = ("max_tokens", "max_completion_tokens")
CHAT_ONLY = ("seed", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs", "prediction")
DROPPED_PARAMETER = re.compile(r"([\w.-]+) was dropped")
NINE_CHARACTERS = re.compile(r"[A-Za-z0-9]{9}")
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")  # as compatible servers add them
REASONING_DROPPED = "reasoning in the history was dropped"
PROVIDER_STEPS_DROPPED = "steps that the provider ran were dropped from the history"

APP_TOOLS = ("function", "custom")  # the app runs these; the provider runs any other kind
PROVIDER_TOOL_PARAMETERS = ("web_search_options", "mcp_servers", "plugins", "container")
SERVER_STATE = (*STORED_HISTORY, "references", "prompt")


class UnsupportedRequest(ShapeError):
    """No adaptation lets this API take the request."""


@dataclass
class Adaptations:
    """The capabilities of a request's model, and a record of what was altered to suit them."""

    capabilities: "Capabilities"
    user_set_params: frozenset[str] = frozenset()
    made: list[str] = field(default_factory=list)

    def note(self, phrase: str) -> None:
        if phrase not in self.made:
            self.made.append(phrase)

    def alter(self, parameter: str, how: str) -> None:
        if parameter in self.user_set_params:
            raise UnsupportedRequest(
                f"it does not take {parameter} as it was set; leave that parameter out, or change it"
            )
        self.note(f"{parameter if NAME.fullmatch(parameter) else 'a parameter'} {how}")

    def drop(self, request: Request, *parameters: str) -> None:
        for parameter in parameters:
            if request.pop(parameter, None) is not None:
                self.alter(parameter, "was dropped")

    def take_output_cap(self, request: Request) -> Any:
        """Remove and give the output cap. If both spellings are there, the user's outranks the recorded one."""
        names = sorted((name for name in request if name in OUTPUT_CAPS), key=self.user_set_params.__contains__)
        caps = [request.pop(name) for name in names]
        return caps[-1] if caps else None


def dropped_parameters(adaptations: Iterable[str]) -> set[str]:
    """Name the parameters that some adaptations dropped."""
    return {found[1] for phrase in adaptations if (found := DROPPED_PARAMETER.fullmatch(phrase))}


def fit(request: Request, adaptations: Adaptations, extras_key: str | None = None) -> Request:
    """Adapt a request to the model's capabilities. The result is a copy, whose top level the caller may alter.

    `extras_key` names the stored extras that the caller will send. Those of other APIs are noted as dropped.
    """
    _refuse_server_state(request)
    request, can = dict(request), adaptations.capabilities
    for name in request.pop(UNREAD, ()):
        adaptations.note(f"{name} was dropped")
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
    for key, phrase in _extras_that_matter(request):
        if key != extras_key:
            adaptations.note(phrase)
    # No API is sent this: it needs a beta's header, or gives steps that a replay cannot send back.
    if any("context_management" in request.get(key, ()) for key in PROVIDER_EXTRAS):
        adaptations.note("context_management was dropped")
    return request


def _extras_that_matter(request: Request) -> Iterator[tuple[str, str]]:
    """List the stored extras that shape the answer, each as its key and the note for when it is dropped."""
    for name in ("thinking", "top_k", "speed"):
        if name in request.get(ANTHROPIC_EXTRAS, ()) and name not in request:
            yield ANTHROPIC_EXTRAS, f"{name} was dropped"
    for key in (GEMINI_EXTRAS, BEDROCK_EXTRAS):
        parameters = (name for name in request.get(key, ()) if name != "tools" and name not in request)
        yield from ((key, f"{name} was dropped") for name in parameters)
    if any("is_error" in message.get(ANTHROPIC_EXTRAS, ()) for message in request["messages"]):
        yield ANTHROPIC_EXTRAS, "the error mark on tool results was dropped"
    if request.get(RESPONSES_EXTRAS, {}).get("truncation") == "auto":
        yield RESPONSES_EXTRAS, "truncation was dropped"
    if any("summary" not in name for name in request.get(RESPONSES_EXTRAS, {}).get("reasoning", ())):
        yield RESPONSES_EXTRAS, "reasoning was dropped"
    if any("namespace" in tool.get(RESPONSES_EXTRAS, ()) for tool in request.get("tools", ())):
        yield RESPONSES_EXTRAS, "tools were taken out of their namespaces"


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


def _extras_of(fields: dict[str, Any]) -> list[dict[str, Any]]:
    return [fields[key] for key in PROVIDER_EXTRAS if key in fields]


def _refuse_server_state(request: Request) -> None:
    if any(key in fields for fields in (request, *_extras_of(request)) for key in SERVER_STATE):
        raise UnsupportedRequest("part of its history or prompt is stored at a provider; record the whole request")
    for message in request["messages"]:
        has_blocks = message["role"] != "assistant" and any("blocks" in extras for extras in _extras_of(message))
        if has_blocks or "parts" in message.get(RESPONSES_EXTRAS, ()):
            raise UnsupportedRequest("a message holds content that only the provider it was recorded on can read")


def _drop_provider_tools(request: Request, adaptations: Adaptations) -> None:
    offered = request.pop("tools", None) or []
    app_tools = [tool for tool in offered if tool.get("type", "function") in APP_TOOLS]
    switched_on = [request.pop(name) for name in PROVIDER_TOOL_PARAMETERS if name in request]
    if switched_on or len(app_tools) < len(offered) or any("tools" in request.get(key, ()) for key in PROVIDER_EXTRAS):
        adaptations.note("tools that run at the provider were dropped")
    _offer(request, app_tools)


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
    elif choice == "auto" and "tool_choice" in can.rejects:
        del request["tool_choice"]  # It is the default, so nothing is lost.
    elif choice not in (None, "auto", "none") and not can.forced_tools:
        adaptations.alter("tool_choice", "no longer forces a tool")
        request["tool_choice"] = "auto"
    if not can.strict_tools and "tools" in request:
        request["tools"] = [not_strict(tool, adaptations) for tool in request["tools"]]


def not_strict(tool: dict[str, Any], adaptations: Adaptations) -> dict[str, Any]:
    if not tool.get("function", {}).get("strict"):
        return tool
    adaptations.note("strict was dropped from tools")
    return tool | {"function": non_null(tool["function"], but=("strict",))}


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
        earlier.append(non_null(message, but=(*REASONING_FIELDS, *PROVIDER_EXTRAS)) if is_reply else message)
    return earlier + messages[turn:]


def parts_of(message: Message) -> list[Part]:
    parts = as_parts(message.get("content") or message.get("refusal") or None)
    return [text_part(part["refusal"]) if part["type"] == "refusal" else part for part in parts]


def kept_steps(
    message: Message, adaptations: Adaptations, is_wanted: Callable[[Part], bool] = lambda _: False
) -> list[tuple[int, Part]]:
    """List a message's extra blocks and items that are to be sent back, with their places. Note the dropped ones."""
    blocks = [(each["index"], each["block"]) for extras in _extras_of(message) for each in extras.get("blocks", ())]
    items = [(each["index"], each["item"]) for each in message.get(RESPONSES_EXTRAS, {}).get("items", ())]
    for _, step in (*blocks, *items):
        if not is_wanted(step):
            is_reasoning = step.get("type") in ("thinking", "redacted_thinking", "reasoning")
            adaptations.note(REASONING_DROPPED if is_reasoning else PROVIDER_STEPS_DROPPED)
    return [(index, step) for index, step in (*blocks, *items) if is_wanted(step)]


def with_fit_ids(messages: list[Message], allowed: re.Pattern[str], adaptations: Adaptations) -> list[Message]:
    """Replace each tool-call id that is repeated or not allowed, in the call and in its result."""
    taken: set[str] = set()
    spare = (name for number in count() if (name := f"id{number:07d}") not in taken)
    waiting: dict[str, list[str]] = {}
    fitted = []
    for message in messages:
        if calls := message.get("tool_calls"):
            waiting, fitted_calls = {}, []
            for call in calls:
                call_id = call["id"]
                if call_id in taken or not allowed.fullmatch(call_id):
                    call_id = next(spare)
                    adaptations.note("tool-call ids were replaced")
                taken.add(call_id)
                waiting.setdefault(call["id"], []).append(call_id)
                fitted_calls.append(call | {"id": call_id})
            fitted.append(message | {"tool_calls": fitted_calls})
        elif unanswered := waiting.get(message.get("tool_call_id", "")):
            fitted.append(message | {"tool_call_id": unanswered.pop(0)})
        else:
            fitted.append(message)
    return fitted


def function_of(tool: dict[str, Any]) -> dict[str, Any]:
    if "function" not in tool:
        raise UnsupportedRequest("it offers a free-form tool, which is replayed only on Chat Completions")
    return {"parameters": {"type": "object", "properties": {}}} | non_null(tool["function"])


def drop_chat_only(request: Request, adaptations: Adaptations) -> None:
    """Drop the parameters that only Chat Completions has, and note the fields of messages that only it can carry."""
    for message in request["messages"]:
        if any(message.get(key) for key in REASONING_FIELDS):
            adaptations.note(REASONING_DROPPED)
        if message.get("name") and message["role"] != "tool":
            adaptations.note("speakers' names were dropped")
    adaptations.drop(request, *CHAT_ONLY)


def carried_parameters(request: Request) -> dict[str, Any]:
    """Give the recorded parameters that are stored among a request's extras, and are sent again to their own API."""
    return picked(request.get(ANTHROPIC_EXTRAS, {}), "thinking", "top_k", "cache_control", "speed")


def parameters_of(request: Request) -> dict[str, Any]:
    """Give all that a request sets beside its conversation and its tools, wherever that is stored."""
    parameters = {key: value for key, value in request.items() if key not in ("messages", "tools", ANTHROPIC_EXTRAS)}
    return parameters | non_null(carried_parameters(request), but=parameters)
