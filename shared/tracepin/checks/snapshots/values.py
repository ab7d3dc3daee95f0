"""A Python result as the JSON that a snapshot holds. What JSON lacks is tagged, as in `{"$date": "2027-01-02"}`."""

import dataclasses
import datetime
import json
import math
import re
from collections.abc import Callable, Mapping, Set
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec
from pydantic import AnyUrl, BaseModel, SecretBytes, SecretStr

from tracepin import codec
from tracepin.checks.json_diff import joined
from tracepin.errors import UsageError
from tracepin.redaction.walk import inner_json

MAX_DEPTH = 60
SECRET = "<secret>"
FENCE = re.compile(r"```(?:json)?\r?\n(.*)```", re.DOTALL)
SCALARS: list[tuple[Any, str, Callable[[Any], str]]] = [
    (Enum, "$enum", lambda member: f"{type(member).__name__}.{member.name or member.value}"),
    (datetime.datetime, "$datetime", datetime.datetime.isoformat),
    (datetime.date, "$date", datetime.date.isoformat),
    (datetime.time, "$time", datetime.time.isoformat),
    (datetime.timedelta, "$timedelta", str),
    (Decimal, "$decimal", str),
    (UUID, "$uuid", str),
    (PurePath, "$path", PurePath.as_posix),
    (bytes | bytearray, "$bytes", lambda data: f"{len(data)} bytes, digest {codec.digest(data)}"),
]
WRAPPERS = {"$json": "JSON in a string", "$fenced_json": "JSON in a code fence", "$set": "a set"}
TAGS = {"$float", *WRAPPERS, *(tag for _, tag, _ in SCALARS)}


def plain(value: Any, path: str = "", depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise UsageError(f"the result holds itself, or is over {MAX_DEPTH} levels deep; check a part of it")
    for kind, tag, as_text in SCALARS:
        if isinstance(value, kind):
            return {tag: as_text(value)}
    match value:
        case None | bool() | int():
            return value
        case float():
            return float(value) if math.isfinite(value) else {"$float": str(value)}
        case str():
            return _text(value, path, depth)
        case SecretStr() | SecretBytes():
            return SECRET
        case AnyUrl():
            return str(value)
        case BaseModel():
            # A new version of an SDK adds fields that are None, and must not fail every snapshot.
            return plain(value.model_dump(exclude_none=True, warnings=False), path, depth + 1)
        case Set():
            return {"$set": sorted(plain(list(value), path, depth), key=json.dumps)}
    if (fields := _fields(value)) is not None:
        return _mapping(fields, path, depth)
    if isinstance(value, list | tuple):
        return [plain(item, joined(path, index), depth + 1) for index, item in enumerate(value)]
    raise UsageError(
        f"{named(path)} is of type {type(value).__name__}, which a snapshot cannot hold; "
        "turn it into a dict, a list or a string first"
    )


def tag_of(node: Any) -> str | None:
    return next(iter(node)) if isinstance(node, dict) and len(node) == 1 and node.keys() <= TAGS else None


def named(path: str) -> str:
    return codec.as_name(path) or "the result"


def _text(text: str, path: str, depth: int) -> Any:
    fenced = FENCE.fullmatch(text.strip())
    inner = inner_json((fenced[1] if fenced else text).strip())
    if isinstance(inner, dict | list):
        return {"$fenced_json" if fenced else "$json": plain(inner, path, depth + 1)}
    return text


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    return value if isinstance(value, Mapping) else None


def _mapping(fields: Mapping[Any, Any], path: str, depth: int) -> dict[str, Any]:
    made = {}
    for key, value in fields.items():
        if (name := _key(key, path, depth)) in made:
            raise UsageError(f"{named(path)} has two keys that read as {name!r}; make its keys strings")
        made[name] = plain(value, joined(path, name), depth + 1)
    return made


def _key(key: Any, path: str, depth: int) -> str:
    if isinstance(key, str) and not isinstance(key, Enum):
        return f"${key}" if key.startswith("$") and f"${key.lstrip('$')}" in TAGS else key  # never read as a tag
    node = plain(key, path, depth + 1)
    return str(node[tag]) if (tag := tag_of(node)) else json.dumps(node, ensure_ascii=False)
