"""A conversation log: one whole conversation in OpenAI chat shape, which gives a call for each assistant message."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from tracepin import codec
from tracepin.traces.schema import Call, Trace
from tracepin.wire.chat import (
    DECODING_PARAMETERS,
    NUMERIC_PARAMETERS,
    Message,
    Request,
    ShapeError,
    read_messages,
    read_number,
    read_tools,
    read_usage,
)

MAX_MESSAGES = 5000
TIME_KEYS = ("timestamp", "created_at", "created")
READ_KEYS = {"id", "model", "messages", "tools", "functions", "usage", "latency_ms", "metadata", *DECODING_PARAMETERS}
LATEST_EPOCH_S = 1e11  # a larger number counts milliseconds


def read(record: dict[str, Any]) -> Trace:
    messages = read_messages(record["messages"])
    if len(messages) > MAX_MESSAGES:
        raise ShapeError(f"the conversation has over {MAX_MESSAGES} messages, which is the limit")
    numbers = {key: read_number(record[key]) for key in (*NUMERIC_PARAMETERS, "latency_ms") if key in record}
    settings = _settings(record | numbers)
    calls = [
        Call(_request(settings, messages[:index], message), message)
        for index, message in enumerate(messages)
        if message["role"] == "assistant"
    ]
    if not calls:
        raise ShapeError("the conversation has no assistant message")
    time_key, started_at = _start(record)
    metadata = record.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise ShapeError("metadata must be an object")
    others = {key: value for key, value in record.items() if key not in READ_KEYS and key != time_key}
    latency_ms, usage = numbers.get("latency_ms"), read_usage(record.get("usage"))
    unread = [key for key, value in (*numbers.items(), ("usage", usage)) if value is None and record.get(key)]
    return Trace(
        id=codec.fingerprint(record)[:16] if record.get("id") in (None, "") else str(record["id"]),
        calls=calls,
        started_at=started_at,
        metadata=others | metadata,
        usage=usage,
        latency_ms=float(latency_ms) if latency_ms and latency_ms > 0 else None,
        notes=[f"{key} could not be read, and was left out" for key in unread],
    )


def _settings(record: dict[str, Any]) -> Request:
    settings = {key: record[key] for key in ("model", *DECODING_PARAMETERS) if record.get(key) is not None}
    if not isinstance(settings.get("model", ""), str):
        raise ShapeError("model must be text")
    if tools := record.get("tools") or record.get("functions"):
        settings["tools"] = read_tools(tools)
    return settings


def _request(settings: Request, history: list[Message], response: Message) -> Request:
    request = settings | {"messages": history}
    if request.get("tool_choice") not in (None, "auto", "none") and not response.get("tool_calls"):
        del request["tool_choice"]  # a call that gave text cannot have been forced to a tool
    return request


def _start(record: dict[str, Any]) -> tuple[str | None, datetime | None]:
    """The key that gives the time, and that time. One that cannot be read stays in the metadata."""
    for key in TIME_KEYS:
        with suppress(ValueError, OverflowError, OSError):
            match record.get(key):
                case int() | float() as number:
                    return key, datetime.fromtimestamp(number / 1000 if number > LATEST_EPOCH_S else number, UTC)
                case str() as text:
                    time = datetime.fromisoformat(text)
                    return key, time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    return None, None
