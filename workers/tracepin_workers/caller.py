"""Makes one draw's calls: within the budget, counted, and journalled so that none is paid for twice."""

import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from tracepin.config import Price
from tracepin.wire.chat import Reply, Request, Usage
from tracepin_workers.allowance import Allowance
from tracepin_workers.limits.waiting import Urgency
from tracepin_workers.providers.faults import (
    CallFault,
    CausedByArm,
    Misconfigured,
    OutOfQuota,
    Passing,
    Refused,
    Stubborn,
    Unavailable,
)
from tracepin_workers.providers.provider import Outgoing, Provider

RESERVED_OUTPUT_TOKENS, INPUT_MARGIN = 4096, 1.5  # for a cost cap, which must hold before the usage is known
PING = [{"role": "user", "content": "Reply with OK."}]


class Halted(Exception):
    """The shard is stopping."""


@dataclass
class Account:
    """What the draws of one shard share."""

    provider_named: Callable[[str], Provider]
    allowance: Allowance
    prices: dict[str, Price]
    caps_cost: bool
    priority: int
    is_probe: bool
    halted: bool = False
    answered_at: float = field(default_factory=time.monotonic)
    paid: deque[tuple[int, Usage | None, float | None]] = field(default_factory=deque)  # arm, usage and cost


class Caller:
    def __init__(self, account: Account, journal: dict[str, list[Reply]]) -> None:
        self.journal = journal
        self._account = account
        self._asked: Counter[str] = Counter()
        self._latest: Outgoing | None = None

    @property
    def in_flight(self) -> bool:
        return self._latest is not None and self._latest.in_flight

    async def ask(self, topic: str, arm: int, provider: str, request: Request) -> Reply:
        """The next reply on a topic: from the journal if an earlier attempt at this draw paid for it."""
        replies = self.journal.setdefault(topic, [])
        self._asked[topic] += 1
        if len(replies) < self._asked[topic]:
            try:
                replies.append(await self._persist(arm, provider, request))
            except CausedByArm as fault:
                replies.append(Reply({"role": "assistant"}, error=str(fault)))
            except CallFault as fault:
                raise type(fault)(f"provider {provider}, model {request['model']}: {fault}") from None
        return replies[self._asked[topic] - 1]

    def forget(self, topic: str) -> None:
        del self.journal[topic], self._asked[topic]

    def cost_of(self, provider: str, model: str, usage: Usage | None) -> float | None:
        price = self._account.prices.get(f"{provider}:{model}")
        return price.of(usage.input_tokens, usage.output_tokens, usage.cached_tokens) if price and usage else None

    async def _persist(self, arm: int, name: str, request: Request) -> Reply:
        """Tell trouble with one request from trouble with all, by whether the model answers anything else."""
        provider, began, failed_alone = self._account.provider_named(name), time.monotonic(), False
        while True:
            try:
                return await self._pay(arm, name, request)
            except (Refused, Misconfigured, OutOfQuota) as fault:
                if self._account.is_probe:
                    raise
                if await self._answers_others(arm, name, request["model"]):
                    # A ping may fit a nearly spent balance, so many such refusals must still stop the run.
                    kind = Refused if isinstance(fault, Refused) else Stubborn
                    raise kind(f"it refuses this request, and not others: {fault}") from None
                if isinstance(fault, Refused):
                    raise Unavailable(f"it refuses every request ({fault}); check the account") from None
                raise
            except Passing as fault:
                if self._account.is_probe:
                    raise Unavailable(f"it does not answer ({fault}); check base_url, and that it is up") from None
                if await self._answers_others(arm, name, request["model"]):
                    if failed_alone:
                        raise Stubborn(f"this request fails again and again, while others do not ({fault})") from None
                    failed_alone = True
                elif time.monotonic() - began > provider.settings.outage_s:
                    lasted = f"{time.monotonic() - began:.0f} s"
                    raise Unavailable(f"it has not answered for {lasted} ({fault}); wait until it is back") from None

    async def _answers_others(self, arm: int, name: str, model: str) -> bool:
        provider, asked_at = self._account.provider_named(name), time.monotonic()
        async with provider.health_check:
            if provider.answered_at[model] < asked_at and provider.checked_at[model] < asked_at:
                sent_at = time.monotonic()
                with suppress(CallFault):
                    await self._pay(arm, name, {"model": model, "messages": PING})
                provider.checked_at[model] = sent_at
        return provider.answered_at[model] >= asked_at

    async def _pay(self, arm: int, name: str, request: Request) -> Reply:
        account = self._account
        if account.halted:
            raise Halted
        call = self._latest = Outgoing.of(request, Urgency(account.priority, is_first_call=self._latest is None))
        reserved = 0.0
        if account.caps_cost:
            most = Usage(int(INPUT_MARGIN * call.input_tokens), call.output_cap or RESERVED_OUTPUT_TOKENS)
            if (
                reserved := self.cost_of(name, call.model, most) or 0
            ) == 0 and f"{name}:{call.model}" not in account.prices:
                raise Unavailable("its price is unknown, so the cost cap cannot hold; start a run with --max-calls")
        await account.allowance.reserve(reserved)
        try:
            reply = await account.provider_named(name).complete(call)
        except BaseException:
            account.allowance.refund(1, reserved)
            raise
        cost = self.cost_of(name, call.model, reply.usage)
        if cost is None and reserved:
            cost = reserved  # with no usage reported, a cap can hold only by assuming the worst
        account.allowance.refund(0, reserved - (cost or 0))
        account.paid.append((arm, reply.usage, cost))
        account.answered_at = time.monotonic()
        return reply
