import asyncio

import pytest

from tracepin_workers.ratelimit.schedule import MemorySchedule, RedisSchedule


@pytest.fixture(params=["memory", "redis"])
def with_schedule(request):
    """Runs a coroutine function on a schedule: each test that takes this runs on both kinds."""

    def run(scenario):
        async def on_a_fresh_schedule():
            in_memory = request.param == "memory"
            schedule = MemorySchedule() if in_memory else RedisSchedule(request.getfixturevalue("broker").url)
            try:
                return await scenario(schedule)
            finally:
                await schedule.close()

        return asyncio.run(on_a_fresh_schedule())

    return run
