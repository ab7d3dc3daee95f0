"""Makes one job's calls: within the budget, counted, and journalled so that none is paid for twice."""

import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tracepin import codec
from tracepin.apis.adapter import ModelApi
from tracepin.apis.caching.marks import BRIEF_OUTPUT_TOKENS
from tracepin.apis.caching.styles import OPENAI_APIS
from tracepin.apis.embeddings import EMBEDDINGS
from tracepin.checks.rubric import in_parts
from tracepin.model.chat import Reply, Request, Usage
from tracepin.model.money import Price
from tracepin.model.replay import ReplayJob
from tracepin.model.run import JUDGE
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
    TimedOut,
    TransientError,
    Unavailable,
    Untranslatable,
)
from tracepin_workers.providers.meter import CallSizes, Meter, Payment
from tracepin_workers.providers.provider import Provider
from tracepin_workers.providers.translator import PreparedRequest
from tracepin_workers.ratelimit.priority_queue import Urgency
from tracepin_workers.reuse import Reuse, ShardReuse

MAX_TIMEOUTS = 6  # of one request; with fewer, a model that often times out would stop the run, and not fail it
MANY_TIMEOUTS = 10  # in a row, in one shard
RAISE_TIMEOUT = "raise the provider's timeout_s, since a call that times out is billed all the same"
FLEX_TIMEOUT_S = 900
MIN_MARKED_BYTES = 2000  # No model caches a prompt of under 512 tokens.
# These lower a call's price. One that a model refuses is left out, and the words here show which it was.
SAVINGS = {"marks": re.compile(r"cach(e|ing)", re.I), "flex": re.compile(r"service.tier|\bflex\b", re.I)}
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
    uses_flex: bool = False  # for the judge
    reuse: ShardReuse | None = None
    sizes: dict[tuple[int, str], CallSizes] = field(default_factory=lambda: defaultdict(CallSizes))  # by arm and model
    halted: bool = False
    timeouts_in_a_row: int = 0
    answered_at: float = field(default_factory=time.monotonic)
    paid: deque[Payment] = field(default_factory=deque)


