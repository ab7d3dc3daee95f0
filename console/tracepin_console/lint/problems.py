"""The problems that lint has found, and where they are. One that many cases share is kept once."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tracepin import codec
from tracepin.config.written_cases import describe_at
from tracepin.errors import UsageError
from tracepin.files import FileError, read_text, yaml_layout
from tracepin.model.settings import Settings
from tracepin.redaction.keys import with_keys_replaced

Block = TypeVar("Block", bound=Settings)
Place = tuple[str | int, ...]  # the keys and positions that lead to a value

NAMED_CASES = 3
HIDDEN = "[hidden]"


class SourceFile:
    """A file that is checked. Its lines and layout are read only once there is a problem to place."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.name = os.path.relpath(path) if path.resolve().is_relative_to(Path.cwd()) else str(path)

    @cached_property
    def lines(self) -> list[str]:
        try:
            return read_text(self.path).split("\n")
        except UsageError:
            return []

    @cached_property
    def _layout(self) -> Any:
        return yaml_layout("\n".join(self.lines))

    def line_of(self, place: Place, lines_in: int) -> int:
        """Give the line of the value at `place`. A step that the file lacks, as in a short form, is skipped."""
        node = self._layout
        line: int = node.lc.line if hasattr(node, "lc") else 0
        for step in place:
            key = step if isinstance(node, list) else str(step)
            positions = node.lc.data if hasattr(node, "lc") else None
            if positions and key in positions:
                line, node = positions[key][0], node[key]
        if getattr(node, "style", None) == "|":  # such a text starts on the next line
            line += 1 + lines_in
        return line + 1


@dataclass(frozen=True)
class Location:
    """The place of a value in a YAML or JSON file or, with `row`, of a line in a prompt or a sheet."""

    source: SourceFile
    place: Place = ()
    row: int | None = None
    lines_in: int = 0
    case: str | None = None

    def at(self, *steps: str | int) -> "Location":
        return Location(self.source, (*self.place, *steps), self.row, case=self.case)

    def inside(self, text: str, offset: int) -> "Location":
        return Location(self.source, self.place, self.row, text.count("\n", 0, offset), self.case)

    @property
    def line(self) -> int:
        if self.row is None:
            return self.source.line_of(self.place, self.lines_in)
        return self.row + (0 if self.case else self.lines_in)


@dataclass
class Problem:
    file: str
    line: int
    message: str
    is_error: bool
    cases: dict[str, None] = field(default_factory=dict)

    def __str__(self) -> str:
        level = "error" if self.is_error else "warning"
        cases = f"{self._named_cases()}: " if self.cases else ""
        return f"{self.file}:{self.line}: {level}: {cases}{self.message}"

    def _named_cases(self) -> str:
        named, more = ", ".join(map(repr, list(self.cases)[:NAMED_CASES])), len(self.cases) - NAMED_CASES
        if more > 0:
            return f"cases {named} and {more:,} more"
        return f"cases {named}" if len(self.cases) > 1 else f"case {named}"


class Problems:
    def __init__(self, max_tokens: int | None) -> None:
        self.max_tokens = max_tokens
        self.files: set[Path] = set()
        self.cases = 0
        self.secrets: set[str] = set()
        self._found: dict[tuple[str, int | None, str, str], Problem] = {}

    def add(self, where: Location, message: str, *, is_error: bool = True, about: str = "") -> None:
        """Add a problem. Cases with the same message share one line, unless they are `about` different things."""
        key = (where.source.name, None if where.case else where.line, message, about)
        if key not in self._found:
            self._found[key] = Problem(where.source.name, where.line, message, is_error)
        self._found[key].is_error |= is_error
        if where.case:
            self._found[key].cases[where.case] = None

    @contextmanager
    def catching(self, where: Location) -> Iterator[None]:
        """Turn a `UsageError` in the block into a problem at `where`, or at the line of that file which it names."""
        try:
            yield
        except UsageError as error:
            if isinstance(error, FileError) and error.file == str(where.source.path):
                self.add(Location(where.source, row=error.line) if error.line else where, error.problem)
            else:
                self.add(where, str(error))

    @property
    def errors(self) -> int:
        return sum(problem.is_error for problem in self._found.values())

    @property
    def warnings(self) -> int:
        return len(self._found) - self.errors

    def lines(self) -> Iterator[str]:
        for problem in sorted(self._found.values(), key=lambda each: (each.file, each.line)):
            yield codec.as_name(self.without_secrets(str(problem)))

    def without_secrets(self, text: str) -> str:
        for secret in sorted((each for each in self.secrets if each in text), key=len, reverse=True):
            text = text.replace(secret, HIDDEN)
        return with_keys_replaced(text, lambda _: HIDDEN)


def valid_part(
    problems: Problems, where: Location, kind: type[Block], given: dict[str, Any], spare: dict[str, Any]
) -> tuple[Block, set[str | int]]:
    """Report every fault of a block of settings. Give the block without its faulty keys, and those keys.

    `spare` has values for the keys that are required.
    """
    try:
        return kind.model_validate(given), set()
    except ValidationError as error:
        faults = error.errors()
    for fault in faults:
        if not _follows_from_another(fault, faults):
            # pydantic names the members of a union in brackets.
            message = describe_at(fault, (step for step in fault["loc"] if "[" not in str(step)))
            remedy = "add it" if fault["type"] == "missing" else "correct it"
            problems.add(where.at(*fault["loc"]), message if ";" in message else f"{message}; {remedy}")
    faulty = {key for fault in faults for key in fault["loc"][:1]}
    try:
        return kind.model_validate(spare | {key: value for key, value in given.items() if key not in faulty}), faulty
    except ValidationError:
        return kind.model_validate(spare), {*given}


def _follows_from_another(fault: ErrorDetails, faults: list[ErrorDetails]) -> bool:
    place = fault["loc"]
    if fault["type"] == "path_type":  # where a file's name or the value itself may stand, a faulty value is no name
        return any(other["type"] != "path_type" and other["loc"][:1] == place[:1] for other in faults)
    if fault["type"] == "too_short":  # as a list is, once its faulty items are left out
        return any(other is not fault and other["loc"][: len(place)] == place for other in faults)
    return False
