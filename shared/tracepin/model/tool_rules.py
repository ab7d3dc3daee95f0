"""The `tools` block of the config: how strictly tool calls are compared."""

from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from tracepin.model.settings import Settings


class NumericTolerance(Settings):
    tolerance: float = Field(ge=0)


def _name_every_choice(rule: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    try:
        return validate(rule)
    except ValidationError:
        raise ValueError("must be exact, loose, ignored or a tolerance such as {tolerance: 0.01}") from None


ArgumentRule = Annotated[Literal["exact", "loose", "ignored"] | NumericTolerance, WrapValidator(_name_every_choice)]


class ToolRules(Settings):
    """The rules for comparing tool calls. Tool names and argument paths may hold `*`."""

    match: Literal["strict", "unordered", "subset", "superset"] = "strict"
    ignore: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()
    arguments: dict[str, ArgumentRule] = Field(default_factory=dict)

    def ignores(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.ignore)

    def allows_extra(self, tool: str) -> bool:
        """Say whether a replay may add a call to this tool without differing from the recording."""
        return any(fnmatchcase(tool, pattern) for pattern in self.ignore + self.read_only)

    def rule_for(self, path: str) -> ArgumentRule | None:
        """Find the rule for a path such as `book.flights.0.date`. A pattern also covers all that lies inside it."""
        fitting = [each for each in self.arguments if fnmatchcase(path, each) or fnmatchcase(path, f"{each}.*")]
        return self.arguments[max(fitting, key=_specificity)] if fitting else None


def _specificity(pattern: str) -> tuple[int, int]:
    return pattern.count("."), len(pattern.replace("*", ""))
