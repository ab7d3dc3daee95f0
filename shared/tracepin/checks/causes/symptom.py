"""One way in which a turn differs from another, in a form that can be matched between cases."""

import math
from typing import NamedTuple

from tracepin import codec
from tracepin.checks.json_diff import ABSENT, FieldDifference
from tracepin.model.metrics import Signal
from tracepin.text import truncate

MAX_EXCERPT, MAX_QUOTE, MAX_VALUE = 120, 100, 40


class Symptom(NamedTuple):
    """Symptoms with one `key` make a cause. Those that too few cases share are gathered by their `family`."""

    signal: Signal
    family: str  # It reads as a summary, and quotes no trace.
    key: str
    wordings: tuple[str, ...]  # The most exact come first, and a cause takes the first that all its cases share.
    plain: str  # This is the wording that quotes no trace.
    before: str | None = None
    after: str | None = None
    tool: str | None = None  # It is never a name that the model made up.
    argument: str | None = None  # the path of a tool's argument, or of an answer's field
    is_label: bool = False
    traits: tuple[str, ...] | None = None  # Reworded prose has these, which are too loose to group by.
    added: tuple[str, ...] = ()  # For reworded prose, these say that it adds each of its new sentences.


def one_line(text: str, max_chars: int = MAX_EXCERPT) -> str:
    return truncate(" ".join(text[: 4 * max_chars].split()), max_chars)


def quoted(text: str) -> str:
    return f'"{one_line(text, MAX_QUOTE)}"'


def path_of(field: FieldDifference) -> str:
    """Give a field's path without its indexes, since a fault is the same in any item of a list."""
    return one_line(".".join(step for step in field.steps if isinstance(step, str)))


def sides(field: FieldDifference, start: str = "") -> tuple[str, str]:
    """Show a field as it was and as it is."""
    path = one_line(field.path(start), MAX_EXCERPT // 2)
    label = f"{path}: " if path else ""
    old, new = field.shown(MAX_EXCERPT - len(label))
    return one_line(label + old), one_line(label + new)


def how_it_differs(field: FieldDifference) -> list[str]:
    """Say how a field differs, from the most exact words to the most general. The last quote no trace."""
    old, new = field.expected, field.found
    old_text, new_text = field.shown(MAX_VALUE)
    is_item = bool(field.steps) and isinstance(field.steps[-1], int)
    if old is ABSENT or new is ABSENT:
        if is_item:
            return ["has more items" if old is ABSENT else "has fewer items", "has other items"]
        return [f"is added, as {new_text}", "is added"] if old is ABSENT else ["is left out"]
    exact = [f"is {new_text} in place of {old_text}", f"is {truncate(codec.encode_text(new), MAX_VALUE)}"]
    if field.is_structural:
        return [*exact, "has another type"]
    if isinstance(old, str):
        exact += _of_texts(old, new)
    elif not isinstance(old, bool):
        exact += _of_numbers(old, new)
    return [*exact, "has other items" if is_item else "has another value"]


def _of_texts(old: str, new: str) -> list[str]:
    if old.casefold() == new.casefold():
        return ["differs in letter case"]
    if sorted(filter(str.isalnum, old)) == sorted(filter(str.isalnum, new)):
        return ["is in another format"]
    return ["is cut short"] if old.startswith(new) else []


def _of_numbers(old: float, new: float) -> list[str]:
    direction = "higher" if new > old else "lower"
    try:
        exact = [f"is {new / old:.3g} times what it was", f"is {direction} by {abs(new - old):.6g}"]
        return [*exact, *_as_power_of_ten(new / old), f"is {direction}"]
    except ArithmeticError:
        return [f"is {direction}"]


def _as_power_of_ten(ratio: float) -> list[str]:
    """Word a ratio that suggests another unit, such as whole dollars in place of cents."""
    if not 0 < ratio < math.inf:
        return []
    power = round(math.log10(ratio))
    return [f"is about {10.0**power:g} times what it was"] if power and 0.7 < ratio / 10.0**power < 1.3 else []
