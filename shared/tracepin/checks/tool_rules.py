"""The `tools` block of the config: how strictly tool calls are compared."""

from fnmatch import fnmatchcase
from typing import Literal

from pydantic import Field

from tracepin.settings import Settings


class NumericTolerance(Settings):
    tolerance: float = Field(ge=0)


ArgumentRule = Literal["exact", "loose", "ignored"] | NumericTolerance


class ToolRules(Settings):
    """Tool names and argument paths may hold `*`."""

    match: Literal["strict", "unordered", "subset", "superset"] = "strict"
    ignore: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()
    arguments: dict[str, ArgumentRule] = Field(default_factory=dict)

    def ignores(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.ignore)

    def can_block(self, tool: str) -> bool:
        return not any(fnmatchcase(tool, pattern) for pattern in self.ignore + self.read_only)

    def rule_for(self, path: str) -> ArgumentRule | None:
        """The rule of the longest pattern that fits a path such as `book.flights.0.date`."""
        fitting = [pattern for pattern in self.arguments if fnmatchcase(path, pattern)]
        return self.arguments[max(fitting, key=len)] if fitting else None
