"""Compare two texts word by word, and shorten them so that their differences stay in view."""

import re
from collections.abc import Iterator
from os.path import commonprefix
from typing import NamedTuple

from rapidfuzz.distance import Indel

from tracepin.text import UNSPACED_SCRIPTS, truncate

# An amount or a date is one word. Thai, Chinese and Japanese have no spaces, so each of their characters is a word.
WORD = re.compile(rf"(?:\d+(?:[.,:/-]\d+)+|[^\W{UNSPACED_SCRIPTS}]+|\S)\s*|\s+")
WORDS_AT_ONCE = 4000  # Time and memory grow with the square of this, and only in step with a text's length.
USEFUL_CONTEXT_CHARS, MIN_LEFT_OUT_CHARS = 40, 10


class Segment(NamedTuple):
    """A stretch of two texts. If it is the same in both, its two sides differ in spacing at most."""

    old: str
    new: str
    is_same: bool


def segments(old: str, new: str) -> list[Segment]:
    """Split two texts into stretches that are in turn the same and different. Nothing of either text is lost."""
    before, after = WORD.findall(old), WORD.findall(new)
    found = []
    old_at = new_at = 0
    for old_start, new_start, size in _equal_runs([each.strip() for each in before], [each.strip() for each in after]):
        found.append(Segment("".join(before[old_at:old_start]), "".join(after[new_at:new_start]), is_same=False))
        old_at, new_at = old_start + size, new_start + size
        found.append(Segment("".join(before[old_start:old_at]), "".join(after[new_start:new_at]), is_same=True))
    found.append(Segment("".join(before[old_at:]), "".join(after[new_at:]), is_same=False))

    joined: list[Segment] = []
    for each in (each for each in found if each.old or each.new):
        if joined and joined[-1].is_same == each.is_same:
            joined[-1] = Segment(joined[-1].old + each.old, joined[-1].new + each.new, each.is_same)
        else:
            joined.append(each)
    return joined


def _equal_runs(before: list[str], after: list[str]) -> Iterator[tuple[int, int, int]]:
    """Give where each run of equal words starts in the two lists, and its size.

    After an insertion that is longer than WORDS_AT_ONCE, equal words may be missed and count as different.
    """
    old_at = new_at = 0
    while old_at < len(before) and new_at < len(after):
        windows = before[old_at : old_at + WORDS_AT_ONCE], after[new_at : new_at + WORDS_AT_ONCE]
        old_end = new_end = 0
        for block in Indel.editops(*windows).as_matching_blocks()[:-1]:  # The last block is always empty.
            yield old_at + block.a, new_at + block.b, block.size
            old_end, new_end = block.a + block.size, block.b + block.size
        if max(old_end, new_end) < WORDS_AT_ONCE // 2:  # Going on from the last match would repeat most of the work.
            old_end = new_end = WORDS_AT_ONCE
        old_at, new_at = old_at + old_end, new_at + new_end


def differing_parts(old: str, new: str, max_chars: int) -> tuple[str, str]:
    """Fit two texts into `max_chars` each. What they share is left out first, with an ellipsis in its place."""
    if max(len(old), len(new)) <= max_chars or old == new:
        return truncate(old, max_chars), truncate(new, max_chars)
    # Each side of a difference gets a sixth of the room, or up to a third where the room is small.
    context = max(max_chars // 6, min(max_chars // 3, USEFUL_CONTEXT_CHARS))
    found = segments(old, new)
    old_parts, new_parts = [], []
    for place, segment in enumerate(found):
        head, tail = context * (place > 0), context * (place < len(found) - 1)
        old_parts.append(_shortened(segment.old, head, tail) if segment.is_same else segment.old)
        new_parts.append(_shortened(segment.new, head, tail) if segment.is_same else segment.new)
    old_part, new_part = truncate("".join(old_parts), max_chars), truncate("".join(new_parts), max_chars)
    if old_part != new_part:
        return old_part, new_part
    # They differ only in spacing, or late in one long word.
    start = max(0, len(commonprefix([old, new])) - context)  # noqa: RUF071 (these are no paths)
    cut = "…" if start else ""
    return truncate(cut + old[start:], max_chars), truncate(cut + new[start:], max_chars)


def _shortened(text: str, head_chars: int, tail_chars: int) -> str:
    head, middle, tail = split_ends(text, head_chars, tail_chars)
    return f"{head}…{' ' if head and tail else ''}{tail}" if len(middle) > MIN_LEFT_OUT_CHARS else text


def split_ends(text: str, head_chars: int, tail_chars: int) -> tuple[str, str, str]:
    """Split a text into a head and a tail of at most these lengths, and the middle. Cuts fall between words."""
    if len(text) <= head_chars + tail_chars:
        return text, "", ""
    head, tail = text[:head_chars], text[len(text) - tail_chars :]
    head = head[: head.rfind(_separator(head[head_chars // 2 :])) + 1] or head
    tail = tail[tail.find(_separator(tail[: tail_chars // 2])) + 1 :] or tail
    return head, text[len(head) : len(text) - len(tail)], tail


def _separator(near_the_cut: str) -> str:
    return "\n" if "\n" in near_the_cut else " "
