"""The differences between two JSON values, by path. Tool arguments, JSON answers and snapshots all use it."""

from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, NamedTuple

from tracepin import codec
from tracepin.text import truncate

SHOWN_CHARS = 80


class Absent(Enum):
    ABSENT = "absent"


ABSENT = Absent.ABSENT

Step = str | int | None  # A key, an index, or None for a wrapper that adds nothing to the path.


class Shape(NamedTuple):
    """A value's kind and parts. Values of different kinds are never equal, and one with no parts is compared whole."""

    kind: object
    parts: dict[Step, Any] | None = None


class Schema(NamedTuple):
    """What a JSON Schema allows at one place in a value."""

    root: Any
    options: list[Any]

    @classmethod
    def of(cls, schema: Any) -> "Schema":
        return cls(schema, [schema])

    def at(self, step: Step) -> "Schema":
        if isinstance(step, int):
            return Schema(self.root, [option.get("items") for option in self._resolved()])
        return Schema(self.root, [_field_schema(option, step) for option in self._resolved()])

    def lists_its_values(self) -> bool:
        return any("enum" in option or "const" in option for option in self._resolved())

    def has_default(self, value: Any) -> bool:
        defaults = (option["default"] for option in self._resolved() if "default" in option)
        return any(not any(differences(default, value)) for default in defaults)

    def _resolved(self) -> list[dict[str, Any]]:
        """List the options, with their unions and local references followed."""
        resolved: list[dict[str, Any]] = []
        pending = list(self.options)
        while pending:
            option = pending.pop()
            if not isinstance(option, dict) or any(option is seen for seen in resolved):
                continue
            resolved.append(option)
            for union in ("anyOf", "oneOf", "allOf"):
                pending += option[union] if isinstance(option.get(union), list) else ()
            if isinstance(pointer := option.get("$ref"), str):
                target = self.root
                for part in pointer.split("/")[1:]:
                    target = target.get(part) if isinstance(target, dict) else None
                pending.append(target)
        return resolved


def _field_schema(schema: dict[str, Any], key: str | None) -> Any:
    named = schema.get("properties")
    return named[key] if isinstance(named, dict) and key in named else schema.get("additionalProperties")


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
        if self.found is ABSENT:
            return "is missing"
        if self.expected is ABSENT:
            return f"was not expected, and is {_shown(self.found)}"
        return f"is {_shown(self.found)}, expected {_shown(self.expected)}"

    def schema(self, root: Any) -> Schema:
        schema = Schema.of(root)
        for step in self.steps:
            schema = schema.at(step)
        return schema


def _shown(value: Any) -> str:
    return truncate(codec.encode_text(value), SHOWN_CHARS)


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
