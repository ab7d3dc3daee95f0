"""Prices, and the limits on what a run may spend."""

from pydantic import Field

from tracepin.model.settings import Settings


class Budget(Settings):
    max_calls: int | None = Field(default=None, gt=0, lt=2**31)
    max_cost: float | None = Field(default=None, gt=0)


class Price(Settings):
    """A model's prices, in US dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)

    def of(self, input_tokens: float, output_tokens: float, cached_tokens: float = 0) -> float:
        cached = self.input if self.cached_input is None else self.cached_input
        return (
            (input_tokens - cached_tokens) * self.input + cached_tokens * cached + output_tokens * self.output
        ) / 1e6
