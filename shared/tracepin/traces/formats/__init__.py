"""The readers of log formats, one for each. A record's format is recognised by its content."""

import re
from collections.abc import Callable
from typing import Any

from tracepin.model.chat import ShapeError
from tracepin.model.trace import Trace
from tracepin.traces.formats import cloud_logs, conversation, exported, plain, request_log, sharegpt

MAX_KEYS_SHOWN = 8
PLAIN_NAME = re.compile(r"[A-Za-z_@][A-Za-z_. ]{0,23}\d?")  # Any other key might be a credential, or someone's data.


def read_trace(record: Any) -> Trace:
    """Read a record of any known format as a trace, or raise a ValueError that says what is wrong with it."""
    if (read := reader_of(record)) is None:
        raise ShapeError(f"the record is {described(record)}, which is in no known format")
    return read(record)


def reader_of(record: Any) -> Callable[[Any], Trace] | None:
    if conversation.is_bare(record):
        return lambda messages: conversation.read({"messages": messages})
    if not isinstance(record, dict):
        return None
    formats = (
        (_is_exported, exported.read),
        (plain.is_recording, plain.read),
        (request_log.is_exchange, request_log.read),
        (cloud_logs.is_bedrock, cloud_logs.read_bedrock),
        (cloud_logs.is_vertex, cloud_logs.read_vertex),
        (sharegpt.recognises, _read_sharegpt),
        (conversation.recognises, conversation.read),
    )
    return next((read for recognises, read in formats if recognises(record)), None)


def _is_exported(record: dict[str, Any]) -> bool:
    return "calls" in record


def _read_sharegpt(record: dict[str, Any]) -> Trace:
    return conversation.read(sharegpt.as_conversation(record))


def described(value: Any) -> str:
    """Say what kind of JSON value this is, without quoting its content."""
    if not isinstance(value, dict):
        return "a JSON list" if isinstance(value, list) else "a bare JSON value"
    names = [key for key in value if PLAIN_NAME.fullmatch(key)][:MAX_KEYS_SHOWN]
    more = " and others" if len(names) < len(value) else ""
    return f"a JSON object with the keys {', '.join(names)}{more}" if names else "a JSON object"
