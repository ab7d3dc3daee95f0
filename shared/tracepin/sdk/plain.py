"""Convert Python values to JSON's types, and back."""

import inspect
import typing
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import msgspec

FRAMEWORKS_OWN = ("RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime", "Runtime")


def _dumped(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError


def plain(value: Any) -> Any:
    """Copy a value into JSON's types. This never raises: a value that JSON cannot hold is kept as text."""
    with suppress(Exception):
        return msgspec.to_builtins(value, str_keys=True, enc_hook=_dumped)
    with suppress(Exception):
        return str(value)
    return None


def plain_arguments(
    signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any], ignore: Collection[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Give a call's arguments by name, and the function's defaults. Values that JSON cannot hold are left out."""
    try:
        given = dict(signature.bind(*args, **kwargs).arguments)
    except TypeError:  # the function itself will say so
        given = dict(kwargs)
    parameters = signature.parameters.values()
    for spread in (each.name for each in parameters if each.kind is each.VAR_KEYWORD):
        given |= given.pop(spread, {})
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}

    def kept(values: dict[str, Any]) -> dict[str, Any]:
        copies = {}
        for name, value in values.items():
            if name not in (*ignore, "self", "cls") and type(value).__name__ not in FRAMEWORKS_OWN:
                with suppress(Exception):
                    copies[name] = msgspec.to_builtins(value, str_keys=True, enc_hook=_dumped)
        return copies

    return kept(given), kept(defaults)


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
