"""Compare two texts word by word, and align several sequences of tool calls side by side."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from rapidfuzz.distance import Indel

from tracepin.model.case import ToolSequence
from tracepin.model.chat import ToolCall
from tracepin.model.replay import Difference
from tracepin.text import UNSPACED_SCRIPTS

# Thai, Chinese and Japanese have no spaces, so each of their characters is a word.
WORD = re.compile(rf"(?:[^\W{UNSPACED_SCRIPTS}]+|\S)\s*|\s+")
MAX_WORDS = 20_000
MIN_SHARED = 0.2  # below it, marks would only hide that the two have nothing in common

Piece = tuple[Literal["same", "del", "ins"], str]


def word_diff(old: str, new: str) -> list[Piece]:
    """Split two texts into kept, deleted and inserted pieces. The `same` and `ins` pieces make up the new text."""
    before, after = WORD.findall(old), WORD.findall(new)
    stripped = [word.strip() for word in before], [word.strip() for word in after]
    if max(len(before), len(after)) > MAX_WORDS or Indel.normalized_similarity(*stripped) < MIN_SHARED:
        return [("same", new)]
    pieces: list[Piece] = []
    old_at = new_at = 0
    for block in Indel.editops(*stripped).as_matching_blocks():
        pieces += ("del", "".join(before[old_at : block.a])), ("ins", "".join(after[new_at : block.b]))
        old_at, new_at = block.a + block.size, block.b + block.size
        pieces.append(("same", "".join(after[block.b : new_at])))
    return [piece for piece in pieces if piece[1]]


@dataclass
class Slot:
    """One arm's tool call in one row of the aligned table, and how it differs from the recording."""

    kind: Literal["same", "changed", "extra", "missing"]
    call: ToolCall
    step: int
    is_first_difference: bool = False


def aligned(
    recorded: ToolSequence, arms: Sequence[tuple[ToolSequence, Difference | None] | None]
) -> list[tuple[int | None, list[Slot | None]]]:
    """Give rows of a recorded call's number and each arm's slot. An unrecorded call has a row with no number."""
    flat = [call for batch in recorded for call in batch]
    placed = [_placed(flat, *arm) if arm else {} for arm in arms]
    rows: list[tuple[int | None, list[Slot | None]]] = []
    for number in range(len(flat) + 1):
        rows += ((None, list(slots)) for slots in zip_longest(*(arm.get((number, True), ()) for arm in placed)))
        if number < len(flat):
            rows.append((number, [arm[number, False][0] if arm else None for arm in placed]))
    return rows


def _placed(
    recorded: list[ToolCall], made: ToolSequence, difference: Difference | None
) -> dict[tuple[int, bool], list[Slot]]:
    """Group an arm's slots by the recorded call's number, and by whether they are extra calls that come before it."""
    slots = list(_slots(recorded, made))
    differing = [slot for _, slot in slots if slot.kind != "same"]
    if difference and differing:
        next((slot for slot in differing if slot.step >= difference.step), differing[0]).is_first_difference = True
    placed: dict[tuple[int, bool], list[Slot]] = defaultdict(list)
    for number, slot in slots:
        placed[number, slot.kind == "extra"].append(slot)
    return placed


def _slots(recorded: list[ToolCall], made: ToolSequence) -> Iterator[tuple[int, Slot]]:
    def place(call: ToolCall) -> int:  # the order within a batch is free
        return recorded.index(call) if call in recorded else len(recorded)

    calls = [(call, step) for step, batch in enumerate(made, 1) for call in sorted(batch, key=place)]
    names = [call.name for call in recorded], [call.name for call, _ in calls]
    old_at = new_at = 0
    for block in Indel.editops(*names).as_matching_blocks():
        yield from ((old_at, Slot("extra", *each)) for each in calls[new_at : block.b])
        next_step = calls[new_at][1] if new_at < len(calls) else len(made) + 1
        yield from ((number, Slot("missing", recorded[number], next_step)) for number in range(old_at, block.a))
        old_at, new_at = block.a + block.size, block.b + block.size
        for number, (call, step) in enumerate(calls[block.b : new_at], block.a):
            yield number, Slot("same" if call == recorded[number] else "changed", call, step)
