"""Put the chunks of a streamed chat completion together as one body."""

from typing import Any

from tracepin.apis.streams import Event, StreamCutShort

GROWING_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")


def assemble(events: list[Event]) -> dict[str, Any]:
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


def _grow_call(calls: dict[Any, dict[str, Any]], piece: dict[str, Any]) -> None:
    key = piece.get("index")
    if key is None:  # some servers number no calls: an id opens one, and a piece with none goes on with the last
        key = piece.get("id") or next(reversed(calls), 0)
    call = calls.setdefault(key, {"function": {"name": "", "arguments": ""}})
    call |= {name: value for name, value in piece.items() if value and name not in ("index", "function")}
    function = piece.get("function") or {}
    call["function"]["name"] = function.get("name") or call["function"]["name"]
    call["function"]["arguments"] += function.get("arguments") or ""
