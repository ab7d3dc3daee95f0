"""Find tool definitions that a provider would refuse, or that cannot mean what they say."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tracepin.checks.assertions.json_text import schema_fault
from tracepin_console.lint.problems import Place

LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
MISPLACED = ("input_schema", "inputSchema", "params", "parameter", "arguments", "properties")
BRANCHES = ("anyOf", "oneOf", "allOf")
NOT_STRICT = ("oneOf", "allOf", "not", "if", "dependentRequired", "dependentSchemas")


class Fault(NamedTuple):
    place: Place
    message: str
    is_error: bool = True


def tool_faults(tools: list[dict[str, Any]], *, allows_optional: bool = False) -> Iterator[Fault]:
    """Find faults in tools, except built-in ones. `strict` allows optional arguments at Anthropic, but not OpenAI."""
    names = set()
    for number, tool in enumerate(tools):
        if function := tool.get("function"):
            name = function["name"]
            faults = [*_name_faults(name, name in names), *_function_faults(function, allows_optional)]
            names.add(name)
            for place, message, is_error in faults:
                yield Fault((number, "function", *place), f"tool {name[:80]!r}: {message}", is_error)


def _name_faults(name: str, is_taken: bool) -> Iterator[Fault]:
    if is_taken:
        yield Fault(("name",), "an earlier tool has this name; rename or remove one")
    elif not LEGAL_NAME.fullmatch(name):
        yield Fault(("name",), "providers refuse this name; use up to 64 ASCII letters, digits, _ and -")


def _function_faults(function: dict[str, Any], allows_optional: bool) -> Iterator[Fault]:
    if not isinstance(function.get("description") or "", str):
        yield Fault(("description",), "its description is not text; put it in quotes")
    if not isinstance(function.get("strict") or False, bool):
        yield Fault(("strict",), "strict is not a boolean; write true or false")
    if (schema := function.get("parameters")) is None:
        for key in (key for key in MISPLACED if key in function):
            yield Fault((key,), f"`{key}` is not read here; put the schema of its arguments under `parameters`")
        return
    if fault := schema_fault(schema):
        yield Fault(("parameters",), f"its parameters are not a JSON Schema ({fault}); correct them")
        return
    if schema and schema.get("type") != "object":
        yield Fault(("parameters", "type"), "its parameters are not an object; use `type: object` with `properties`")
    is_strict = function.get("strict") is True
    if is_strict and "anyOf" in schema:
        yield Fault(
            ("parameters", "anyOf"), "strict mode does not allow anyOf at the top level; move it into a property"
        )
    for place, part, known in _parts(schema, ("parameters",), set()):
        for name in _required(part) if "properties" in part or part.get("type") == "object" else ():
            if name not in known and not any(map(part.get, ("$ref", "patternProperties", *BRANCHES))):
                yield Fault(
                    (*place, "required"), f"`required` names {name!r}, which is not a property; add or remove it"
                )
        if is_strict:
            yield from _strict_faults(part, place, allows_optional)


def _strict_faults(part: dict[str, Any], place: Place, allows_optional: bool) -> Iterator[Fault]:
    where = ".".join(str(key) for key in place if key != "properties")
    kinds = part.get("type")
    if "properties" in part or "object" in (kinds if isinstance(kinds, list) else [kinds]):
        if part.get("additionalProperties") is not False:
            yield Fault(place, f"strict mode needs `additionalProperties: false` in {where}; add it")
        optional = [name for name in part.get("properties", ()) if name not in _required(part)]
        if optional and not allows_optional:
            remedy = f"require {', '.join(map(str, optional))}, and allow null where there may be no value"
            yield Fault(
                (*place, "required"), f"OpenAI's strict mode does not allow optional properties in {where}; {remedy}"
            )
    for keyword in (keyword for keyword in NOT_STRICT if keyword in part):
        yield Fault(
            (*place, keyword), f"strict mode may refuse {keyword} in {where}; use anyOf or drop it", is_error=False
        )


def _required(part: dict[str, Any]) -> list[str]:
    return names if isinstance(names := part.get("required"), list) else []


def _parts(schema: Any, place: Place, inherited: set[str]) -> Iterator[tuple[Place, dict[str, Any], set[str]]]:
    """Give each nested schema, with the properties that it may require. A branch may require its parent's."""
    if not isinstance(schema, dict):
        return
    known = inherited | set(schema.get("properties", ()))
    yield place, schema, known
    for key in ("items", "additionalProperties"):
        yield from _parts(schema.get(key), (*place, key), set())
    for key in ("properties", "$defs", "definitions"):
        for name, inner in schema.get(key, {}).items():
            yield from _parts(inner, (*place, key, name), set())
    for key in (*BRANCHES, "prefixItems"):
        branches = schema.get(key, ())
        beside = (name for each in branches if isinstance(each, dict) for name in each.get("properties", ()))
        shared = known.union(beside) if key in BRANCHES else set()
        for number, inner in enumerate(branches):
            yield from _parts(inner, (*place, key, number), shared)
