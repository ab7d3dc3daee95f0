"""The `judge` block of `tracepin.yaml`, and a rubric file."""

from pathlib import Path

from pydantic import Field, JsonValue

from tracepin.settings.base import Settings

CONTEXT_TOKENS = 40_000


class JudgeSettings(Settings):
    model: str | None = None
    parameters: dict[str, JsonValue] = Field(default_factory=dict)
    rubric: Path | None = None
    context_tokens: int = Field(default=CONTEXT_TOKENS, ge=2000, le=10**7)


class RubricFile(Settings):
    name: str = Field(pattern=r"^[\w.-]{1,60}$")
    version: int = Field(ge=1, strict=True)
    criteria: str = Field(pattern=r"\S")
