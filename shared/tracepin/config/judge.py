"""The `judge` block of `tracepin.yaml`, and a rubric file."""

from pathlib import Path

from pydantic import Field, JsonValue, ValidationError

from tracepin.checks.rubric import DEFAULT_RUBRIC
from tracepin.errors import UsageError
from tracepin.files import read_yaml
from tracepin.model.judge import CONTEXT_TOKENS, Rubric
from tracepin.model.settings import Settings, describe


class JudgeSettings(Settings):
    model: str | None = None
    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    rubric: Path | None = None
    context_tokens: int = Field(default=CONTEXT_TOKENS, ge=2000, le=10**7)
    flex: bool = False


class RubricFile(Settings):
    name: str = Field(pattern=r"^[\w.-]{1,60}$")
    version: int = Field(ge=1, strict=True)
    criteria: str = Field(pattern=r"\S")


def read_rubric(path: Path) -> Rubric:
    try:
        rubric = RubricFile.model_validate(read_yaml(path))
    except ValidationError as error:
        raise UsageError(f"{path}: {describe(error)}; a rubric has a name, an integer version and criteria") from None
    if rubric.name == DEFAULT_RUBRIC.name:
        raise UsageError(f"{path}: {rubric.name} is the name of tracepin's own rubric; choose another")
    # Spaces that nobody can see are no change of rubric.
    return Rubric(rubric.name, rubric.version, "\n".join(map(str.rstrip, rubric.criteria.strip().splitlines())))
