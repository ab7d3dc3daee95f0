"""A shard's part of its run's budget. Calls are reserved before they are made, so a cap holds across workers."""

import asyncio
from dataclasses import dataclass

from tracepin.store import replays, runs, shards
from tracepin.store.database import Database, DatabaseUnavailable, drop_if_frozen
from tracepin.store.shards import Lease

PART_OF_WHAT_IS_LEFT = 4  # a shard takes a quarter at most, so that the end of a budget is shared
WAIT_S = 0.2
IDLE_S = 1.0


class BudgetSpent(Exception):
    pass


@dataclass
class _Grant:
    calls: int = 0
    cost: float = 0


class ShardBudget:
    def __init__(self, database: Database, lease: Lease, expected_calls: int) -> None:
        self._database, self._lease, self._expected_calls = database, lease, expected_calls
        self._left = _Grant()
        self._asking = asyncio.Lock()
        self._in_use = False

    async def reserve(self, cost: float) -> None:
        """Reserve budget for one call, at the most that it should cost."""
        if not self._covers(cost):
            async with self._asking:
                while not self._covers(cost):
                    await self._top_up(cost)
        self._in_use = True
        self._left.calls -= 1
        self._left.cost -= cost

    def refund(self, calls: int, cost: float) -> None:
        self._left.calls += calls
        self._left.cost += cost

    async def give_back_when_idle(self) -> None:
        """Give back idle budget until cancelled. This shard may wait for an agent whose job waits for budget."""
        while True:
            self._in_use = False
            await asyncio.sleep(IDLE_S)
            async with self._asking:
                if not self._in_use and self._left != _Grant():
                    unused, self._left = self._left, _Grant()
                    try:
                        await asyncio.to_thread(self._give_back, unused)
                    except DatabaseUnavailable:
                        self.refund(unused.calls, unused.cost)

    def _give_back(self, unused: _Grant) -> None:
        with self._database.write() as connection:
            drop_if_frozen(connection)
            shards.hold(connection, self._lease, -unused.calls, -unused.cost)

    def _covers(self, cost: float) -> bool:
        return self._left.calls > 0 and (not cost or self._left.cost >= cost)

    async def _top_up(self, cost: float) -> None:
        unused, self._left = self._left, _Grant()
        try:
            granted = await asyncio.to_thread(self._exchange, unused, cost)
        except DatabaseUnavailable:
            granted = unused
        self.refund(granted.calls, granted.cost)
        if not self._covers(cost):
            await asyncio.sleep(WAIT_S)

    def _exchange(self, unused: _Grant, cost: float) -> _Grant:
        """Give back the unused budget and take a new grant, which is empty while other shards hold the rest."""
        run_id = self._lease.run_id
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
                raise BudgetSpent
            shards.hold(connection, self._lease, grant.calls - unused.calls, grant.cost - unused.cost)
        return grant


class Unlimited(ShardBudget):
    """A budget with no limit, for calls outside a run."""

    def __init__(self) -> None:
        self._left = _Grant()

    def _covers(self, cost: float) -> bool:
        return True
