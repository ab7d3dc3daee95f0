"""The `judge` block of `tracepin.yaml`."""

from typing import Any

from pydantic import Field

from tracepin.settings import Settings


class JudgeSettings(Settings):
    model: str | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)
