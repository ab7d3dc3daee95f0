"""Report every fault of a block of settings, and go on with the rest of it."""

from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails, PydanticCustomError

from tracepin.model.settings import Settings, describe
from tracepin_console.lint.locations import Location
from tracepin_console.lint.problems import Problems

Block = TypeVar("Block", bound=Settings)


def salvaged(
    problems: Problems, spot: Location, kind: type[Block], given: dict[str, Any], spare: dict[str, Any]
) -> tuple[Block, set[str | int]]:
    """Give the block without its faulty keys, and those keys. `spare` has stand-in values for the required ones."""
    try:
        return kind.model_validate(given), set()
    except ValidationError as error:
        faults = error.errors()
    # Where a file's name or the value itself may stand, it is no news that a faulty value is no name.
    in_place = {fault["loc"][:1] for fault in faults if fault["type"] != "path_type"}
    for fault in faults:
        if not _is_echo(fault, faults) and (fault["type"] != "path_type" or fault["loc"][:1] not in in_place):
            problems.add(spot.at(*fault["loc"]), _described(fault))
    lost = {key for fault in faults for key in fault["loc"][:1]}
    try:
        return kind.model_validate(spare | {key: value for key, value in given.items() if key not in lost}), lost
    except ValidationError:
        return kind.model_validate(spare), {*given}


def _is_echo(fault: ErrorDetails, faults: list[ErrorDetails]) -> bool:
    """Say whether a fault only follows from another: a list is too short once its faulty items are left out."""
    place = fault["loc"]
    return fault["type"] == "too_short" and any(
        other is not fault and other["loc"][: len(place)] == place for other in faults
    )


def _described(fault: ErrorDetails) -> str:
    place = tuple(step for step in fault["loc"] if "[" not in str(step))  # pydantic's names for a union's members
    kind = PydanticCustomError(fault["type"], fault["msg"])
    message = describe(ValidationError.from_exception_data("", [{"type": kind, "loc": place, "input": None}]))
    return message if ";" in message else f"{message}; {'add' if fault['type'] == 'missing' else 'correct'} it"
