"""A provider as a worker sees it: an endpoint behind a cap on calls in flight, a limiter and retries."""

import asyncio
import random
import re
import time
from collections import Counter, defaultdict

from tracepin.apis.caching.marks import CacheStyle
from tracepin.apis.caching.styles import cache_style
from tracepin.config.providers import ProviderSettings
from tracepin.model.chat import Reply
from tracepin_workers.providers.endpoint import Endpoint, Outgoing
from tracepin_workers.providers.faults import CallFault, ReplyLost, Throttled, TimedOut, TransientError, Unavailable
from tracepin_workers.providers.meter import Meter
from tracepin_workers.providers.prompt_cache import PromptCache
from tracepin_workers.providers.translator import Translator
from tracepin_workers.ratelimit.limiter import Limiter
from tracepin_workers.ratelimit.priority_queue import PrioritySemaphore
from tracepin_workers.ratelimit.schedule import Schedule

ATTEMPTS = 7
FIRST_BACKOFF_S, MAX_BACKOFF_S = 0.1, 4
THROTTLE_PATIENCE = 5  # times `outage_s`, since a minute's wait is usual for a rate limit
NO_FLEX_CAPACITY = re.compile(r"resource.unavailable", re.I)


class Provider:
    def __init__(self, name: str, settings: ProviderSettings, schedule: Schedule) -> None:
        self.name, self.settings = name, settings
        # By model: when the latest call that it answered was sent, and when the latest ping was.
        self.answered_at: dict[str, float] = defaultdict(float)
        self.checked_at: dict[str, float] = defaultdict(float)
        self.latest_fault: dict[str, CallFault] = {}  # by model, until it answers again
        self.attempts: Counter[str] = Counter()  # by how they ended
        self.answering_s = 0.0
        self.health_check = asyncio.Lock()
        self.translator = Translator(settings)
        self.prompt_cache = PromptCache()
        self.refused_savings: dict[str, set[str]] = defaultdict(set)  # by model
        self._endpoint = Endpoint(settings)
        self._limiter = Limiter(name, settings, schedule)
        self._slots = PrioritySemaphore(settings.max_in_flight)

    async def close(self) -> None:
        await self._endpoint.close()

    def cache_style(self, api: str, model: str) -> CacheStyle | None:
        if "marks" in self.refused_savings[model]:
            return None
        return cache_style(api, self.settings.base_url, model, self.settings.prompt_caching)

    async def complete(self, call: Outgoing, meter: Meter | None = None) -> Reply:
        """Make a call, with retries, and never raise `Throttled`.

        A timeout is raised at once, since it is billed and likely to recur. Other errors get several attempts.
        """
        began, failures, throttles = time.monotonic(), 0, 0
        while True:
            try:
                reply = await self._attempt(call, meter)
            except Throttled as fault:
                unanswered_s = time.monotonic() - max(began, self.answered_at[call.model])
                if unanswered_s + (fault.retry_after_s or 0) > THROTTLE_PATIENCE * self.settings.outage_s:
                    raise Unavailable(f"it keeps refusing for its rate limit or quota ({fault}); wait for it") from None
                wait_s = 0 if fault.retry_after_s else _backoff_s(throttles)  # the limiter itself waits as asked
                if NO_FLEX_CAPACITY.search(str(fault)):
                    wait_s = fault.retry_after_s or wait_s
                throttles += 1
            except TimedOut:
                raise
            except TransientError as fault:
                wait_s = fault.retry_after_s or _backoff_s(failures)
                failures += 1
                if wait_s > THROTTLE_PATIENCE * self.settings.outage_s:
                    raise Unavailable(f"it asks for a wait of {wait_s:.0f} s ({fault}); wait for it") from None
                if failures == ATTEMPTS or (failures > 1 and time.monotonic() - began > self.settings.outage_s):
                    raise
            else:
                reply.was_retried = failures > 0
                return reply
            await asyncio.sleep(wait_s)

    async def _attempt(self, call: Outgoing, meter: Meter | None) -> Reply:
        """Send a call once, when the budget and the limits allow it."""
        if meter:
            await meter.reserve()
        try:
            await self._slots.acquire(call.urgency)
            try:
                reply = await self._send(call)
            finally:
                self._slots.release()
        except BaseException as error:
            if meter and call.in_flight and isinstance(error, ReplyLost | asyncio.CancelledError):
                meter.lost()
            elif meter:
                meter.not_billed()
            raise
        finally:
            call.in_flight = False
        if meter:
            meter.answered(reply)
        return reply

    async def _send(self, call: Outgoing) -> Reply:
        permit = await self._limiter.admit(call.model, call.input_tokens, call.output_cap, call.urgency)
        call.in_flight, sent_at = True, time.monotonic()
        try:
            reply, headers = await self._endpoint.post(call)
        except CallFault as fault:
            self.attempts["throttled" if isinstance(fault, Throttled) else "failed"] += 1
            if isinstance(fault, Throttled | TransientError):
                self.latest_fault[call.model] = fault
            # A full flex tier is no rate limit, and must not slow the replays that share the lane.
            if isinstance(fault, Throttled) and not NO_FLEX_CAPACITY.search(str(fault)):
                permit.lane.throttled(permit.tokens, fault.retry_after_s)
            raise
        self.answered_at[call.model] = max(self.answered_at[call.model], sent_at)
        self.latest_fault.pop(call.model, None)
        self.attempts["answered"] += 1
        self.answering_s += reply.latency_ms / 1000
        self._limiter.settle(permit, reply.usage, headers)
        return reply


def _backoff_s(earlier_failures: int) -> float:
    return min(MAX_BACKOFF_S, FIRST_BACKOFF_S * 2.0 ** min(earlier_failures, 10)) * random.uniform(0.5, 1)
