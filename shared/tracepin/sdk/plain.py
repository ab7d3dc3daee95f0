"""Convert Python values to JSON's types, and back."""

import inspect
import os
import re
import typing
from collections import deque
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from numbers import Real
from typing import Any, NamedTuple

import msgspec

from tracepin import codec
from tracepin.sdk.warning import warn

# Frameworks hand these to a tool by themselves, so they are no part of its call.
FRAMEWORKS_OWN = ("RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime", "Runtime", "RunnableConfig")
# LangGraph marks these inside `Annotated`. One field of the state, such as a customer's id, is a part of the call.
LANGGRAPHS_OWN = ("InjectedState", "InjectedStore", "InjectedToolCallId")
INJECTED_IN_TEXT = re.compile(rf"({'|'.join(LANGGRAPHS_OWN)})(\(('messages')?\))?]")
CONVERSIONS: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,  # A subclass may print itself otherwise.
    int: int,
    Real: float,
    Mapping: dict,
    deque: list,
    os.PathLike: os.fspath,
}


class Arguments(NamedTuple):
    given: dict[str, Any]
    defaults: dict[str, Any]
    unrecordable: dict[str, str]  # the type of each one that JSON cannot hold


def _simplified(value: Any) -> Any:
    """Take a value that msgspec does not know one step nearer to JSON's types."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", fallback=to_json)
    for method in ("to_dict", "tolist"):  # pandas and numpy
        if hasattr(value, method):
            return getattr(value, method)()
    for kind, convert in CONVERSIONS.items():
        if isinstance(value, kind):
            return convert(value)
    raise TypeError(type(value).__name__)


def to_json(value: Any) -> Any:
    """Copy a value into JSON's types, or raise if it holds something that JSON cannot."""
    return msgspec.to_builtins(value, str_keys=True, enc_hook=_simplified)


def plain(value: Any) -> Any:
    """Copy a result into JSON's types. This never raises: what JSON cannot hold is kept as text, with a warning."""
    with suppress(Exception):
        return to_json(value)
    warn(f"a {type(value).__name__} was recorded as text", "return plain data, a dataclass or a pydantic model")
    with suppress(Exception):
        return str(value)
    return None


def answer_text(result: Any) -> str:
    value = plain(result)
    return value if isinstance(value, str) else codec.encode_text(value)


def plain_arguments(
    signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any], ignore: Collection[str]
) -> Arguments:
    try:
        given = dict(signature.bind(*args, **kwargs).arguments)
    except TypeError:  # the function itself will say so
        given = dict(kwargs)
    parameters = signature.parameters.values()
    for spread in (each.name for each in parameters if each.kind is each.VAR_KEYWORD):
        given |= given.pop(spread, {})
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    injected = (each.name for each in parameters if _is_injected(each.annotation))
    left_out = {*ignore, *injected, "cls"}
    instance = given.get("self")
    if not (is_dataclass(instance) or hasattr(instance, "model_dump")):  # Only these hold data, such as an amount.
        left_out.add("self")

    arguments = Arguments({}, {}, {})
    for values, copies in ((given, arguments.given), (defaults, arguments.defaults)):
        for name, value in values.items():
            if name in left_out or type(value).__name__ in FRAMEWORKS_OWN:
                continue
            try:
                copies[name] = to_json(value)
            except Exception:
                if values is given and name != "self":  # An instance that holds a client is a service.
                    arguments.unrecordable[name] = type(value).__name__
    return arguments


def _is_injected(annotated: Any) -> bool:
    if isinstance(annotated, str):
        return bool(INJECTED_IN_TEXT.search(annotated)) or annotated.partition("[")[0] in FRAMEWORKS_OWN
    for mark in getattr(annotated, "__metadata__", ()):
        name = getattr(mark, "__name__", type(mark).__name__)
        if name in LANGGRAPHS_OWN and getattr(mark, "field", None) in (None, "messages"):
            return True
    return getattr(annotated, "__name__", "") in FRAMEWORKS_OWN


def annotation(function: Callable[..., Any], name: str) -> Any:
    """Give the annotated type of a parameter or of `return`, or `Any` if it is unknown."""
    with suppress(Exception):
        return typing.get_type_hints(function).get(name, Any)
    return Any


def as_annotated(value: Any, kind: Any) -> Any:
    """Turn a JSON value back into its annotated type, such as a datetime, dataclass or pydantic model, if it fits."""
    with suppress(Exception):
        return msgspec.convert(value, kind, str_keys=True, dec_hook=lambda model, given: model.model_validate(given))
    return value
