"""A shard's part of its run's budget. Calls are reserved before they are made, so a cap holds across workers."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from tracepin.store import replays, runs, shards
from tracepin.store.database import Database, DatabaseUnavailable, drop_if_frozen
from tracepin.store.shards import Lease
from tracepin_workers.ratelimit.priority_queue import PrioritySemaphore, Urgency

PART_OF_WHAT_IS_LEFT = 4  # a shard takes a quarter at most, so that the end of a budget is shared
WAIT_S = 0.2
IDLE_S = 1.0


class BudgetSpent(Exception):
    pass


class Quote(NamedTuple):
    """The dollars to reserve for a call."""

    most: float = 0
    least: float = 0  # This is enough once no other call is in flight, so that a cap is not left unspent.


@dataclass
class _Grant:
    calls: int = 0
    cost: float = 0
    is_all_that_is_left: bool = False


class ShardBudget:
    def __init__(self, database: Database, lease: Lease, expected_calls: int) -> None:
        self._database, self._lease, self._expected_calls = database, lease, expected_calls
        self._left = _Grant()
        self._asking = PrioritySemaphore(1)  # The earliest job goes first, so that a cap leaves few half done.
        self._refunded = asyncio.Event()
        self._in_use = False

    async def reserve(self, quote: Callable[[], Quote] = Quote, slot: int = 0) -> float:
        """Reserve budget for one call, and give the dollars. The quote is read again after a wait, as it may fall."""
        cost = quote().most
        while not self._covers(cost):
            async with self._turn_to_ask(slot):
                cost = quote().most
                if not self._covers(cost):
                    cost = await self._top_up(quote)
        self._in_use = True
        self._left.calls -= 1
        self._left.cost -= cost
        return cost

    def refund(self, calls: int, cost: float) -> None:
        self._left.calls += calls
        self._left.cost += cost
        self._refunded.set()

    async def give_back_when_idle(self) -> None:
        """Give back idle budget until cancelled. This shard may wait for an agent whose job waits for budget."""
        while True:
            self._in_use = False
            await asyncio.sleep(IDLE_S)
            async with self._turn_to_ask(0):
                if not self._in_use and self._left != _Grant():
                    unused, self._left = self._left, _Grant()
                    try:
                        await asyncio.to_thread(self._give_back, unused)
                    except DatabaseUnavailable:
                        self.refund(unused.calls, unused.cost)

    @asynccontextmanager
    async def _turn_to_ask(self, slot: int) -> AsyncIterator[None]:
        await self._asking.acquire(Urgency(slot, is_first_call=False))
        try:
            yield
        finally:
            self._asking.release()

    def _give_back(self, unused: _Grant) -> None:
        with self._database.write() as connection:
            drop_if_frozen(connection)
            shards.hold(connection, self._lease, -unused.calls, -unused.cost)

    def _covers(self, cost: float) -> bool:
        return self._left.calls > 0 and (not cost or self._left.cost >= cost)

    async def _top_up(self, quote: Callable[[], Quote]) -> float:
        """Ask for more budget, and wait a little if there is none. Give the dollars that the call should reserve."""
        unused, self._left = self._left, _Grant()
        try:
            granted = await asyncio.to_thread(self._exchange, unused, quote())
        except DatabaseUnavailable:
            granted = unused
        self.refund(granted.calls, granted.cost)
        if granted.is_all_that_is_left:
            return granted.cost
        if not self._covers(quote().most):
            self._refunded.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._refunded.wait(), WAIT_S)
        return quote().most

    def _exchange(self, unused: _Grant, quote: Quote) -> _Grant:
        """Give back the unused budget and take a new grant, which is empty while other shards hold the rest."""
        run_id, cost = self._lease.run_id, quote.most
        with self._database.write() as connection:
            drop_if_frozen(connection)
            run = runs.get(connection, run_id, locked=True)
            # Held before spent: a flush in between then counts twice, which is the safe way round.
            held_calls, held_cost = shards.held_in_run(connection, run_id)
            held_calls, held_cost = held_calls - unused.calls, held_cost - unused.cost
            spent = replays.spent(connection, run_id).values()
            calls_left = run.max_calls - held_calls - sum(each.calls for each in spent)
            cost_left = (run.max_cost or 0) - held_cost - sum(each.cost for each in spent)
            grant = _Grant()
            if calls_left > 0 and (not cost or cost_left >= cost):
                grant.calls = min(self._expected_calls, max(1, calls_left // PART_OF_WHAT_IS_LEFT))
                grant.cost = min(grant.calls * cost, max(cost, cost_left / PART_OF_WHAT_IS_LEFT))
            elif held_calls <= 0:
                if calls_left <= 0 or cost_left < quote.least:
                    raise BudgetSpent
                grant = _Grant(1, cost_left, is_all_that_is_left=True)
            shards.hold(connection, self._lease, grant.calls - unused.calls, grant.cost - unused.cost)
        return grant


class Unlimited(ShardBudget):
    """A budget with no limit, for calls outside a run."""

    def __init__(self) -> None:
        self._left, self._refunded = _Grant(), asyncio.Event()

    def _covers(self, cost: float) -> bool:
        return True
