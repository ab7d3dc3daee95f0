"""Compare the arguments of two calls to one tool."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tracepin.checks.free_text import is_free_text, says_the_same
from tracepin.checks.json_diff import ABSENT, FieldDifference, differences
from tracepin.model.chat import ToolCall
from tracepin.model.tool_rules import NumericTolerance, ToolRules

ROUNDING = 1e-9


@dataclass(frozen=True)
class CallComparer:
    """Compares tool calls. Two match only when that is certain: by equal JSON, a schema's default, or a user's rule."""

    rules: ToolRules
    schemas: Mapping[str, Any]
    accepts_similar_text: bool = False

    def lenient(self) -> "CallComparer":
        """Make the comparer that chooses which recorded result answers a call. Similar wording is enough for that."""
        return replace(self, accepts_similar_text=True)

    def same(self, expected: ToolCall, found: ToolCall) -> bool:
        return expected.name == found.name and not any(self.differences(expected, found))

    def differences(self, expected: ToolCall, found: ToolCall) -> Iterator[FieldDifference]:
        fields = differences(expected.arguments, found.arguments)
        return (field for field in fields if not self._is_allowed(expected.name, field))

    def _is_allowed(self, tool: str, difference: FieldDifference) -> bool:
        rule = self.rules.rule_for(difference.path(tool))
        _, expected, found = difference
        if rule == "ignored":
            return True
        if expected is ABSENT or found is ABSENT:
            is_key = isinstance(difference.steps[-1], str)
            return is_key and difference.is_default(self.schemas.get(tool))
        if isinstance(rule, NumericTolerance) and {type(expected), type(found)} <= {int, float}:
            return bool(abs(expected - found) <= rule.tolerance + ROUNDING)
        if rule == "exact" or not isinstance(expected, str) or not isinstance(found, str):
            return False
        if rule != "loose":
            is_prose = self.accepts_similar_text and is_free_text(expected) and is_free_text(found)
            if not is_prose or difference.is_enumerated(self.schemas.get(tool)):
                return False
        return says_the_same(expected, found)
