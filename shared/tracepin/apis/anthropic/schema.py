"""Reduces a JSON Schema to the part of the language that Anthropic enforces."""

from typing import Any

from tracepin import codec

BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
)
SCHEMAS_BY_NAME = ("properties", "$defs", "definitions")
SCHEMA_LISTS = ("anyOf", "allOf", "oneOf")


class OpenEnded(Exception):
    """The schema has an object with keys of the model's choosing, which closing it would forbid."""


def enforceable(schema: Any) -> Any:
    """Close a schema's objects, and move its bounds into the description, where the model still reads them."""
    if not isinstance(schema, dict):
        return schema
    kept = {key: _inner(key, value) for key, value in schema.items() if key not in BOUNDS}
    if bounds := {key: schema[key] for key in BOUNDS if key in schema}:
        kept["description"] = f"{schema.get('description', '')} {codec.encode_text(bounds)}".strip()
    if "properties" in schema or schema.get("type") == "object":
        if schema.get("additionalProperties", "properties" not in schema) is not False:
            raise OpenEnded
        kept["additionalProperties"] = False
    return kept


def _inner(key: str, value: Any) -> Any:
    if key in SCHEMAS_BY_NAME:
        return {name: enforceable(schema) for name, schema in value.items()}
    if key in SCHEMA_LISTS:
        return [enforceable(schema) for schema in value]
    return enforceable(value) if key == "items" else value
