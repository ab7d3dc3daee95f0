"""How Anthropic counts tokens against its rate limits, and how its headers report them."""

from collections.abc import Mapping

from tracepin.apis.limits import Headroom, TokenAccounting, read_amount
from tracepin.model.chat import Usage

ANTHROPIC_ROUNDING = 500  # it gives the tokens that remain to the nearest thousand


def read_anthropic_headroom(headers: Mapping[str, str], unit: str) -> Headroom | None:
    """Read one limit's headers. Buckets refill steadily, so the reset time comes from the amounts, not from a clock."""
    limit, remaining = (
        read_amount(headers.get(f"anthropic-ratelimit-{unit}-{part}")) for part in ("limit", "remaining")
    )
    if not limit:
        return None
    if remaining is None:
        return Headroom(limit, None, None)
    if unit != "requests":
        remaining += ANTHROPIC_ROUNDING  # or else what was rounded off would look like other traffic
    remaining = min(limit, remaining)
    return Headroom(limit, remaining, (limit - remaining) / limit * 60)


class AnthropicTokenAccounting(TokenAccounting):
    """Anthropic's counting: input and output have a limit each, and neither the output cap nor cache reads count.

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
