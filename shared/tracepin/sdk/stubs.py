"""A decorated tool in a replay: it asks tracepin for the recorded result."""

import os
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from sys import modules
from typing import Any

from tracepin import codec
from tracepin.sdk.plain import annotation, as_annotated

TOOL_URL_VARIABLE = "TRACEPIN_REPLAY_TOOL_URL"  # processes that the agent starts inherit it, and are stubbed too

registered: set[str] = set()


class ReplayStopped(BaseException):
    """Not an `Exception`, so that the agent's own handlers let it through."""


class ToolError(Exception):
    """A recorded failure whose own class is not at hand, or a call that the recording cannot answer."""


def is_replay() -> bool:
    return TOOL_URL_VARIABLE in os.environ


def ask(
    name: str, function: Callable[..., Any], arguments: dict[str, Any], defaults: dict[str, Any]
) -> tuple[bool, Any]:
    """Whether it was answered, and the result. Only tracepin's express word lets the real function run."""
    body = codec.encode({"name": name, "arguments": arguments, "defaults": defaults})
    request = urllib.request.Request(os.environ[TOOL_URL_VARIABLE], body, {"Content-Type": "application/json"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            reply = codec.decode(response.read())
    except (OSError, ValueError):
        reply = None
    kind = annotation(function, "return")
    match reply:
        case {"result": result}:
            return True, as_annotated(result, kind)
        case {"text": str(text)}:
            with suppress(ValueError):
                return True, text if kind is str else as_annotated(codec.decode(text), kind)
            return True, text
        case {"error": message}:
            raise _as_raised(message, reply.get("type") or "")
        case {"live": True}:
            return False, None
    raise ReplayStopped(f"the replay stopped at the tool {name}")


def _as_raised(message: str, qualified_name: str) -> Exception:
    """Only among classes that the agent has loaded: a recording can make it import nothing."""
    module, _, name = qualified_name.partition(":")
    with suppress(Exception):
        kind: Any = reduce(getattr, name.split("."), modules[module])
        if issubclass(kind, Exception):
            error: Exception = kind.__new__(kind, message)
            return error
    return ToolError(message)
