"""Finds a model's price: in the config, or else in the list prices for its provider's address. It may be unknown."""

import genai_prices

from tracepin.config.project import Config
from tracepin.model.money import Price

SAMPLE = 1000  # tokens; few enough to fall in a model's first price tier


def price_of(config: Config, provider: str, model: str) -> Price | None:
    if configured := config.prices.get(f"{provider}:{model}") or config.prices.get(model):
        return configured
    if (settings := config.provider(provider)) is None:
        return None

    def per_million(**tokens: int) -> float:
        usage, address = genai_prices.Usage(**tokens), settings.base_url
        return float(genai_prices.calc_price(usage, model, provider_api_url=address).total_price) * 1e6 / SAMPLE

    try:
        return Price(
            input=per_million(input_tokens=SAMPLE),
            output=per_million(output_tokens=SAMPLE),
            cached_input=per_million(input_tokens=SAMPLE, cache_read_tokens=SAMPLE),
        )
    except LookupError:
        return None
