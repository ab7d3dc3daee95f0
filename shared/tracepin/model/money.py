"""Prices, and the limits on what a run may spend."""

from pydantic import Field, NonNegativeFloat

from tracepin.model.chat import Usage
from tracepin.model.settings import Settings

# These are multiples of other prices, as Anthropic and OpenAI set them.
CACHE_WRITE_FACTOR, HOUR_LONG_WRITE_FACTOR = 1.25, 2.0
SERVICE_TIER_FACTORS = {"flex": 0.5, "priority": 2.0}


class Budget(Settings):
    max_calls: int | None = Field(default=None, gt=0, lt=2**31)
    max_cost: float | None = Field(default=None, gt=0)


class Rates(Settings):
    """US dollars for a million tokens of each kind."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)

    def of(
        self, input_tokens: float, output_tokens: float, cached_tokens: float = 0, written_tokens: float = 0
    ) -> float:
        """Give the dollars for any number of calls. The input includes what was read from a cache or written to it."""
        cached = self.input if self.cached_input is None else self.cached_input
        written = CACHE_WRITE_FACTOR * self.input if self.cache_write is None else self.cache_write
        uncached_tokens = max(0, input_tokens - cached_tokens - written_tokens)
        for_input = uncached_tokens * self.input + cached_tokens * cached + written_tokens * written
        return (for_input + output_tokens * self.output) / 1e6


class LongContextRates(Rates):
    above: int = Field(gt=0)  # A call with more input tokens pays these rates on all of its tokens.


class Price(Rates):
    """A model's usual rates, and its tiers."""

    long_context: tuple[LongContextRates, ...] = ()
    service_tiers: dict[str, NonNegativeFloat] = Field(default_factory=dict)  # multiples of the rates, by name

    def rates_at(self, input_tokens: float) -> Rates:
        """Give the rates of one call with this much input."""
        passed = [tier for tier in self.long_context if input_tokens > tier.above]
        return max(passed, key=lambda tier: tier.above) if passed else self

    def factor_of(self, service_tier: str | None) -> float:
        return (SERVICE_TIER_FACTORS | self.service_tiers).get(service_tier, 1) if service_tier else 1

    def of_call(self, usage: Usage, service_tier: str | None = None, *, caches_for_an_hour: bool = False) -> float:
        """Give the dollars that one call is billed."""
        rates = self.rates_at(usage.input_tokens)
        if caches_for_an_hour:
            rates = rates.model_copy(update={"cache_write": HOUR_LONG_WRITE_FACTOR * rates.input})
        cost = rates.of(usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cache_write_tokens)
        return cost * self.factor_of(service_tier)
