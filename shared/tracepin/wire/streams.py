"""A streamed response, put together as the body that the same call would have given unstreamed."""

import re
from typing import Any

from tracepin import codec
from tracepin.wire.chat import ShapeError
from tracepin.wire.reading import expecting, given, picked

Event = dict[str, Any]

DATA_LINE = re.compile(r"^data: ?(\{[^\n]*)", re.MULTILINE)
LAST_RESPONSES_EVENTS = ("response.completed", "response.incomplete", "response.failed")
GROWING_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")


class StreamCutShort(ShapeError):
    def __init__(self) -> None:
        super().__init__("the stream ends before the response does")


def is_event_text(value: Any) -> bool:
    return isinstance(value, str) and value.lstrip().startswith(("data:", "event:", ":")) and "data:" in value


def assemble(stream: str | list[Any]) -> dict[str, Any]:
    """From server-sent events as text, or a list of their payloads. A stream that failed gives its error body."""
    with expecting("the stream"):
        events = _events(stream)
        for event in events:
            if event.get("error") or event.get("type") == "error":
                return {"error": event.get("error") or event}
        kinds = {str(event.get("type")) for event in events}
        if "message_start" in kinds:
            return _anthropic(events)
        if any(kind.startswith("response.") for kind in kinds):
            return _responses(events)
        return _chat(events)


def _events(stream: str | list[Any]) -> list[Event]:
    events: list[Event] = []
    for piece in [stream] if isinstance(stream, str) else stream:
        if not isinstance(piece, str):
            events.append(piece)
            continue
        try:
            events += map(codec.decode, [piece] if piece.startswith("{") else DATA_LINE.findall(piece))
        except ValueError:
            raise StreamCutShort from None
    return events


def _responses(events: list[Event]) -> dict[str, Any]:
    last = next((event for event in events if event.get("type") in LAST_RESPONSES_EVENTS), None)
    if last is None:
        raise StreamCutShort
    done = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
    return {**last["response"], "output": last["response"].get("output") or done}


def _anthropic(events: list[Event]) -> dict[str, Any]:
    message: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                message = dict(event["message"])
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                block = blocks[event["index"]]
                for key, more in picked(event["delta"], "text", "thinking", "signature", "partial_json").items():
                    block[key] = (block.get(key) or "") + more
            case "message_delta":
                usage = (message.get("usage") or {}) | given(event.get("usage") or {})  # the counts are cumulative
                message |= given(event["delta"]) | {"usage": usage}
    if not message.get("stop_reason"):
        raise StreamCutShort
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            try:
                block["input"] = codec.decode(arguments)
            except ValueError:
                block["input"] = arguments  # the output cap fell inside them
    return message | {"content": list(blocks.values())}


def _chat(chunks: list[Event]) -> dict[str, Any]:
    body: dict[str, Any] = {}
    message: dict[str, Any] = {"role": "assistant", "content": None}
    calls: dict[Any, dict[str, Any]] = {}
    finish_reason = None
    for chunk in chunks:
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


def _grow_call(calls: dict[Any, dict[str, Any]], piece: dict[str, Any]) -> None:
    key = piece.get("index")
    if key is None:  # some servers number no calls: an id opens one, and a piece with none goes on with the last
        key = piece.get("id") or next(reversed(calls), 0)
    call = calls.setdefault(key, {"function": {"name": "", "arguments": ""}})
    call |= {name: value for name, value in piece.items() if value and name not in ("index", "function")}
    function = piece.get("function") or {}
    call["function"]["name"] = function.get("name") or call["function"]["name"]
    call["function"]["arguments"] += function.get("arguments") or ""
