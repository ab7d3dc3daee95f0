"""What the readers of all APIs share."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tracepin.model.chat import (
    NUMERIC_PARAMETERS,
    Message,
    Request,
    ShapeError,
    read_messages,
    read_number,
    read_tools,
)

Part = dict[str, Any]

STORED_HISTORY = ("previous_response_id", "conversation")  # With these, the provider holds the messages.
WHOLE_NUMBERS = ("max_tokens", "max_completion_tokens", "seed", "top_k")  # data frames write them as 1024.0
# How Python, JavaScript, the vendors' SDKs and OTLP render a value that was never given.
UNSET = re.compile(
    r"None|null|undefined|[Nn]a[Nn]|inf|Infinity|NOT_GIVEN|NotGiven|UNSET|Unset\(\)|PydanticUndefined"
    r"|<[\w.]*(NOT_GIVEN|NotGiven|Omit)\b.*>|\{\s*\"arrayValue\":\s*\{\s*(\"values\":\s*\[\]\s*)?\}\s*\}"
)
LEAST_VALUES = {"max_tokens": 1, "max_completion_tokens": 1, "temperature": 0, "top_p": 0}


@contextmanager
def expecting(what: str) -> Iterator[None]:
    """Turn lookup and type errors into a ShapeError, so that a reader can assume the documented shape."""
    try:
        yield
    except KeyError as error:
        raise ShapeError(f"{what} lacks the key {str(error)[:40]}") from None
    except (TypeError, AttributeError, IndexError):
        raise ShapeError(f"{what} holds a value of a kind that its API does not allow") from None


def non_null(fields: Mapping[str, Any], *, but: Collection[str] = ()) -> dict[str, Any]:
    """Copy the fields, except those in `but` and the nulls, which is how SDKs dump fields that were never set."""
    return {key: value for key, value in fields.items() if value is not None and key not in but}


def objects_in(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def picked(fields: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: fields[key] for key in keys if fields.get(key) is not None}


def with_extras(value: dict[str, Any], key: str, extras: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: extra for name, extra in extras.items() if extra not in (None, [], {})}
    return value | {key: kept} if kept else value


def text_part(text: str) -> Part:
    return {"type": "text", "text": text}


def as_parts(content: Any) -> list[Part]:
    """Give content as a list of parts. Every API takes a string in place of a lone text part."""
    return [text_part(content)] if isinstance(content, str) else list(content or ())


def content_of(parts: list[Part]) -> str | list[Part]:
    """Give parts as content. A lone text becomes a string, so that a message reads the same however it was spelt."""
    if not parts:
        return ""
    return parts[0]["text"] if len(parts) == 1 and parts[0]["type"] == "text" else parts


def tool_call(call_id: Any, name: Any, arguments: Any) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def assistant_message(text: str, calls: list[dict[str, Any]]) -> Message:
    if calls:
        return {"role": "assistant", "content": text or None, "tool_calls": calls}
    return {"role": "assistant", "content": text}


def text_or_none(value: Any) -> str | None:
    return str(value) if value else None


def is_unset(name: str, value: Any) -> bool:
    """Say whether a parameter's value is a producer's way to say that it was not set, such as a limit of -1."""
    if isinstance(value, str):
        return bool(UNSET.fullmatch(value)) or (not value and name in NUMERIC_PARAMETERS)
    if isinstance(value, int | float):
        return value < LEAST_VALUES.get(name, value) or (name, value) == ("seed", -1)
    return value in ({"arrayValue": {}}, {"arrayValue": {"values": []}})


def checked_request(fields: Request) -> Request:
    # A mark in the place of a number or a list would be refused below. Others are dropped when a trace is mended.
    texts = (key for key in (*NUMERIC_PARAMETERS, "tools") if isinstance(fields.get(key), str))
    fields = fields | {key: None for key in texts if is_unset(key, fields[key])}
    request = non_null(fields, but=("tools",)) | {"messages": read_messages(fields.get("messages"))}
    if not isinstance(request.get("model", ""), str):
        raise ShapeError("model must be text")
    for key in NUMERIC_PARAMETERS:
        if key in request:
            if (number := read_number(request[key])) is None:
                raise ShapeError(f"{key} is {str(request[key])[:40]!r}, which is not a number")
            request[key] = int(number) if key in WHOLE_NUMBERS else number
    return request | {"tools": read_tools(fields["tools"])} if fields.get("tools") else request


def error_of(body: Any) -> str | None:
    """Give the error that a body reports, if any. Every API puts it under `error`, some even with status 200."""
    error = body.get("error") if isinstance(body, dict) else None
    if isinstance(error, dict) and error:
        kind = error.get("code") or error.get("type")
        message = error_of(error) or error.get("message") or "the call failed"
        return f"{message} [{kind}]" if kind else str(message)
    return text_or_none(error)
