"""Makes one job's calls: within the budget, counted, and journalled so that none is paid for twice."""

import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tracepin.apis.adapter import ModelApi
from tracepin.apis.embeddings import EMBEDDINGS
from tracepin.model.chat import Reply, Request, Usage
from tracepin.model.money import Price
from tracepin_workers.budget import ShardBudget
from tracepin_workers.providers.endpoint import Outgoing
from tracepin_workers.providers.faults import (
    CallFault,
    CausedByArm,
    ContextOverflow,
    Misconfigured,
    OutOfQuota,
    Refused,
    RetriesExhausted,
    TransientError,
    Unavailable,
    Untranslatable,
)
from tracepin_workers.providers.provider import Provider
from tracepin_workers.providers.translator import PreparedRequest
from tracepin_workers.ratelimit.priority_queue import Urgency

RESERVED_OUTPUT_TOKENS, INPUT_MARGIN = 4096, 1.5  # for a cost cap, which must hold before the usage is known
MAX_REVISIONS = 12
PING = [{"role": "user", "content": "Reply with OK."}]


class ShardStopping(Exception):
    """The shard is stopping."""


@dataclass
class ShardContext:
    """What the jobs of one shard share."""

    provider_named: Callable[[str], Provider]
    budget: ShardBudget
    prices: dict[str, Price]
    caps_cost: bool
    priority: int
    is_probe: bool
    halted: bool = False
    answered_at: float = field(default_factory=time.monotonic)
    paid: deque[tuple[int, Usage | None, float | None]] = field(default_factory=deque)  # arm, usage and cost


