"""Put right what a producer wrote down in its own way, in a trace of any format.

This follows the reading of a record, since a logged call's id is a digest of what was read and must not change.
Messages are changed in place, because the calls of a conversation share them.
"""

from itertools import takewhile
from typing import Any

from tracepin.apis.openai_responses.read import TEXT_PARTS
from tracepin.apis.reading import is_unset, non_null, text_part
from tracepin.model.chat import (
    DECODING_PARAMETERS,
    Message,
    asks_for_tools,
    read_message,
    read_messages,
    tool_schemas,
)
from tracepin.model.trace import Call, Trace
from tracepin.traces.spans.messages import NO_CONTENT, calls_in_text, converse_image
from tracepin.traces.spans.span import first

RECORDER_SOURCE = "recorder"  # tracepin's own, which keeps each call as it was sent
IMAGE_KINDS = ("image", "image_url", "input_image")


def mend(trace: Trace) -> None:
    """Drop parameters that were never set, and give content parts and tool calls their chat shape."""
    if trace.source == RECORDER_SOURCE:
        return
    messages = distinct_messages(trace)
    for message in messages:
        if isinstance(message.get("content"), list):
            message["content"] = [_in_chat_shape(part) for part in message["content"] if not _is_reasoning(part)] or ""
    has_written_calls = any(map(_written_calls, messages))
    for call in trace.calls:
        for key in call.request.keys() & DECODING_PARAMETERS:
            if is_unset(key, call.request[key]):
                del call.request[key]
        if has_written_calls:
            call.request["messages"] = read_messages(with_written_calls(call.request["messages"]))
            read_written_response(call)


def distinct_messages(trace: Trace) -> list[Message]:
    """List a trace's messages and responses. One that several calls share is listed once."""
    found: dict[int, Message] = {}
    for call in trace.calls:
        history = call.request["messages"]
        found.update(zip(map(id, history), history, strict=True))
        if call.response:
            found[id(call.response)] = call.response
    return list(found.values())


def _is_reasoning(part: dict[str, Any]) -> bool:
    """Say whether a part is a framework's record of reasoning. Mistral's `thinking` is sent back, so it stays."""
    return part["type"] != "thinking" and bool(NO_CONTENT.fullmatch(str(part["type"])))


def _in_chat_shape(part: dict[str, Any]) -> dict[str, Any]:
    kind = part["type"]
    if kind in TEXT_PARTS and (kind != "text" or part.get("text") is None):
        text = first(part, "text", "value", "content")
        return text_part(text) if isinstance(text, str) else part
    if kind in IMAGE_KINDS and not isinstance(part.get("image_url"), dict):
        url = converse_image(part) or first(part, "image_url", "image", "url", "value")
        return {"type": "image_url", "image_url": {"url": url}} if isinstance(url, str) else part
    return non_null(part) | {"type": kind}  # A data frame gives each part the keys of all the others.


def _written_calls(message: Message) -> list[dict[str, Any]]:
    """Give the tool calls that a message's text spells out. Koog gives such a message the role of a result."""
    if message["role"] not in ("assistant", "tool") or message.get("tool_calls") or message.get("tool_call_id"):
        return []
    calls = calls_in_text(message.get("content"))
    if calls and message["role"] == "tool" and not (calls[0]["id"] and '"function"' in message["content"]):
        return []
    return calls


def with_written_calls(history: list[Message]) -> list[Message]:
    """Read tool calls that were written as text. The results that follow them show that they were calls."""
    backwards: list[Message] = []
    for message in reversed(history):
        following = backwards[-1] if backwards else {}
        is_answered = following.get("role") == "tool"
        calls = _written_calls(message) if is_answered or following.get("tool_calls") else []
        if calls and is_answered:
            _take_calls(message, calls)
        elif calls and all(call["id"] for call in calls):  # one of a batch
            backwards[-1] = following | {"tool_calls": [*calls, *following["tool_calls"]]}
            continue
        backwards.append(message)
    return backwards[::-1]


def with_call_ids(history: list[Message]) -> list[Message]:
    """Give tool calls that were logged under their Responses item's id the ids of the results that follow them."""
    mended = list(history)
    for place, message in enumerate(history):
        calls = message.get("tool_calls")
        if calls and all(str(call.get("id")).startswith("fc_") for call in calls):
            results = takewhile(lambda later: later["role"] == "tool", history[place + 1 :])
            ids = [result.get("tool_call_id") for result in results]
            if len(ids) == len(calls) and all(str(each).startswith("call_") for each in ids):
                renamed = [call | {"id": each} for call, each in zip(calls, ids, strict=True)]
                mended[place] = message | {"tool_calls": renamed}
    return mended


def read_written_response(call: Call) -> None:
    """Read a response's text as tool calls if the finish reason says so, or if it has ids and names offered tools."""
    if call.response and (calls := _written_calls(call.response)):
        offered = tool_schemas(call.request)
        are_offered = all(each["id"] and each["function"]["name"] in offered for each in calls)
        if asks_for_tools(call.finish_reason) or (are_offered and not call.finish_reason):
            _take_calls(call.response, calls)


def _take_calls(message: Message, calls: list[dict[str, Any]]) -> None:
    message |= read_message({"role": "assistant", "content": None, "tool_calls": calls})
