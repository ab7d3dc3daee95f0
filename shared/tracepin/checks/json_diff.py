"""The differences between two JSON values, by path. Tool arguments, JSON answers and snapshots all use it."""

from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, NamedTuple

from tracepin import codec
from tracepin.checks.text_diff import differing_parts

SHOWN_CHARS = 80


class Absent(Enum):
    ABSENT = "absent"


ABSENT = Absent.ABSENT

Step = str | int | None  # A key, an index, or None for a wrapper that adds nothing to the path.


class Shape(NamedTuple):
    """A value's kind and parts. Values of different kinds are never equal, and one with no parts is compared whole."""

    kind: object
    parts: dict[Step, Any] | None = None


class FieldDifference(NamedTuple):
    """One place at which two values differ. A side that has nothing there is ABSENT."""

    steps: tuple[Step, ...]
    expected: Any
    found: Any

    def path(self, start: str = "") -> str:
        for step in self.steps:
            start = joined(start, step)
        return start

    @property
    def is_structural(self) -> bool:
        """Whether something came, went or changed its type, which is more than any change of a value."""
        return shape_of(self.expected).kind != shape_of(self.found).kind

    def in_words(self) -> str:
        """Say how the place differs, as the rest of a sentence that begins with its path."""
        expected, found = self.shown(SHOWN_CHARS)
        if self.found is ABSENT:
            return "is missing"
        if self.expected is ABSENT:
            return f"was not expected, and is {found}"
        return f"is {found}, expected {expected}"

    def shown(self, max_chars: int) -> tuple[str, str]:
        """Write the expected and the found value as JSON. Long ones are cut to the parts that differ."""
        old, new = ("(absent)" if value is ABSENT else codec.encode_text(value) for value in self[1:])
        return differing_parts(old, new, max_chars)

    def is_enumerated(self, schema: Any) -> bool:
        """Say whether the whole value's JSON Schema lists the values that this place may have."""
        return any("enum" in option or "const" in option for option in self._schemas(schema))

    def is_default(self, schema: Any) -> bool:
        """Say whether one side only spells out the default that the other leaves to the whole value's JSON Schema."""
        value = self.found if self.expected is ABSENT else self.expected
        defaults = (option["default"] for option in self._schemas(schema) if "default" in option)
        return any(not any(differences(default, value)) for default in defaults)

    def _schemas(self, root: Any) -> list[dict[str, Any]]:
        options = _alternatives([root], root)
        for step in self.steps:
            options = _alternatives([_part_schema(option, step) for option in options], root)
        return options


def _alternatives(schemas: list[Any], root: Any) -> list[dict[str, Any]]:
    """List JSON Schemas, with their unions and local references followed."""
    resolved: list[dict[str, Any]] = []
    pending = list(schemas)
    while pending:
        option = pending.pop()
        if not isinstance(option, dict) or any(option is seen for seen in resolved):
            continue
        resolved.append(option)
        for union in ("anyOf", "oneOf", "allOf"):
            pending += option[union] if isinstance(option.get(union), list) else ()
        if isinstance(pointer := option.get("$ref"), str):
            target = root
            for part in pointer.split("/")[1:]:
                target = target.get(part) if isinstance(target, dict) else None
            pending.append(target)
    return resolved


def _part_schema(schema: dict[str, Any], step: Step) -> Any:
    if isinstance(step, int):
        return schema.get("items")
    named = schema.get("properties")
    return named[step] if isinstance(named, dict) and step in named else schema.get("additionalProperties")


def shape_of(value: Any) -> Shape:
    """Give a value's kind and parts. As in JSON, 1 and 1.0 are one number, and true is not a number."""
    if isinstance(value, dict):
        return Shape(dict, value)
    if isinstance(value, list):
        return Shape(list, dict(enumerate(value)))
    return Shape(float if type(value) is int else type(value))


def differences(
    expected: Any, found: Any, shape: Callable[[Any], Shape] = shape_of, steps: tuple[Step, ...] = ()
) -> Iterator[FieldDifference]:
    old, new = shape(expected), shape(found)
    if old.kind == new.kind and old.parts is not None and new.parts is not None:
        for step in old.parts | new.parts:
            yield from differences(old.parts.get(step, ABSENT), new.parts.get(step, ABSENT), shape, (*steps, step))
    elif old.kind != new.kind or expected != found:
        yield FieldDifference(steps, expected, found)


def leaves(value: Any, shape: Callable[[Any], Shape] = shape_of, path: str = "") -> Iterator[tuple[str, Any]]:
    """List the values that have no parts, each with its path."""
    if parts := shape(value).parts:
        for step, part in parts.items():
            yield from leaves(part, shape, joined(path, step))
    else:
        yield path, value


def joined(path: str, step: Step) -> str:
    if step is None:
        return path
    return f"{path}.{step}" if path else str(step)
