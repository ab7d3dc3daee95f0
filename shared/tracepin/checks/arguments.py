"""Compare the arguments of two calls to one tool."""

from collections.abc import Iterator, Mapping
from typing import Any

from tracepin import codec
from tracepin.checks.free_text import is_free_text, says_the_same
from tracepin.checks.tool_rules import ArgumentRule, NumericTolerance, ToolRules
from tracepin.wire.chat import ToolCall

SHOWN_CHARS = 80
ROUNDING = 1e-9


class CallComparer:
    def __init__(self, rules: ToolRules, schemas: Mapping[str, Any]) -> None:
        self.rules, self._schemas = rules, schemas

    def same(self, expected: ToolCall, found: ToolCall) -> bool:
        return expected.name == found.name and self.first_difference(expected, found) is None

    def first_difference(self, expected: ToolCall, found: ToolCall) -> tuple[str, str] | None:
        """The path of the first field that differs, and how it does."""
        schema = self._schemas.get(expected.name)
        return next(self._differences(expected.name, expected.arguments, found.arguments, [schema], None), None)

    def _differences(
        self, path: str, expected: Any, found: Any, schemas: list[Any], inherited: ArgumentRule | None
    ) -> Iterator[tuple[str, str]]:
        rule = self.rules.rule_for(path) or inherited
        if rule == "ignored":
            return
        if isinstance(expected, dict) and isinstance(found, dict):
            for key in expected | found:
                field = f"{path}.{key}"
                if key in expected and key in found:
                    inner = self._inner(path, schemas, key)
                    yield from self._differences(field, expected[key], found[key], inner, rule)
                elif self.rules.rule_for(field) != "ignored":
                    yield field, "is missing" if key in expected else f"was not expected, and is {_shown(found[key])}"
        elif isinstance(expected, list) and isinstance(found, list):
            if len(expected) != len(found):
                yield path, f"has {len(found)} items, expected {len(expected)}"
            for index, (old, new) in enumerate(zip(expected, found, strict=False)):
                yield from self._differences(f"{path}.{index}", old, new, self._inner(path, schemas, None), rule)
        elif not self._same_value(expected, found, rule, path, schemas):
            yield path, f"is {_shown(found)}, expected {_shown(expected)}"

    def _same_value(self, expected: Any, found: Any, rule: ArgumentRule | None, path: str, schemas: list[Any]) -> bool:
        if expected == found:
            return isinstance(expected, bool) == isinstance(found, bool)
        if isinstance(rule, NumericTolerance) and {type(expected), type(found)} <= {int, float}:
            return bool(abs(expected - found) <= rule.tolerance + ROUNDING)
        if rule == "exact" or not isinstance(expected, str) or not isinstance(found, str):
            return False
        listed = any("enum" in schema or "const" in schema for schema in self._alternatives(path, schemas))
        loose = rule == "loose" or (not listed and is_free_text(expected) and is_free_text(found))
        return loose and says_the_same(expected, found)

    def _inner(self, path: str, schemas: list[Any], key: str | None) -> list[Any]:
        """The schemas of an object's field, or with no key of a list's items."""
        options = self._alternatives(path, schemas)
        if key is None:
            return [schema.get("items") for schema in options]
        return [schema["properties"].get(key) for schema in options if isinstance(schema.get("properties"), dict)]

    def _alternatives(self, path: str, schemas: list[Any]) -> list[dict[str, Any]]:
        """The schemas with their local references and unions opened."""
        opened: list[dict[str, Any]] = []
        pending = list(schemas)
        while pending:
            schema = pending.pop()
            if not isinstance(schema, dict) or any(schema is seen for seen in opened):
                continue
            opened.append(schema)
            for union in ("anyOf", "oneOf", "allOf"):
                pending += schema[union] if isinstance(schema.get(union), list) else ()
            if isinstance(pointer := schema.get("$ref"), str):
                target = self._schemas.get(path.partition(".")[0])
                for part in pointer.split("/")[1:]:
                    target = target.get(part) if isinstance(target, dict) else None
                pending.append(target)
        return opened


def _shown(value: Any) -> str:
    text = codec.encode_text(value)
    return text if len(text) <= SHOWN_CHARS else text[: SHOWN_CHARS - 1] + "…"
