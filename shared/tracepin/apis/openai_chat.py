"""The adapter for Chat Completions. Requests are stored in its shape, so most need no converting."""

from itertools import groupby
from typing import Any

from tracepin.apis.adapter import ModelApi
from tracepin.apis.parameters import other_parameters, with_extra_body
from tracepin.apis.reading import checked_request, picked, text_or_none
from tracepin.apis.streams import Event, StreamCutShort
from tracepin.apis.writing import (
    OUTPUT_CAPS,
    PROVIDER_TOOL_PARAMETERS,
    SERVER_STATE,
    Adaptations,
    fit,
    kept_steps,
    parts_of,
)
from tracepin.model.chat import (
    DECODING_PARAMETERS,
    PROVIDER_EXTRAS,
    UNREAD,
    Message,
    Reply,
    Request,
    ShapeError,
    read_message,
    read_usage,
    text_of,
)

GROWING_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")
READ_KEYS = frozenset(("model", "messages", "tools", "functions", "function_call", *DECODING_PARAMETERS))
NOT_PLAIN = frozenset((UNREAD, *PROVIDER_EXTRAS, *PROVIDER_TOOL_PARAMETERS, *SERVER_STATE))
# What Gemini takes in place of a signature, on calls that another model made.
UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatCompletions(ModelApi):
    """The fallback adapter. Logs of every shape resemble it, so it claims any request or stream that no other does."""

    name, path = "openai-chat", "chat/completions"
    response_key, event_prefix = "choices", ""
    has_azure_deployments = can_omit_tool_choice = has_two_output_caps = True

    def is_request(self, body: dict[str, Any]) -> bool:
        return True

    def read_request(self, body: dict[str, Any]) -> Request:
        body = with_extra_body(body)
        request = picked(body, "model", "messages", *DECODING_PARAMETERS) | other_parameters(body, read=READ_KEYS)
        if forced := body.get("function_call"):
            request["tool_choice"] = forced if isinstance(forced, str) else {"type": "function", "function": forced}
        return checked_request(request | {"tools": body.get("tools") or body.get("functions")})

    def read_response(self, body: Any) -> Reply:
        try:
            choice = body["choices"][0]
            message = read_message({"role": "assistant"} | choice["message"])
        except (KeyError, IndexError, TypeError):
            raise ShapeError("the response has no choices[0].message") from None
        finish_reason, model = choice.get("finish_reason"), body.get("model")
        reply = Reply(message, text_or_none(finish_reason), text_or_none(model), read_usage(body.get("usage")))
        reply.server_truncates = body.get("system_fingerprint") == "fp_ollama"
        return reply

    def assemble_stream(self, events: list[Event]) -> dict[str, Any]:
        body: dict[str, Any] = {}
        message: dict[str, Any] = {"role": "assistant", "content": None}
        calls: dict[Any, dict[str, Any]] = {}
        finish_reason = None
        for chunk in events:
            body |= {key: chunk[key] for key in ("id", "created", "model", "usage") if chunk.get(key)}
            for choice in chunk.get("choices") or ():
                if choice.get("index"):
                    continue
                finish_reason, delta = choice.get("finish_reason") or finish_reason, choice.get("delta") or {}
                for key in GROWING_TEXTS:
                    if delta.get(key):
                        message[key] = (message.get(key) or "") + delta[key]
                older = [{"function": delta["function_call"]}] if delta.get("function_call") else []
                for piece in delta.get("tool_calls") or older:
                    _grow_call(calls, piece)
        if finish_reason is None:
            raise StreamCutShort
        if calls:
            message["tool_calls"] = list(calls.values())
        return body | {"choices": [{"message": message, "finish_reason": finish_reason}]}

    def takes_as_stored(self, request: Request) -> bool:
        """Say whether a stored request is a valid body already. Most are, so this is kept cheap."""
        for message in request["messages"]:
            if not message.keys().isdisjoint(PROVIDER_EXTRAS):
                return False
            if isinstance(message.get("content"), list) and message["role"] == "tool":
                return False
        tools = request.get("tools") or ()
        return NOT_PLAIN.isdisjoint(request) and all(len(tool) == 2 and "function" in tool for tool in tools)

    def write_request(self, request: Request, adaptations: Adaptations) -> Request:
        request, can = fit(request, adaptations), adaptations.capabilities
        for message in request["messages"]:
            kept_steps(message, adaptations)
        body = without_provider_extras(request)
        if can.output_cap and any(name in body for name in OUTPUT_CAPS if name != can.output_cap):
            body[can.output_cap] = adaptations.take_output_cap(body)
            adaptations.note(f"the output cap was sent as {can.output_cap}")
        body["messages"] = _with_images_after_results(body["messages"], adaptations)
        if can.thought_signatures:
            body["messages"] = [_signed(message, adaptations) for message in body["messages"]]
        if can.demands_reasoning:
            body["messages"] = [_with_reasoning(message, adaptations) for message in body["messages"]]
        return body


CHAT = ChatCompletions()


def without_provider_extras(request: Request) -> Request:
    """Copy a request without the fields that other APIs added, so that a Chat Completions endpoint takes it."""
    lists = {key: [_plain(each) for each in request[key]] for key in ("messages", "tools") if request.get(key)}
    return _plain(request) | lists


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    if fields.keys().isdisjoint(PROVIDER_EXTRAS):
        return fields
    return {key: value for key, value in fields.items() if key not in PROVIDER_EXTRAS}


def _grow_call(calls: dict[Any, dict[str, Any]], piece: dict[str, Any]) -> None:
    key = piece.get("index")
    if key is None:  # some servers number no calls: an id opens one, and a piece with none goes on with the last
        key = piece.get("id") or next(reversed(calls), 0)
    call = calls.setdefault(key, {"function": {"name": "", "arguments": ""}})
    call |= {name: value for name, value in piece.items() if value and name not in ("index", "function")}
    function = piece.get("function") or {}
    call["function"]["name"] = function.get("name") or call["function"]["name"]
    call["function"]["arguments"] += function.get("arguments") or ""


def _with_images_after_results(messages: list[Message], adaptations: Adaptations) -> list[Message]:
    """Move images from tool results, which hold only text here, to a user message after their unbroken batch."""
    written: list[Message] = []
    for are_results, run in groupby(messages, lambda message: message["role"] == "tool"):
        together = list(run)
        images = [part for each in together if are_results for part in parts_of(each) if part["type"] != "text"]
        if images:
            adaptations.note("images in tool results were moved to a user message")
            together = [*(each | {"content": text_of(each)} for each in together), {"role": "user", "content": images}]
        written += together
    return written


def _with_reasoning(message: Message, adaptations: Adaptations) -> Message:
    """Give a reply the `reasoning_content` that DeepSeek demands back, which another model's replies lack."""
    if message["role"] != "assistant" or message.get("reasoning_content"):
        return message
    adaptations.note("replies in the history were given a placeholder for their reasoning")
    return message | {"reasoning_content": " "}


def _signed(message: Message, adaptations: Adaptations) -> Message:
    """Give a batch's first call a placeholder thought signature if it has none. The other calls need none."""
    calls = message.get("tool_calls")
    if not calls or calls[0].get("extra_content"):
        return message
    adaptations.note("tool calls were given a placeholder thought signature")
    return message | {"tool_calls": [calls[0] | {"extra_content": UNSIGNED}, *calls[1:]]}
