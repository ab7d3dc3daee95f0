"""Compare the arguments of two calls to one tool."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tracepin import codec
from tracepin.checks.free_text import is_free_text, says_the_same
from tracepin.checks.tool_rules import NumericTolerance, ToolRules
from tracepin.wire.chat import ToolCall

SHOWN_CHARS = 80
ROUNDING = 1e-9


class _Schema(NamedTuple):
    """What a tool's JSON Schema allows at one place in its arguments."""

    root: Any
    options: list[Any]

    def field(self, key: str) -> "_Schema":
        return _Schema(self.root, [_field_schema(schema, key) for schema in self._opened()])

    def items(self) -> "_Schema":
        return _Schema(self.root, [schema.get("items") for schema in self._opened()])

    def lists_its_values(self) -> bool:
        return any("enum" in schema or "const" in schema for schema in self._opened())

    def _opened(self) -> list[dict[str, Any]]:
        """The options with their local references and unions opened."""
        opened: list[dict[str, Any]] = []
        pending = list(self.options)
        while pending:
            schema = pending.pop()
            if not isinstance(schema, dict) or any(schema is seen for seen in opened):
                continue
            opened.append(schema)
            for union in ("anyOf", "oneOf", "allOf"):
                pending += schema[union] if isinstance(schema.get(union), list) else ()
            if isinstance(pointer := schema.get("$ref"), str):
                target = self.root
                for part in pointer.split("/")[1:]:
                    target = target.get(part) if isinstance(target, dict) else None
                pending.append(target)
        return opened


def _field_schema(schema: dict[str, Any], key: str) -> Any:
    named = schema.get("properties")
    return named[key] if isinstance(named, dict) and key in named else schema.get("additionalProperties")


class CallComparer:
    def __init__(self, rules: ToolRules, schemas: Mapping[str, Any]) -> None:
        self.rules, self._schemas = rules, schemas

    def same(self, expected: ToolCall, found: ToolCall) -> bool:
        return expected.name == found.name and self.first_difference(expected, found) is None

    def first_difference(self, expected: ToolCall, found: ToolCall) -> tuple[str, str] | None:
        """The path of the first field that differs, and how it does."""
        root = self._schemas.get(expected.name)
        differences = self._differences(expected.name, expected.arguments, found.arguments, _Schema(root, [root]))
        return next(((path, how) for path, how in differences if self.rules.rule_for(path) != "ignored"), None)

    def _differences(self, path: str, expected: Any, found: Any, schema: _Schema) -> Iterator[tuple[str, str]]:
        if isinstance(expected, dict) and isinstance(found, dict):
            for key in expected | found:
                field = f"{path}.{key}"
                if key in expected and key in found:
                    yield from self._differences(field, expected[key], found[key], schema.field(key))
                else:
                    yield field, "is missing" if key in expected else f"was not expected, and is {_shown(found[key])}"
        elif isinstance(expected, list) and isinstance(found, list):
            if len(expected) != len(found):
                yield path, f"has {len(found)} items, expected {len(expected)}"
            for index, (old, new) in enumerate(zip(expected, found, strict=False)):
                yield from self._differences(f"{path}.{index}", old, new, schema.items())
        elif not self._same_value(path, expected, found, schema):
            yield path, f"is {_shown(found)}, expected {_shown(expected)}"

    def _same_value(self, path: str, expected: Any, found: Any, schema: _Schema) -> bool:
        if expected == found:
            return isinstance(expected, bool) == isinstance(found, bool)
        rule = self.rules.rule_for(path)
        if isinstance(rule, NumericTolerance) and {type(expected), type(found)} <= {int, float}:
            return bool(abs(expected - found) <= rule.tolerance + ROUNDING)
        if rule == "exact" or not isinstance(expected, str) or not isinstance(found, str):
            return False
        loose = rule == "loose" or (not schema.lists_its_values() and is_free_text(expected) and is_free_text(found))
        return loose and says_the_same(expected, found)


def _shown(value: Any) -> str:
    text = codec.encode_text(value)
    return text if len(text) <= SHOWN_CHARS else text[: SHOWN_CHARS - 1] + "…"
