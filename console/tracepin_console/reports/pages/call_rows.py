"""Align several turns' tool calls in rows, by the same matching that finds their differences."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, NamedTuple

from tracepin.checks.tool_diff import CallComparer, first_mismatch, pair_calls
from tracepin.model.case import ToolSequence
from tracepin.model.chat import ToolCall
from tracepin.model.replay import Difference

RowKey = tuple[int, bool]  # a recorded call's number, and whether the row is its own or that of extra calls before it


class Turn(NamedTuple):
    """One column's calls. `difference` is how the run found them to differ from the recorded ones."""

    tools: ToolSequence
    comparer: CallComparer
    difference: Difference | None = None
    interim_text: Sequence[str] = ()  # by step
    results: Sequence[str] = ()  # by call
    broke_off: bool = False


@dataclass
class Slot:
    """One turn's call in one row, and how it differs from the recording."""

    kind: Literal["same", "changed", "extra", "missing"]
    call: ToolCall
    step: int | None = None
    is_allowed: bool = False  # The rules for comparing calls let it differ.
    is_first_difference: bool = False
    other: ToolCall | None = None  # the call against which its changed arguments are marked
    said: str = ""  # beside its step's calls, if it is the first of them
    result: str | None = None


def aligned(recorded: ToolSequence, turns: Sequence[Turn]) -> list[list[Slot | None]]:
    """Give rows with a slot for each turn. Each recorded call has a row, and so has each call that was only added."""
    placed = [_placed(recorded, turn) for turn in turns]
    keys = sorted({key for slots in placed for key in slots})
    rows = [list(row) for key in keys for row in zip_longest(*(slots.get(key, ()) for slots in placed))]
    for first, *others in rows:
        changed = [slot.call for slot in others if slot and slot.kind == "changed"]
        if first and first.kind == "same" and changed:
            first.other = changed[-1]
    for column, turn in enumerate(turns):
        unsaid = dict(enumerate(turn.interim_text, 1))
        for slot in filter(None, (row[column] for row in rows)):
            slot.said = unsaid.pop(slot.step or 0, "")
    return rows


def _placed(recorded: ToolSequence, turn: Turn) -> dict[RowKey, list[Slot]]:
    expected = [call for batch in recorded for call in batch]
    made = [Slot("extra", call, step) for step, batch in enumerate(turn.tools, 1) for call in batch]
    pairs = pair_calls(expected, [slot.call for slot in made], turn.comparer)
    placed: dict[RowKey, list[Slot]] = defaultdict(list)
    reached = 0
    for place, (slot, result) in enumerate(zip_longest(made, turn.results[: len(made)])):
        slot.result = result
        if (number := pairs.get(place)) is None:
            placed[reached, False].append(slot)
            continue
        is_same = turn.comparer.same(expected[number], slot.call)
        slot.kind, slot.other = ("same", None) if is_same else ("changed", expected[number])
        placed[number, True].append(slot)
        reached = max(reached, number + 1)
    # A turn that broke off had no chance to make the later calls.
    for number, call in enumerate(expected[:reached] if turn.broke_off else expected):
        placed.setdefault((number, True), [Slot("missing", call)])
    slots = [slot for in_row in placed.values() for slot in in_row]
    for slot in slots:
        slot.is_allowed = _is_allowed(slot, turn)
    _mark_first_difference(recorded, turn, slots)
    return placed


def _is_allowed(slot: Slot, turn: Turn) -> bool:
    rules = turn.comparer.rules
    if turn.difference is None or rules.ignores(slot.call.name):
        return True
    if slot.kind == "extra":
        return rules.match == "superset" or rules.allows_extra(slot.call.name)
    return slot.kind == "missing" and rules.match == "subset"


def _mark_first_difference(recorded: ToolSequence, turn: Turn, slots: list[Slot]) -> None:
    """Mark the call that the difference is about. If that call is right in itself, mark the one that was skipped."""
    mismatch = first_mismatch(recorded, turn.tools, turn.comparer)
    if not (mismatch and turn.difference and turn.difference.step == mismatch.difference.step):
        return
    made = next((slot for slot in slots if slot.call is mismatch.made), None)
    skipped = next((slot for slot in slots if slot.kind == "missing" and slot.call == mismatch.wanted), None)
    first = made if made and made.kind != "same" else skipped or made
    if first:
        first.is_first_difference, first.is_allowed = True, False
