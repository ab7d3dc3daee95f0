"""A provider's lanes. Limits come from the config, else from the provider's headers, else from its 429s."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tracepin import codec
from tracepin.apis.limits import TokenAccounting
from tracepin.config.providers import ProviderSettings
from tracepin.model.chat import Usage
from tracepin_workers.ratelimit.pace import OwnUse, Pace
from tracepin_workers.ratelimit.priority_queue import Urgency, WaitingLine
from tracepin_workers.ratelimit.schedule import Booking, LearntLimits, Schedule, ScheduleDown

# Starting few calls at each turn of the event loop keeps it prompt, so that its delays are not timed as latency.
BATCH = 16
GATHER_S = 0.002
# A smaller run may book further ahead, which puts it first across all workers.
MIN_AHEAD_S, AHEAD_A_PRIORITY_S, LOWEST_PRIORITY = 0.06, 0.04, 5
MAX_SLEEP_S = 0.25

NOTHING_LEARNT: LearntLimits = (0, 0)
USAGE_WEIGHT = 0.1  # of the latest call, in a model's running estimates

log = logging.getLogger(__name__)


class Lane:
    """One rate limit, as one process follows it. Calls wait here, and are booked on the schedule in batches."""

    def __init__(self, name: str, pace: Pace, schedule: Schedule) -> None:
        self.pace = pace
        self._name, self._schedule = name, schedule
        self._line = WaitingLine()
        self._next_booking = Booking()
        self._paused_until = 0.0
        self._dispatcher: asyncio.Task[None] | None = None

    async def admit(self, tokens: int, urgency: Urgency) -> None:
        while True:
            admitted = self._line.join(urgency, tokens)
            if self._dispatcher is None or self._dispatcher.done():
                self._dispatcher = asyncio.create_task(self._dispatch())
            await admitted
            if time.monotonic() >= self._paused_until:
                return
            self._take_back(tokens)  # it was booked before the pause was known

    def settle(self, owed_tokens: int) -> None:
        self._next_booking.owed_tokens += owed_tokens

    def throttled(self, tokens: int, retry_after_s: float | None) -> None:
        self._take_back(tokens)
        self._pause(max(retry_after_s or 0, self.pace.throttled()))

    def _pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _take_back(self, tokens: int) -> None:
        self._next_booking.throttled += 1
        self._next_booking.owed_tokens -= tokens

    async def _dispatch(self) -> None:
        loop = asyncio.get_running_loop()
        while waiters := self._line.take(BATCH):
            booking, self._next_booking = self._next_booking, Booking()
            booking.tokens = [waiter.tokens for waiter in waiters]
            booking.ahead_s = MIN_AHEAD_S + AHEAD_A_PRIORITY_S * (LOWEST_PRIORITY - waiters[0].urgency.priority)
            booking.pause_s = max(0, self._paused_until - time.monotonic())
            self.pace.fill_in(booking)
            try:
                waits, state = await self._schedule.book(self._name, booking)
            except ScheduleDown as error:
                log.warning("calls wait, since the limiter cannot use the broker %s", error)
                waits, sleep_s = [], MAX_SLEEP_S
            else:
                self.pace.observe(state)
                free_in_s = max(state.requests_free_at, state.tokens_free_at, state.paused_until) - state.now
                least_s = 0 if len(waits) == BATCH else GATHER_S
                sleep_s = min(MAX_SLEEP_S, max(least_s, free_in_s - 0.75 * booking.ahead_s))
            for waiter, wait_s in zip(waiters, waits, strict=False):
                if wait_s > GATHER_S:
                    loop.call_later(wait_s, waiter.admit)
                else:
                    waiter.admit()
            for waiter in waiters[len(waits) :]:
                self._line.put_back(waiter)
            await asyncio.sleep(sleep_s)


@dataclass(slots=True)
class _Model:
    name: str
    lane: Lane
    learnt: LearntLimits
    token_accounting: TokenAccounting
    input_scale: float = 1  # counted input tokens to those estimated from the request's length
    output_tokens: float = 0


class Permit(NamedTuple):
    model: _Model
    lane: Lane
    tokens: int
    input_estimate: int
    output_cap: int
    own_use: tuple[OwnUse, OwnUse]


class Limiter:
    def __init__(self, provider: str, settings: ProviderSettings, schedule: Schedule) -> None:
        self._provider, self._settings, self._schedule = provider, settings, schedule
        self._lanes: dict[str, Lane] = {}
        self._models: dict[str, _Model] = {}
        self._adding_a_model = asyncio.Lock()
        self._sharing: set[asyncio.Task[None]] = set()

    async def admit(self, model_name: str, input_estimate: int, output_cap: int, urgency: Urgency) -> Permit:
        """Wait until a call may start, and reserve its estimated tokens."""
        model = self._models.get(model_name) or await self._add_model(model_name)
        tokens = model.token_accounting.expected(input_estimate * model.input_scale, model.output_tokens, output_cap)
        lane = model.lane
        await lane.admit(tokens, urgency)
        return Permit(model, lane, tokens, input_estimate, output_cap, lane.pace.own_use(tokens))

    def settle(self, permit: Permit, usage: Usage | None, headers: Mapping[str, str]) -> None:
        model = permit.model
        if usage:
            permit.lane.settle(model.token_accounting.charged(usage, permit.output_cap) - permit.tokens)
            scale = model.token_accounting.counted_input(usage) / max(1, permit.input_estimate)
            model.input_scale += USAGE_WEIGHT * (scale - model.input_scale)
            model.output_tokens += USAGE_WEIGHT * (usage.output_tokens - model.output_tokens)
        requests, tokens = model.token_accounting.headroom(headers)
        if not (requests or tokens):
            return
        permit.lane.pace.see_headroom((requests, tokens), permit.own_use)
        learnt = (requests.per_minute if requests else 0, tokens.per_minute if tokens else 0)
        if learnt != model.learnt:
            model.learnt, model.lane = learnt, self._lane(model.name, learnt)
            task = asyncio.create_task(self._schedule.remember(self._key(model.name), learnt))
            self._sharing.add(task)
            task.add_done_callback(self._sharing.discard)

    async def _add_model(self, name: str) -> _Model:
        async with self._adding_a_model:
            if name not in self._models:
                learnt = await self._schedule.recall(self._key(name)) or NOTHING_LEARNT
                token_accounting = self._settings.adapter.token_accounting()
                self._models[name] = _Model(name, self._lane(name, learnt), learnt, token_accounting)
        return self._models[name]

    def _key(self, model: str) -> str:
        return f"{self._provider}/{codec.as_name(model)}"

    def _lane(self, model: str, learnt: LearntLimits) -> Lane:
        """Models whose headers give the same limits share a lane, since they may share the provider's bucket."""
        shared = self._settings
        limits = shared.models.get(model, shared)
        rpm, tpm = limits.rpm or shared.rpm, limits.tpm or shared.tpm
        if limits is not shared:
            name = self._key(model)
        elif rpm or tpm or learnt == NOTHING_LEARNT:
            name = self._provider
        else:
            name = f"{self._provider}/{learnt[0]:.0f}rpm-{learnt[1]:.0f}tpm"
        if name not in self._lanes:
            self._lanes[name] = Lane(name, Pace(0, 0, shared.share), self._schedule)
        pace = self._lanes[name].pace
        pace.rpm, pace.tpm = rpm or _lowest_known(pace.rpm, learnt[0]), tpm or _lowest_known(pace.tpm, learnt[1])
        return self._lanes[name]


def _lowest_known(*limits: float) -> float:
    return min((limit for limit in limits if limit), default=0)
