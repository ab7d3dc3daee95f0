"""Find the judge's own JSON in its reply. What it merely quotes from an answer must never count as its ruling."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from tracepin import codec

T = TypeVar("T")

FENCE = re.compile(r"\A```(?:json)?|```\Z", re.I)
OPENING = re.compile(r'\{\s*"')
ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])?")


def own_reply(reply: str, kind: type[T], key: str, question: str) -> T | None:
    """Read the judge's ruling, which is under `key`. Give None if it made none of its own, or more than one."""
    said = FENCE.sub("", reply.rpartition("</think>")[2].strip()).strip()
    # Most questions neither name the key nor hold an escape that could spell it, and need no closer look.
    quoted = _unescaped(question) if key in question.lower() or "\\u" in question else ""
    rulings = {}
    for fields, is_whole_reply in _objects(said):
        if isinstance(fields.get(key), str):  # Without a strict schema, judges write "Equivalent" or "A better".
            fields[key] = "_".join(re.findall(r"[^\W_]+", fields[key].lower()))
        try:
            ruling = msgspec.convert(fields, kind, strict=False)
        except msgspec.ValidationError:
            continue
        spellings = str(fields[key]).replace("_", r"[\W_]+")
        is_planted = quoted and re.search(rf"{key}\W+{spellings}\b", quoted, re.I)
        if not is_planted or (is_whole_reply and _as_quoted(fields.get("reason", "")) not in quoted):
            rulings[getattr(ruling, key)] = ruling
    return rulings.popitem()[1] if len(rulings) == 1 else None


def _objects(text: str) -> Iterator[tuple[dict[str, Any], bool]]:
    end = 0
    while opening := OPENING.search(text, end):
        try:
            fields, end = _decoder.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            end = opening.end()
        else:
            yield fields, (opening.start(), end) == (0, len(text))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, or an empty one if a key repeats, as when a judge copies quotes into its reason."""
    fields = {name.lower(): value for name, value in pairs}
    return fields if len(fields) == len(pairs) else {}


_decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)


def _as_quoted(reason: str) -> str:
    return _unescaped(codec.encode_text(reason)[1:-1])


def _unescaped(text: str) -> str:
    return ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
