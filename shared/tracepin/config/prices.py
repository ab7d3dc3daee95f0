"""Finds a model's price: in the config, or else in the list prices for its provider's address. It may be unknown."""

from functools import partial

import genai_prices
from genai_prices.types import PriceCalculation, TieredPrices

from tracepin.config.project import Config
from tracepin.model.money import SERVICE_TIER_FACTORS, LongContextRates, Price

SAMPLE = 1000  # tokens; few enough to fall in a model's first price tier


def price_of(config: Config, provider: str, model: str) -> Price | None:
    if configured := config.prices.get(f"{provider}:{model}") or config.prices.get(model):
        return configured
    if (settings := config.provider(provider)) is None:
        return None
    sample = genai_prices.Usage(input_tokens=SAMPLE)
    look_up = partial(genai_prices.calc_price, sample, model, provider_api_url=settings.base_url)
    try:
        listed = look_up()
    except LookupError:
        return None
    tiered = [rate for rate in vars(listed.model_price).values() if isinstance(rate, TieredPrices)]
    starts = sorted({tier.start for rate in tiered for tier in rate.tiers if tier.start})
    long_context = [LongContextRates(above=start, **_rates(listed, start + 1)) for start in starts]
    by_tier = {name: look_up(price_context={"service_tier": name}).total_price for name in SERVICE_TIER_FACTORS}
    # The list gives the usual price for a tier that it does not know.
    factors = {name: float(cost / listed.total_price) for name, cost in by_tier.items() if cost != listed.total_price}
    return Price(**_rates(listed, SAMPLE), long_context=tuple(long_context), service_tiers=factors)


def _rates(listed: PriceCalculation, input_tokens: int) -> dict[str, float]:
    """Give the rates of a call with this much input, by pricing one for each kind of token."""

    def cost(**tokens: int) -> float:
        usage = genai_prices.Usage(input_tokens=input_tokens, **tokens)
        return float(listed.model_price.calc_price(usage)["total_price"])

    costs = {
        "input": cost(),
        "output": cost(output_tokens=input_tokens) - cost(),
        "cached_input": cost(cache_read_tokens=input_tokens),
        "cache_write": cost(cache_write_tokens=input_tokens),
    }
    return {kind: round(dollars * 1e6 / input_tokens, 6) for kind, dollars in costs.items()}
