"""Count every attempt at a call that a vendor may bill, and keep them all within the run's caps."""

from collections import deque
from dataclasses import dataclass

from tracepin import codec
from tracepin.model.chat import CHARACTERS_A_TOKEN, Reply, Usage
from tracepin.model.money import Price
from tracepin_workers.budget import Quote, ShardBudget
from tracepin_workers.providers.endpoint import Outgoing

# Before an arm's replies are seen, a cap allows for one this long, and a lost call is priced as one that long.
UNSEEN_OUTPUT_TOKENS, LOST_OUTPUT_TOKENS, MIN_OUTPUT_TOKENS = 32_768, 4096, 64
UNSEEN_INPUT_MARGIN, INPUT_MARGIN, OUTPUT_MARGIN = 0.5, 1.1, 2
HOUR_LONG_MARK = b'"ttl":"1h"'

Payment = tuple[int, Usage | None, float | None]  # arm, usage and cost


@dataclass
class CallSizes:
    """The largest that one arm's calls to a model have been in a run. Its margins narrow as it sees more of them."""

    calls: int = 0
    input_scale: float = 0  # counted input tokens to those estimated from the body's length
    output_tokens: int = 0
    tier_factor: float = 1  # of the dearest service tier that served one

    def see(self, call: Outgoing, usage: Usage) -> None:
        self.calls += 1
        self.input_scale = max(self.input_scale, usage.input_tokens / max(1, call.input_tokens))
        self.output_tokens = max(self.output_tokens, usage.output_tokens)

    def most(self, call: Outgoing, unseen_tokens: int) -> tuple[int, int]:
        """Give the most input and output tokens that a call should take."""
        doubt = 1 / (1 + self.calls)
        scale = INPUT_MARGIN * (self.input_scale or 1) + UNSEEN_INPUT_MARGIN * doubt
        output = max(MIN_OUTPUT_TOKENS, OUTPUT_MARGIN * self.output_tokens)
        output += int(unseen_tokens * doubt)
        return int(scale * call.input_tokens), min(output, call.output_cap or output)


@dataclass
class Meter:
    """Meters one call. Each attempt begins with `reserve`, and ends with `answered`, `lost` or `not_billed`."""

    slot: int  # of its job
    arm: int
    call: Outgoing
    price: Price | None
    sizes: CallSizes
    budget: ShardBudget
    caps_cost: bool
    paid: deque[Payment]
    may_write_cache: bool
    _reserved: float = 0

    async def reserve(self) -> None:
        if self.caps_cost:
            self._reserved = await self.budget.reserve(self._quote, self.slot)
        else:
            await self.budget.reserve(Quote, self.slot)

    def answered(self, reply: Reply) -> None:
        usage = reply.usage
        if usage is None or not usage.input_tokens:
            written = 0 if "vectors" in reply.message else len(codec.encode(reply.message))
            usage = Usage(self.call.input_tokens, written // CHARACTERS_A_TOKEN)
        self.sizes.see(self.call, usage)
        if self.price:
            self.sizes.tier_factor = max(self.sizes.tier_factor, self.price.factor_of(reply.service_tier))
        self._pay(reply.usage, self._cost(usage, reply.service_tier) if self.price else None)

    def lost(self) -> None:
        """Count an attempt that got no reply. Its usage is unknown, so it is priced as a large call of its kind."""
        cost = self._most(LOST_OUTPUT_TOKENS) if self.price else None
        self._pay(None, min(cost, self._reserved) if cost and self.caps_cost else cost)

    def not_billed(self) -> None:
        self.budget.refund(1, self._reserved)

    def _pay(self, usage: Usage | None, cost: float | None) -> None:
        self.budget.refund(0, self._reserved - (cost or 0) if self.caps_cost else 0)
        self.paid.append((self.arm, usage, cost))

    def _quote(self) -> Quote:
        return Quote(self._most(UNSEEN_OUTPUT_TOKENS), self._most(0))

    def _most(self, unseen_tokens: int) -> float:
        input_tokens, output_tokens = self.sizes.most(self.call, unseen_tokens)
        # No provider promises a cache hit, or the flex tier.
        usage = Usage(input_tokens, output_tokens, cache_write_tokens=input_tokens if self.may_write_cache else 0)
        return self._cost(usage, None) * self.sizes.tier_factor

    def _cost(self, usage: Usage, service_tier: str | None) -> float:
        assert self.price
        for_an_hour = bool(usage.cache_write_tokens) and HOUR_LONG_MARK in self.call.body
        return self.price.of_call(usage, service_tier, caches_for_an_hour=for_an_hour)
