"""The base of every block in `tracepin.yaml`."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def _as_text(given: Any) -> Any:
    if isinstance(given, bool | float):  # 1.10 has become 1.1 by now
        raise ValueError("is read as a number or a boolean, which may change its spelling; put it in quotes")
    return str(given) if isinstance(given, int) else given


Text = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | int)]


def one_or_more(kind: Any) -> BeforeValidator:
    """Make a validator for a list that may be written as its only item."""

    def listed(given: Any) -> Any:
        return given if isinstance(given, list | tuple) else [given]

    return BeforeValidator(listed, json_schema_input_type=list[kind] | kind)


def short_for(key: str, block: Any, scalar: Any) -> BeforeValidator:
    """Make a validator for a block that may be written as the value of its main key."""
    return BeforeValidator(
        lambda given: given if isinstance(given, dict) else {key: given}, json_schema_input_type=block | scalar
    )


def switched(block: Any) -> Any:
    """Read a block that may be written as a switch: on gives its defaults, and off gives None."""
    word = str(block).lower()
    return {} if word in ("true", "yes", "on") else None if word in ("false", "no", "off") else block


def describe(error: ValidationError) -> str:
    """Describe the first fault in one line. The value is left out, since it may be a misplaced API key."""
    fault = error.errors(include_input=False)[0]
    where = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    if fault["type"] == "extra_forbidden":
        return f"{where} is not a known setting; check its spelling and its place"
    problem = fault["msg"].removeprefix("Value error, ").partition(" or instance of")[0].replace("tuple", "list")
    return f"{where}: {problem}" if where else problem
