"""How a provider counts a call against its token limit, and what it says is left. Pure."""

from collections.abc import Mapping

from tracepin.wire.chat import Usage
from tracepin_workers.limits.headers import Headroom, read_anthropic_headroom, read_headroom


class Tariff:
    """OpenAI's, for one model: all of the input, and the output cap whether or not it is used."""

    def expected(self, input_tokens: float, output_tokens: float, output_cap: int) -> int:
        return round(input_tokens + (output_cap or output_tokens))

    def counted_input(self, usage: Usage) -> int:
        return usage.input_tokens

    def charged(self, usage: Usage, output_cap: int) -> int:
        return usage.input_tokens + max(usage.output_tokens, output_cap)

    def headroom(self, headers: Mapping[str, str]) -> tuple[Headroom | None, Headroom | None]:
        """Of requests, and of tokens."""
        return read_headroom(headers, "requests"), read_headroom(headers, "tokens")


class AnthropicTariff(Tariff):
    """Input and output have a limit each, and neither the cap nor cache reads count.

    A lane has one token limit, so output is converted to input at the ratio of the two limits, and a call is
    charged the larger amount. That keeps within both, at the price of some speed when calls differ in which it is.
    """

    def __init__(self) -> None:
        self._output_weight = 1.0

    def expected(self, input_tokens: float, output_tokens: float, output_cap: int) -> int:
        return round(max(input_tokens, output_tokens * self._output_weight))

    def counted_input(self, usage: Usage) -> int:
        return usage.input_tokens - usage.cached_tokens

    def charged(self, usage: Usage, output_cap: int) -> int:
        return self.expected(self.counted_input(usage), usage.output_tokens, output_cap)

    def headroom(self, headers: Mapping[str, str]) -> tuple[Headroom | None, Headroom | None]:
        requests, both, given, made = (
            read_anthropic_headroom(headers, unit) for unit in ("requests", "tokens", "input-tokens", "output-tokens")
        )
        if not (given and made):
            return (requests, given or both) if requests or given or both else super().headroom(headers)
        self._output_weight = given.per_minute / made.per_minute
        if made.remaining is not None and (made.reset_s or 0) > (given.reset_s or 0):
            return requests, Headroom(given.per_minute, made.remaining * self._output_weight, made.reset_s)
        return requests, given
