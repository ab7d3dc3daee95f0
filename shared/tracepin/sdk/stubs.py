"""Stubs for decorated tools in a replay, which ask tracepin for the recorded result."""

import gc
import inspect
import os
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import reduce
from http.client import HTTPConnection, HTTPException
from sys import modules
from types import CellType, FrameType
from typing import Any, NoReturn
from urllib.parse import urlsplit

from tracepin import codec
from tracepin.sdk.plain import Arguments, annotation, as_annotated

TOOL_URL_VARIABLE = "TRACEPIN_REPLAY_TOOL_URL"  # processes that the agent starts inherit it, and are stubbed too

registered: set[str] = set()
defaults: dict[str, dict[str, Any]] = {}  # of each decorated tool's parameters
asked: list[str] = []  # the tools that this process has called in its replay
framework_tools: set[str] = set()  # those that were declared, and not decorated
case: dict[str, Any] = {}  # the one that this process is replaying
refusal: str | None = None  # why a hook has found that it cannot be replayed


class ReplayStopped(BaseException):
    """Ends a replay inside the agent. It is not an `Exception`, so that the agent's own handlers let it through."""


class ToolError(Exception):
    """A recorded failure whose own class is not at hand, or a call that the recording cannot answer."""


def is_replay() -> bool:
    return TOOL_URL_VARIABLE in os.environ


def declare(names: Iterable[str]) -> None:
    """Let a model call these tools of a framework's. Each must go through `tool_call`, or touch nothing."""
    new = set(names) - registered
    registered.update(new)
    framework_tools.update(new)
    if new and case:
        post({"stubbed_tools": sorted(new)})


def post(message: dict[str, Any]) -> Any:
    url = urlsplit(os.environ[TOOL_URL_VARIABLE])
    with suppress(OSError, HTTPException, ValueError), closing(HTTPConnection(url.netloc)) as connection:
        connection.request("POST", url.path, codec.encode(message), {"Content-Type": "application/json"})
        return codec.decode(connection.getresponse().read())
    return None


def ask(name: str, function: Callable[..., Any], arguments: Arguments) -> tuple[bool, Any]:
    """Ask tracepin for a tool call's result, and give whether it answered, and the result.

    The real function runs only if tracepin expressly says that it may.
    """
    given, own_defaults, unrecordable = arguments
    reply = post({"name": name, "arguments": given, "defaults": own_defaults, "unrecordable": unrecordable})
    asked.append(name)
    kind = annotation(function, "return")
    match reply:
        case {"result": result}:
            return True, as_annotated(result, kind)
        case {"text": str(text)}:
            with suppress(ValueError):
                return True, text if kind is str else as_annotated(codec.decode(text), kind)
            return True, text
        case {"error": message}:
            # What production ran as a script is imported here, under its own name.
            raise as_raised(message, (reply.get("type") or "").replace("__main__:", f"{function.__module__}:"))
        case {"live": True}:
            return False, None
    raise ReplayStopped(f"the replay stopped at the tool {name}")


def as_raised(message: str, qualified_name: str) -> Exception:
    """Rebuild a recorded exception. Only loaded classes are used, so that a recording cannot cause an import."""
    module, _, name = qualified_name.partition(":")
    with suppress(Exception):
        kind: Any = reduce(getattr, name.split("."), modules[module])
        if issubclass(kind, Exception):
            return _saying(kind, message)
    return ToolError(message)


def _saying(kind: type[Exception], message: str) -> Exception:
    """Make an exception whose text is exactly the recorded message, since agents pass that on to the model."""
    with suppress(Exception):
        if str(error := kind(message)) == message:
            return error
    # Its constructor wants more than was recorded, or rewords it.
    namesake: type[Exception] = type(kind.__name__, (kind,), {"__str__": lambda _: message})
    return namesake.__new__(namesake, message)


def register(name: str, function: Callable[..., Any], decorating: FrameType) -> None:
    """Register a stubbed tool. In a replay, refuse one that an earlier decorator holds and could run for real."""
    if is_replay() and _is_being_defined(function, decorating):
        # Arguments on their way here are in tuples, and a wrapper may refer to itself through a cell.
        passing = (tuple, CellType, FrameType)
        if any(not isinstance(holder, passing) for holder in gc.get_referrers(function)):
            raise TypeError(
                f"another decorator wrapped the real {name} first, so a replay could run it; "
                "put @tracepin.tool directly above its def"
            )
    registered.add(name)


def _is_being_defined(function: Callable[..., Any], frame: FrameType) -> bool:
    """Say whether the function comes straight from a decorated `def`. Any other is already held by its name."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or not any(each is code for each in frame.f_code.co_consts):
        return False
    return code.co_firstlineno <= frame.f_lineno <= max(line or 0 for *_, line in code.co_lines())


def refuse(why: str) -> NoReturn:
    """End the whole run with this message, even if the agent catches the error."""
    global refusal
    refusal = refusal or why
    raise ToolError(why)
