"""Checks that a text is JSON, and fits a JSON Schema. jsonschema is slow to import, so it loads on first use."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NoReturn

from tracepin import codec
from tracepin.checks.json_diff import shape_of

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

MAX_MESSAGE_LENGTH = 200


def json_fault(text: str, schema: dict[str, Any] | None) -> str | None:
    if text.lstrip().startswith("```"):
        return "a code fence, which a JSON parser would refuse"
    try:
        value = json.loads(text, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        return f"no valid JSON ({error})"
    if schema is None:
        return None
    from jsonschema.exceptions import best_match

    misfit = best_match(_validator(codec.encode(schema)).iter_errors(value))
    return None if misfit is None else f"at {misfit.json_path}, {misfit.message[-MAX_MESSAGE_LENGTH:]}"


def schema_fault(schema: Any) -> str | None:
    """Say what is wrong with a schema itself, or give None if it is usable."""
    from jsonschema import Draft202012Validator, SchemaError, validators

    if not isinstance(schema, dict):
        return "it is not an object"
    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        return f"at {error.json_path}, {error.message[-MAX_MESSAGE_LENGTH:]}"
    outside = (target for target in _references(schema) if not target.startswith("#"))
    return next((f"it refers to {target}, and nothing is fetched; move that under $defs" for target in outside), None)


@lru_cache(maxsize=256)
def _validator(encoded: bytes) -> "Validator":
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    schema = codec.decode(encoded)
    # With a registry of its own, it fetches no reference from the network.
    kind = validators.validator_for(schema, Draft202012Validator)
    return kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)


def _references(part: Any) -> Iterator[str]:
    if isinstance(part, dict) and isinstance(target := part.get("$ref"), str):
        yield target
    for inner in (shape_of(part).parts or {}).values():
        yield from _references(inner)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is no JSON value")
