"""Find the line of a value in a file. A file is searched only once something is wrong with it."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import yaml

from tracepin.errors import UsageError
from tracepin.files import read_text
from tracepin_console.lint.prompt_text import Place


class SourceFile:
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
    def _root(self) -> yaml.Node | None:
        try:  # JSON is YAML too, but for its tabs
            root: yaml.Node | None = yaml.compose("\n".join(self.lines).replace("\t", " "), yaml.SafeLoader)
        except (yaml.YAMLError, RecursionError):
            return None
        return root

    def line_of(self, place: Place, lines_in: int) -> int:
        """Give the line of the value at `place`. A step that the file lacks, as in a short form, is skipped."""
        node = self._root
        line = node.start_mark.line if node else 0
        for step in place:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode):
                pairs = ((key.start_mark.line, inner) for key, inner in node.value if key.value == str(step))
                line, node = next(pairs, (line, node))
        if isinstance(node, yaml.ScalarNode) and node.style == "|":
            line = node.start_mark.line + 1 + lines_in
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
