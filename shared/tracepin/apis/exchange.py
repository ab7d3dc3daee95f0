"""Read a request, a response or a stream of any API, which is recognised by its content."""

from typing import Any

from tracepin.apis import streams
from tracepin.apis.adapter import ModelApi
from tracepin.apis.openai_chat import CHAT
from tracepin.apis.reading import STORED_HISTORY, error_of, expecting
from tracepin.apis.registry import APIS
from tracepin.model.chat import PROVIDER_EXTRAS, Reply, Request, ShapeError
from tracepin.model.gaps import GapKind


def api_of_request(body: dict[str, Any]) -> ModelApi:
    return next(api for api in APIS.values() if api.is_request(body))


def api_of_response(body: Any) -> ModelApi | None:
    if not isinstance(body, dict):
        return None
    # A gateway may log other fields beside `choices`, so those decide first.
    return next((api for api in (CHAT, *APIS.values()) if api.is_response(body)), None)


def read_request(body: Any) -> Request:
    if not isinstance(body, dict):
        raise ShapeError("the request is not a JSON object")
    return api_of_request(body).read_request(body)


def read_response(body: Any) -> Reply:
    """Read a response, or a stream's events. An error body raises ShapeError; `error_of` tells one beforehand."""
    if isinstance(body, list) or streams.is_event_text(body):
        body = assemble_stream(body)
    if (api := api_of_response(body)) is None:
        raise ShapeError(error_of(body) or "the response has none of choices, output, content and candidates")
    with expecting("the response"):
        return api.read_response(body)


def assemble_stream(stream: str | list[Any]) -> dict[str, Any]:
    """Give the body that a streamed call would have had unstreamed. A stream that failed gives its error body."""
    with expecting("the stream"):
        events = streams.events_of(stream)
        for event in events:
            if event.get("error") or event.get("type") == "error":
                return {"error": event.get("error") or event}
        claimants = (api for api in APIS.values() if api.is_stream(events))
        return next(claimants, CHAT).assemble_stream(events)


def gaps_of(request: Request) -> list[str]:
    """List the gaps in a request that was read here: the parts that its provider kept, which no replay can send."""
    extras = {name: value for key in PROVIDER_EXTRAS for name, value in request.get(key, {}).items()}
    gaps = [GapKind.PROVIDER_HISTORY.gap(key) for key in (*STORED_HISTORY, "references") if key in extras]
    if "prompt" in extras:
        gaps.append(GapKind.PROVIDER_PROMPT.gap())
    gaps += [GapKind.PROVIDER_TOOL.gap(tool.get("name") or tool.get("type")) for tool in extras.get("tools", ())]
    for message in request["messages"]:
        kept_apart = any(name in message.get(key, ()) for key in PROVIDER_EXTRAS for name in ("parts", "blocks"))
        if kept_apart and message["role"] != "assistant":
            return [*gaps, GapKind.PROVIDER_CONTENT.gap()]
    return gaps