class Caller:
    def __init__(
        self,
        context: ShardContext,
        journal: dict[str, list[Reply]],
        user_set_params: frozenset[str] = frozenset(),
        job: ReplayJob | None = None,
    ) -> None:
        """`user_set_params` names the parameters that the user set, which are never adapted away."""
        self.journal = journal
        self._context, self._user_set_params = context, user_set_params
        self._job = job
        self._asked: Counter[str] = Counter()
        self._latest: Outgoing | None = None
        self._latest_provider: Provider | None = None
        self.served_model: str | None = None  # of the latest reply

    @property
    def in_flight(self) -> bool:
        return self._latest is not None and self._latest.in_flight

    @property
    def outage(self) -> str | None:
        """Say how the model of the latest call is failing, if it has answered no call since it failed."""
        call, provider = self._latest, self._latest_provider
        if call and provider and (fault := provider.latest_fault.get(call.model)):
            return f"provider {provider.name}, model {call.model} is failing ({fault}); the run keeps trying"
        return None

    @cached_property
    def _reuse(self) -> Reuse:
        return self._context.reuse.of(self._job) if self._context.reuse and self._job else Reuse()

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
                step = None if relayed else self._asked[topic]
                replies.append(await self._ask_with_retries(arm, provider, draft, step))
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

    def cost_of(self, provider: str, model: str, *usages: Usage | None) -> float | None:
        """Price calls as if nothing were cached, so that arms compare fairly whichever of them filled the cache."""
        price, known = self._context.prices.get(f"{provider}:{model}"), [usage for usage in usages if usage]
        if price is None or len(known) < len(usages):
            return None
        return sum(price.of_call(Usage(usage.input_tokens, usage.output_tokens)) for usage in known)

    async def _ask_with_retries(self, arm: int, provider: Provider, draft: PreparedRequest, step: int | None) -> Reply:
        """Send a request, and after a failure, ping the model to tell a bad request from an outage.

        `step` counts a replay's calls from 1. With none, the body is sent with nothing added to save money.
        """
        began, timeouts = time.monotonic(), 0
        has_failed = failed_alone = False
        while True:
            try:
                reply = await self._negotiate(arm, provider, draft, step)
                reply.was_retried |= has_failed
                self._context.timeouts_in_a_row = 0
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
            except TimedOut as fault:
                has_failed, timeouts = True, timeouts + 1
                await self._after_timeout(arm, provider, draft, fault, timeouts)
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

    async def _after_timeout(
        self, arm: int, provider: Provider, draft: PreparedRequest, fault: TimedOut, timeouts: int
    ) -> None:
        """Return when the request is worth paying for again. While the model is silent, only pings are sent."""
        context, began = self._context, time.monotonic()
        context.timeouts_in_a_row += 1
        # Timeouts arrive together, after their round's replies, so a request must also have had several of its own.
        is_lasting = timeouts > 2 and context.timeouts_in_a_row >= MANY_TIMEOUTS
        if is_lasting or (context.is_probe and timeouts > 1):
            raise Unavailable(f"its calls keep timing out ({fault}); {RAISE_TIMEOUT}") from None
        while not (context.is_probe or await self._answers_others(arm, provider, draft)):
            if time.monotonic() - began > provider.settings.outage_s:
                raise Unavailable(f"it does not answer ({fault}); wait until it is back, or {RAISE_TIMEOUT}") from None
        if timeouts >= MAX_TIMEOUTS:
            raise RetriesExhausted(f"this request fails again and again ({fault}); {RAISE_TIMEOUT}") from None

    async def _answers_others(self, arm: int, provider: Provider, failed: PreparedRequest) -> bool:
        model, asked_at = failed.request["model"], time.monotonic()
        async with provider.health_check:
            if provider.answered_at[model] < asked_at and provider.checked_at[model] < asked_at:
                sent_at = time.monotonic()
                with suppress(CallFault):
                    await self._negotiate(arm, provider, _ping(provider, failed), None)
                provider.checked_at[model] = sent_at
        return provider.answered_at[model] >= asked_at

    async def _negotiate(self, arm: int, provider: Provider, draft: PreparedRequest, step: int | None) -> Reply:
        """Revise the body for as long as the provider's refusals name something that can be adapted."""
        translator, revisions = provider.translator, 0
        given_up: set[str] = set()
        while True:
            savings = self._savings(arm, provider, draft) - given_up if step else set()
            try:
                reply = await self._send(arm, provider, draft, step or 1, savings)
            except (Refused, Misconfigured) as fault:  # Bedrock refuses marks with a 403.
                if named := {saving for saving in savings if SAVINGS[saving].search(str(fault))}:
                    given_up |= named
                    continue
                revisions += 1
                if revisions > MAX_REVISIONS:
                    raise
                if revised := translator.revise(draft, fault.objection):
                    draft = revised
                elif savings and fault.objection:  # A server may refuse them without naming them.
                    given_up |= savings
                else:
                    raise
            else:
                translator.accepted(draft)
                provider.refused_savings[draft.request["model"]] |= given_up
                reply.adaptations = draft.adaptations
                return reply

    def _savings(self, arm: int, provider: Provider, draft: PreparedRequest) -> set[str]:
        model, savings = draft.request["model"], set()
        if provider.cache_style(draft.api.name, model) and len(codec.encode(draft.body)) >= MIN_MARKED_BYTES:
            savings.add("marks")
        if arm == JUDGE and self._context.uses_flex and draft.api.name in OPENAI_APIS:
            savings.add("flex")
        return savings - provider.refused_savings[model]

    async def _send(self, arm: int, provider: Provider, draft: PreparedRequest, step: int, savings: set[str]) -> Reply:
        model, body = draft.request["model"], draft.body
        if "flex" in savings:
            body = {"service_tier": "flex"} | body
        style = provider.cache_style(draft.api.name, model)
        if style is None or "marks" not in savings:
            return await self._pay(arm, provider, draft, body, savings)
        if arm == JUDGE and style.mark_key:
            body = style.with_last_text_split(body, in_parts)
        use = self._reuse.of_question() if arm == JUDGE else self._reuse.of_replay(step)
        cache, prefixes = provider.prompt_cache, style.prefixes(body)
        if arm != JUDGE and step == 1 and self._reuse.warms_up and cache.lacks_much_of(model, prefixes):
            with suppress(Refused, CausedByArm):  # If the fault is the request's own, the timed call meets it too.
                async with cache.marks(model, prefixes, use) as marks:
                    await self._pay(arm, provider, draft, style.brief(style.marked(body, marks)), savings)
        async with cache.marks(model, prefixes, use) as marks:
            return await self._pay(arm, provider, draft, style.marked(body, marks), savings)

    async def _pay(
        self, arm: int, provider: Provider, draft: PreparedRequest, body: Request, savings: set[str]
    ) -> Reply:
        context = self._context
        if context.halted:
            raise ShardStopping
        urgency = Urgency(context.priority, is_first_call=self._latest is None)
        call = self._latest = Outgoing.of(draft if body is draft.body else replace(draft, body=body), urgency)
        self._latest_provider = provider
        if "flex" in savings:
            call.timeout_s = max(FLEX_TIMEOUT_S, provider.settings.timeout_s)
        price = context.prices.get(f"{provider.name}:{call.model}")
        if context.caps_cost and price is None:
            raise Unavailable("its price is unknown, so the cost cap cannot be enforced; start a run with --max-calls")
        # A probe, a ping and a warm-up are answered briefly, which says nothing of the size of other replies.
        is_brief = context.is_probe or draft.request.get("messages") is PING or call.output_cap == BRIEF_OUTPUT_TOKENS
        sizes = CallSizes() if is_brief else context.sizes[arm, call.model]
        slot, is_marked = self._job.slot if self._job else 0, "marks" in savings
        meter = Meter(slot, arm, call, price, sizes, context.budget, context.caps_cost, context.paid, is_marked)
        reply = await provider.complete(call, meter)
        context.answered_at = time.monotonic()
        return reply


def _ping(provider: Provider, failed: PreparedRequest) -> PreparedRequest:
    if not isinstance(failed.api, ModelApi):
        body = failed.body | {"input": ["OK"]}
        return PreparedRequest(body, body, failed.api)
    return provider.translator.draft({"model": failed.request["model"], "messages": PING})
