"""A request or response of any of the three APIs, recognised by its content."""

from collections.abc import Callable
from typing import Any, Literal

from tracepin.wire import anthropic, responses, streams
from tracepin.wire.chat import (
    ANTHROPIC_EXTRAS,
    DECODING_PARAMETERS,
    RESPONSES_EXTRAS,
    Reply,
    Request,
    ShapeError,
    read_completion,
)
from tracepin.wire.embeddings import read_embeddings
from tracepin.wire.reading import checked_request, error_of, expecting, picked

Api = Literal["openai-chat", "openai-responses", "anthropic"]
CallApi = Api | Literal["embeddings"]


def api_of_request(body: dict[str, Any]) -> Api:
    if responses.is_request(body):
        return "openai-responses"
    return "anthropic" if anthropic.is_request(body) else "openai-chat"


def api_of_response(body: Any) -> Api | None:
    match body:
        case {"choices": list()}:
            return "openai-chat"
        case {"output": list()}:
            return "openai-responses"
        case {"content": list()}:
            return "anthropic"
    return None


def read_request(body: Any) -> Request:
    if not isinstance(body, dict):
        raise ShapeError("the request is not a JSON object")
    return REQUEST_READERS[api_of_request(body)](body)


def read_response(body: Any) -> Reply:
    """Takes a stream's events too. An error body raises ShapeError: ask `error_of` first to keep a failed call."""
    if isinstance(body, list) or streams.is_event_text(body):
        body = streams.assemble(body)
    if (api := api_of_response(body)) is None:
        raise ShapeError(error_of(body) or "the response has none of choices, output and content")
    with expecting("the response"):
        return RESPONSE_READERS[api](body)


def read_chat_request(body: dict[str, Any]) -> Request:
    request = picked(body, "model", "messages", *DECODING_PARAMETERS)
    if forced := body.get("function_call"):
        request["tool_choice"] = forced if isinstance(forced, str) else {"type": "function", "function": forced}
    return checked_request(request | {"tools": body.get("tools") or body.get("functions")})


def gaps_of(request: Request) -> list[str]:
    """What a request that was read here left with its provider, so that no replay can send it."""
    extras = request.get(RESPONSES_EXTRAS) or request.get(ANTHROPIC_EXTRAS) or {}
    gaps = [
        f"the history is kept by the provider ({key}), and was not recorded"
        for key in (*responses.STORED_HISTORY, "references")
        if key in extras
    ]
    if "prompt" in extras:
        gaps.append("the prompt is kept by the provider, and was not recorded")
    gaps += [
        f"the tool {tool.get('name') or tool.get('type')} is built into the provider, and has no definition"
        for tool in extras.get("tools", ())
    ]
    for message in request["messages"]:
        kept_apart = "parts" in message.get(RESPONSES_EXTRAS, ()) or "blocks" in message.get(ANTHROPIC_EXTRAS, ())
        if kept_apart and message["role"] != "assistant":
            return [*gaps, "a message holds a file or other content that only its provider can read"]
    return gaps


REQUEST_READERS: dict[Api, Callable[[Any], Request]] = {
    "openai-chat": read_chat_request,
    "openai-responses": responses.read_request,
    "anthropic": anthropic.read_request,
}
RESPONSE_READERS: dict[CallApi, Callable[[Any], Reply]] = {
    "embeddings": read_embeddings,
    "openai-chat": read_completion,
    "openai-responses": responses.read_response,
    "anthropic": anthropic.read_response,
}
