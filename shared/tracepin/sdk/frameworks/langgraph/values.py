"""Turns a graph's values into JSON that redaction can see into, and back.

The JSON mirrors what LangGraph's serializer writes, so that it is LangGraph that rebuilds each object, in its strict
mode: it imports and calls nothing but its own safe types and the classes that it is given.
"""

from collections.abc import Collection
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde._msgpack import SAFE_MSGPACK_TYPES
from langgraph.checkpoint.serde.jsonplus import EXT_PYDANTIC_V2, JsonPlusSerializer

ClassName = tuple[str, ...]  # a module, and a name in it

OBJECT, PAIRS, BYTES = "$object", "$pairs", "$bytes"
SECRET: ClassName = ("pydantic.types", "SecretStr")
ANY_KEYS = ormsgpack.OPT_NON_STR_KEYS

_writer = JsonPlusSerializer()


class UnknownClass(Exception):
    """A recording names a class that may not be rebuilt."""


class _Object(dict[str, Any]):
    """An object that is in JSON's types already."""


def dump(value: Any) -> Any:
    return _to_json(_unpack(_writer.dumps_typed([value])[1]))[0]


def _unpack(packed: bytes) -> Any:
    return ormsgpack.unpackb(packed, ext_hook=_described, option=ANY_KEYS)


def _described(code: int, packed: bytes) -> _Object:
    parts = _to_json(_unpack(packed))
    if code > EXT_PYDANTIC_V2:  # These name no class.
        return _Object({OBJECT: code, "value": parts})
    module, name, *rest = parts
    return _Object(
        {OBJECT: code, "type": f"{module}:{name}", "value": ["secret"] if (module, name) == SECRET else rest}
    )


def _to_json(value: Any) -> Any:
    if isinstance(value, _Object):
        return dict(value)
    if isinstance(value, list | tuple):
        return [_to_json(each) for each in value]
    if isinstance(value, bytes):
        return {BYTES: value.decode("latin-1")}
    if not isinstance(value, dict):
        return value
    if all(isinstance(key, str) and key not in (OBJECT, PAIRS, BYTES) for key in value):
        return {key: _to_json(each) for key, each in value.items()}
    return {PAIRS: _to_json(list(value.items()))}


def load(value: Any, classes: Collection[ClassName], *, or_plain: bool = False) -> Any:
    """Rebuild a value. Any other class raises `UnknownClass`, or with `or_plain` comes back as its plain data."""
    allowed = {*SAFE_MSGPACK_TYPES, SECRET, *classes}

    def find(recorded: str) -> ClassName:
        module, _, name = recorded.partition(":")
        if (module, name) in allowed:
            return module, name
        # The class may have moved, or production may have run its module as a script.
        if len(namesakes := [each for each in classes if each[-1] == name]) == 1:
            return namesakes[0]
        if or_plain:
            return module, name
        raise UnknownClass(name)

    def packable(part: Any) -> Any:
        if isinstance(part, list):
            return [packable(each) for each in part]
        if not isinstance(part, dict):
            return part
        if BYTES in part:
            return part[BYTES].encode("latin-1", errors="replace")
        if PAIRS in part:
            return {tuple(key) if isinstance(key, list) else packable(key): packable(each) for key, each in part[PAIRS]}
        if OBJECT in part:
            parts = [*find(part["type"]), *packable(part["value"])] if "type" in part else packable(part["value"])
            return ormsgpack.Ext(part[OBJECT], ormsgpack.packb(parts, option=ANY_KEYS))
        return {key: packable(each) for key, each in part.items()}

    reader = JsonPlusSerializer(allowed_msgpack_modules=allowed)
    return reader.loads_typed(("msgpack", ormsgpack.packb(packable(value), option=ANY_KEYS)))
