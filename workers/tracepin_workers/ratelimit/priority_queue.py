"""A queue and a semaphore that serve the most urgent calls first."""

import asyncio
import heapq
from itertools import count
from typing import NamedTuple


class Urgency(NamedTuple):
    """A call's place in the queue. Lower goes first: a smaller run, and within a run a replay that has begun."""

    priority: int
    is_first_call: bool


class Waiter(NamedTuple):
    urgency: Urgency
    arrival: int
    tokens: int
    admitted: asyncio.Future[None]

    def admit(self) -> None:
        if not self.admitted.done():
            self.admitted.set_result(None)


class WaitingLine:
    def __init__(self) -> None:
        self._heap: list[Waiter] = []
        self._arrivals = count()

    def __bool__(self) -> bool:
        while self._heap and self._heap[0].admitted.done():  # cancelled
            heapq.heappop(self._heap)
        return bool(self._heap)

    def join(self, urgency: Urgency, tokens: int = 0) -> asyncio.Future[None]:
        waiter = Waiter(urgency, next(self._arrivals), tokens, asyncio.get_running_loop().create_future())
        self.put_back(waiter)
        return waiter.admitted

    def put_back(self, waiter: Waiter) -> None:
        heapq.heappush(self._heap, waiter)

    def take(self, most: int) -> list[Waiter]:
        taken: list[Waiter] = []
        while len(taken) < most and self:
            taken.append(heapq.heappop(self._heap))
        return taken


class PrioritySemaphore:
    """A semaphore that serves the most urgent first."""

    def __init__(self, size: int) -> None:
        self._free, self._line = size, WaitingLine()

    async def acquire(self, urgency: Urgency) -> None:
        if self._free:
            self._free -= 1
            return
        admitted = self._line.join(urgency)
        try:
            await admitted
        except asyncio.CancelledError:
            if not admitted.cancelled():  # the slot arrived together with the cancellation
                self.release()
            raise

    def release(self) -> None:
        if self._line:
            self._line.take(1)[0].admit()
        else:
            self._free += 1
