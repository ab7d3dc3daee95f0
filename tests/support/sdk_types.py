"""Checks a JSON value against an SDK's parameter types, in depth. pydantic would skip iterables and unknown keys."""

import types
from functools import cache
from itertools import takewhile
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

SCALARS = {str: (str,), int: (int,), float: (int, float), bool: (bool,), type(None): (type(None),)}


@cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)


def fault_in(value, kind, path="body"):
    """The first thing wrong, in words; none if the value is of that type."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Required, NotRequired, Annotated):
        return fault_in(value, arguments[0], path)
    if origin in (Union, types.UnionType):
        faults = list(takewhile(bool, (fault_in(value, each, path) for each in arguments)))
        if len(faults) < len(arguments):
            return None
        return max(faults, key=lambda fault: (".type " not in fault, fault.count(".")))
    if is_typeddict(kind) and isinstance(value, dict):
        return _fault_in_object(value, _fields(kind), path)
    if origin is dict and isinstance(value, dict):
        return _first(fault_in(each, arguments[1], f"{path}.{key}") for key, each in value.items())
    if origin not in (None, dict, Literal) and isinstance(value, list):
        return _first(fault_in(each, arguments[0], f"{path}.{number}") for number, each in enumerate(value))
    fits = value in arguments if origin is Literal else kind in (object, Any) or type(value) in SCALARS.get(kind, ())
    return None if fits else f"{path} is of the wrong type"


def _fault_in_object(value, fields, path):
    if "type" in value and "type" in fields and (fault := fault_in(value["type"], fields["type"], f"{path}.type")):
        return fault
    if unknown := sorted(value.keys() - fields.keys()):
        return f"Unknown parameter: {path}.{unknown[0]}"
    if missing := [key for key, kind in fields.items() if get_origin(kind) is Required and key not in value]:
        return f"{path}.{missing[0]} is required"
    return _first(fault_in(each, fields[key], f"{path}.{key}") for key, each in value.items())


def _first(faults):
    return next(filter(None, faults), None)