class Caller:
    def __init__(
        self, context: ShardContext, journal: dict[str, list[Reply]], user_set_params: frozenset[str] = frozenset()
    ) -> None:
        """`user_set_params` names the parameters that the user set, which are never adapted away."""
        self.journal = journal
        self._context, self._user_set_params = context, user_set_params
        self._asked: Counter[str] = Counter()
        self._latest: Outgoing | None = None
        self.served_model: str | None = None  # of the latest reply

    @property
    def in_flight(self) -> bool:
        return self._latest is not None and self._latest.in_flight

    async def ask(self, topic: str, arm: int, provider: str, request: Request) -> Reply:
        """Send a request in chat shape on the provider's own API, adapted as the model needs."""
        return await self._next(topic, arm, provider, request, None)

    async def relay(self, topic: str, arm: int, provider: str, api: ModelApi, body: dict[str, Any]) -> Reply:
        """Send a body as it is. The reply has the response's text in `raw`, unless it has an `error`."""
        if not isinstance(body.get("model"), str):
            raise Untranslatable(f"provider {provider}: the request names no model")
        return await self._next(topic, arm, provider, body, PreparedRequest(body, body, api))

    async def embed(self, topic: str, arm: int, provider: str, model: str, texts: list[str]) -> list[list[float]]:
        body = {"model": model, "input": texts}
        reply = await self._next(topic, arm, provider, body, PreparedRequest(body, body, EMBEDDINGS))
        if reply.error or len(reply.message["vectors"]) != len(texts):
            raise Refused(f"the embedding model {model} could not take the texts: {reply.error or 'some were lost'}")
        return list(reply.message["vectors"])

    async def _next(self, topic: str, arm: int, name: str, request: Request, relayed: PreparedRequest | None) -> Reply:
        """Get the next reply on a topic. It comes from the journal if an earlier attempt at the job paid for it."""
        replies = self.journal.setdefault(topic, [])
        self._asked[topic] += 1
        if len(replies) < self._asked[topic]:
            try:
                provider = self._context.provider_named(name)
                draft = relayed or provider.translator.draft(request, self._user_set_params)
                replies.append(await self._ask_with_retries(arm, provider, draft))
            except CausedByArm as fault:
                has_overflowed = isinstance(fault, ContextOverflow)
                replies.append(Reply({"role": "assistant"}, error=str(fault), has_overflowed=has_overflowed))
            except CallFault as fault:
                raise type(fault)(f"provider {name}, model {request['model']}: {fault}") from None
        reply = replies[self._asked[topic] - 1]
        self.served_model = reply.served_model
        return reply

    def forget(self, topic: str) -> None:
        del self.journal[topic], self._asked[topic]

    def cost_of(self, provider: str, model: str, usage: Usage | None) -> float | None:
        price = self._context.prices.get(f"{provider}:{model}")
        return price.of(usage.input_tokens, usage.output_tokens, usage.cached_tokens) if price and usage else None

    async def _ask_with_retries(self, arm: int, provider: Provider, draft: PreparedRequest) -> Reply:
        """Send a request, and after a failure, ping the model to tell a bad request from an outage."""
        began = time.monotonic()
        has_failed = failed_alone = False
        while True:
            try:
                reply = await self._negotiate(arm, provider, draft)
                reply.was_retried |= has_failed
                return reply
            except (Refused, Misconfigured, OutOfQuota) as fault:
                if self._context.is_probe:
                    raise
                if await self._answers_others(arm, provider, draft):
                    # A ping may fit a nearly spent balance, so many such refusals must still stop the run.
                    kind = Refused if isinstance(fault, Refused) else RetriesExhausted
                    raise kind(f"it refuses this request, and not others: {fault}") from None
                if isinstance(fault, Refused):
                    raise Unavailable(f"it refuses every request ({fault}); check the account") from None
                raise
            except TransientError as fault:
                has_failed = True
                if self._context.is_probe:
                    raise Unavailable(f"it does not answer ({fault}); check base_url, and that it is up") from None
                if await self._answers_others(arm, provider, draft):
                    if failed_alone:
                        raise RetriesExhausted(
                            f"this request fails again and again, while others do not ({fault})"
                        ) from None
                    failed_alone = True
                elif time.monotonic() - began > provider.settings.outage_s:
                    lasted = f"{time.monotonic() - began:.0f} s"
                    raise Unavailable(f"it has not answered for {lasted} ({fault}); wait until it is back") from None

    async def _answers_others(self, arm: int, provider: Provider, failed: PreparedRequest) -> bool:
        model, asked_at = failed.request["model"], time.monotonic()
        async with provider.health_check:
            if provider.answered_at[model] < asked_at and provider.checked_at[model] < asked_at:
                sent_at = time.monotonic()
                with suppress(CallFault):
                    await self._negotiate(arm, provider, _ping(provider, failed))
                provider.checked_at[model] = sent_at
        return provider.answered_at[model] >= asked_at

    async def _negotiate(self, arm: int, provider: Provider, draft: PreparedRequest) -> Reply:
        """Revise the body for as long as the provider's refusals name something that can be adapted."""
        translator, revisions = provider.translator, 0
        while True:
            try:
                reply = await self._pay(arm, provider, draft)
            except Refused as fault:
                revisions += 1
                if revisions > MAX_REVISIONS or not (revised := translator.revise(draft, fault.objection)):
                    raise
                draft = revised
            else:
                translator.accepted(draft)
                reply.adaptations = draft.adaptations
                return reply

    async def _pay(self, arm: int, provider: Provider, draft: PreparedRequest) -> Reply:
        context = self._context
        if context.halted:
            raise ShardStopping
        urgency = Urgency(context.priority, is_first_call=self._latest is None)
        call = self._latest = Outgoing.of(draft, urgency)
        reserved = 0.0
        if context.caps_cost:
            price = context.prices.get(f"{provider.name}:{call.model}")
            if price is None:
                raise Unavailable("its price is unknown, so the cost cap cannot hold; start a run with --max-calls")
            reserved = price.of(int(INPUT_MARGIN * call.input_tokens), call.output_cap or RESERVED_OUTPUT_TOKENS)
        await context.budget.reserve(reserved)
        try:
            reply = await provider.complete(call)
        except BaseException:
            context.budget.refund(1, reserved)
            raise
        cost = self.cost_of(provider.name, call.model, reply.usage)
        if cost is None and reserved:
            cost = reserved  # with no usage reported, a cap can hold only by assuming the worst
        context.budget.refund(0, reserved - (cost or 0))
        context.paid.append((arm, reply.usage, cost))
        context.answered_at = time.monotonic()
        return reply


def _ping(provider: Provider, failed: PreparedRequest) -> PreparedRequest:
    if not isinstance(failed.api, ModelApi):
        body = failed.body | {"input": ["OK"]}
        return PreparedRequest(body, body, failed.api)
    return provider.translator.draft({"model": failed.request["model"], "messages": PING})
