"""A text as a page shows it: JSON is indented, what differs from another text is marked, and the rest is folded."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import msgspec

from tracepin import codec
from tracepin.checks.text_diff import Segment, differing_parts, segments, split_ends

MAX_TEXT_LENGTH = 50_000
MAX_JSON_ON_ONE_LINE = 60
MAX_DIFFERENCES_WITH_GAPS = 3
CONTEXT_CHARS, PLAIN_END_CHARS, MIN_FOLDED_CHARS = 120, 400, 200
MIN_SHARED = 0.3  # Below it, marks would only hide that the two texts have little in common.


class Piece(NamedTuple):
    """A stretch of a text. A `gap` has no text, and stands where only the other text has some."""

    kind: Literal["same", "changed", "gap", "folded"]
    text: str


def indented(text: str) -> str:
    """Indent a JSON object or list, unless it is short. Its values stay as they were written."""
    if not (MAX_JSON_ON_ONE_LINE < len(text) <= MAX_TEXT_LENGTH and text.lstrip().startswith(("{", "["))):
        return text
    try:
        return msgspec.json.format(text, indent=2)
    except (msgspec.DecodeError, UnicodeEncodeError, RecursionError):
        return text


def pieces(text: str, other: str | None = None) -> list[Piece]:
    """Split a text by how it compares with `other`. Unless it is very long, the pieces make up all of it."""
    other = text if other is None else _with_key_order_of(text, other)
    other, text = differing_parts(indented(other), indented(text), MAX_TEXT_LENGTH)
    found = segments(other, text)
    shared = sum(len(segment.new) for segment in found if segment.is_same)
    if shared < MIN_SHARED * min(len(text), len(other)):
        return [Piece("same", text)]
    split = [piece for place, segment in enumerate(found) for piece in _pieces(segment, place, len(found))]
    # Among many marks, those of gaps are only clutter.
    is_busy = sum(not segment.is_same for segment in found) > MAX_DIFFERENCES_WITH_GAPS
    has_changes = any(piece.kind == "changed" for piece in split)
    return [piece for piece in split if piece.kind != "gap"] if is_busy and has_changes else split


def _with_key_order_of(text: str, other: str) -> str:
    """Give another JSON text with its keys in this one's order, since their order is no difference."""
    own, theirs = codec.unwrapped(text), codec.unwrapped(other)
    try:
        reordered = codec.encode_text(_reordered(theirs, own))
        return other if reordered == codec.encode_text(theirs) else reordered
    except RecursionError:
        return other


def _reordered(value: Any, like: Any) -> Any:
    if isinstance(value, dict) and isinstance(like, dict):
        return {key: _reordered(value[key], like.get(key)) for key in like | value if key in value}
    if isinstance(value, list) and isinstance(like, list):
        return [*map(_reordered, value, like), *value[len(like) :]]
    return value


def _pieces(segment: Segment, place: int, count: int) -> Iterator[Piece]:
    if not segment.is_same:
        yield Piece("changed" if segment.new else "gap", segment.new)
        return
    head_chars, tail_chars = CONTEXT_CHARS * (place > 0), CONTEXT_CHARS * (place < count - 1)
    if count == 1:  # There is no difference to lead to.
        head_chars = tail_chars = PLAIN_END_CHARS
    head, middle, tail = split_ends(segment.new, head_chars, tail_chars)
    if len(middle) < MIN_FOLDED_CHARS:
        yield Piece("same", segment.new)
    else:
        yield from (each for each in (Piece("same", head), Piece("folded", middle), Piece("same", tail)) if each.text)
