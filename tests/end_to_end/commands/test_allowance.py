"""Shards share the end of a budget."""

import asyncio

import pytest
import sqlalchemy as sa

from tracepin.store import shards
from tracepin_workers.budget import ShardBudget


@pytest.fixture
def two_shards_with_one_call_left(project):
    project.pin(50)
    project.tracepin("run", "desk", "--model", "twin", "--max-calls", 10, expect=3)
    [(run_id,)] = project.query("SELECT id FROM runs")
    with project.database() as database:
        with database.write() as connection:
            connection.execute(sa.text("UPDATE runs SET status = 'running', max_calls = 11"))
            shards.add(connection, run_id, 9, [("main", [])] * 2)
            added = connection.scalars(sa.text("SELECT id FROM shards WHERE round = 9")).all()
            leases = [shards.claim(connection, shard_id, lease_s=60) for shard_id in added]
        yield [ShardBudget(database, lease, expected_calls=5) for lease in leases]


def test_a_call_that_an_idle_shard_holds_goes_to_one_that_waits(two_shards_with_one_call_left):
    idle, waiting = two_shards_with_one_call_left

    async def share():
        await idle.reserve()
        idle.refund(1, 0)
        reserving = asyncio.create_task(waiting.reserve())
        await asyncio.wait([reserving], timeout=0.5)
        had_to_wait = not reserving.done()
        giving_back = asyncio.create_task(idle.give_back_when_idle())
        await asyncio.wait([reserving], timeout=30)
        giving_back.cancel()
        return had_to_wait, reserving.done() and reserving.exception() is None

    assert asyncio.run(share()) == (True, True)
