"""The base of every block in `tracepin.yaml`."""

from pydantic import BaseModel, ConfigDict, ValidationError


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def describe(error: ValidationError) -> str:
    """The first fault in one line. The value is left out, since it may be a key in the wrong place."""
    fault = error.errors(include_input=False)[0]
    where = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    if fault["type"] == "extra_forbidden":
        return f"{where} is not a known setting; check its spelling and its place"
    problem = fault["msg"].removeprefix("Value error, ").partition(" or instance of")[0].replace("tuple", "list")
    return f"{where}: {problem}" if where else problem
