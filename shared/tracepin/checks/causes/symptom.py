"""One way in which a turn differs from another, in a form that can be matched between cases."""

from typing import Any, NamedTuple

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


def one_line(text: str, max_chars: int = MAX_EXCERPT) -> str:
    return truncate(" ".join(text[: 4 * max_chars].split()), max_chars)


def quoted(text: str) -> str:
    return f'"{one_line(text, MAX_QUOTE)}"'


def path_of(field: FieldDifference) -> str:
    """Give a field's path without its indexes, since a fault is the same in any item of a list."""
    return one_line(".".join(step for step in field.steps if isinstance(step, str)))


def sides(field: FieldDifference, start: str = "") -> tuple[str, str]:
    """Show a field as it was and as it is."""
    old, new = ("(absent)" if value is ABSENT else codec.encode_text(value) for value in field[1:])
    old, new = differing_parts(old, new)
    path = field.path(start)
    return (one_line(f"{path}: {old}"), one_line(f"{path}: {new}")) if path else (old, new)


def differing_parts(old: str, new: str) -> tuple[str, str]:
    """Cut two texts so that they begin a few words before their first difference."""
    same = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    start = 0 if same < MAX_VALUE else old.find(" ", same - 25, same) + 1 or same - 15
    cut = "…" if start else ""
    return one_line(cut + old[start:]), one_line(cut + new[start:])


def how_it_differs(field: FieldDifference) -> list[str]:
    """Say how a field differs, from the most exact words to the most general. The last quote no trace."""
    old, new = field.expected, field.found
    is_item = bool(field.steps) and isinstance(field.steps[-1], int)
    if old is ABSENT or new is ABSENT:
        if is_item:
            return ["has more items" if old is ABSENT else "has fewer items", "has other items"]
        return [f"is added, as {_shown(new)}", "is added"] if old is ABSENT else ["is left out"]
    exact = [f"is {_shown(new)} in place of {_shown(old)}", f"is {_shown(new)}"]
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
        return [f"is {new / old:.3g} times what it was", f"is {direction} by {abs(new - old):.6g}", f"is {direction}"]
    except ArithmeticError:
        return [f"is {direction}"]


def _shown(value: Any) -> str:
    return truncate(codec.encode_text(value), MAX_VALUE)
