"""One rate limit, as one process follows it: calls wait here, and are booked on the shared schedule in batches."""

import asyncio
import logging
import time

from tracepin_workers.ratelimit.pace import Pace
from tracepin_workers.ratelimit.priority_queue import Urgency, WaitingLine
from tracepin_workers.ratelimit.schedule import Booking, Schedule, ScheduleDown

# Starting few calls at each turn of the event loop keeps it prompt, so that its delays are not timed as latency.
BATCH = 16
GATHER_S = 0.002
# A smaller run may book further ahead, which puts it first across all workers.
MIN_AHEAD_S, AHEAD_A_PRIORITY_S, LOWEST_PRIORITY = 0.06, 0.04, 5
MAX_SLEEP_S = 0.25

log = logging.getLogger(__name__)


class Lane:
    def __init__(self, name: str, pace: Pace, schedule: Schedule) -> None:
        self.pace = pace
        self._name, self._schedule = name, schedule
        self._line = WaitingLine()
        self._news = Booking()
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
        self._news.owed_tokens += owed_tokens

    def throttled(self, tokens: int, retry_after_s: float | None) -> None:
        self._take_back(tokens)
        self._pause(max(retry_after_s or 0, self.pace.throttled()))

    def _pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _take_back(self, tokens: int) -> None:
        self._news.throttled += 1
        self._news.owed_tokens -= tokens

    async def _dispatch(self) -> None:
        loop = asyncio.get_running_loop()
        while waiters := self._line.take(BATCH):
            booking, self._news = self._news, Booking()
            booking.tokens = [waiter.tokens for waiter in waiters]
            booking.ahead_s = MIN_AHEAD_S + AHEAD_A_PRIORITY_S * (LOWEST_PRIORITY - waiters[0].urgency.priority)
            booking.pause_s = max(0, self._paused_until - time.monotonic())
            self.pace.fill_in(booking)
            try:
                waits, state = await self._schedule.book(self._name, booking)
            except ScheduleDown as error:
                log.warning("calls wait, since the limiter cannot reach Redis: %s", error)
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
