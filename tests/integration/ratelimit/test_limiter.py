"""Two workers' limiters on one schedule, against a provider that enforces its limits over real HTTP."""

import asyncio
import time
from itertools import pairwise

import pytest

from tracepin.apis.openai_chat import CHAT
from tracepin.config import providers as provider_settings
from tracepin_console.demo.provider import Bucket, error_response
from tracepin_workers.providers.endpoint import Outgoing
from tracepin_workers.providers.provider import Provider
from tracepin_workers.providers.translator import PreparedRequest
from tracepin_workers.ratelimit.pace import Pace
from tracepin_workers.ratelimit.priority_queue import PrioritySemaphore, Urgency

BULK, URGENT = Urgency(5, True), Urgency(1, True)


@pytest.fixture
def call(provider, with_schedule):
    """Makes a first call alone, as a probe does, then the others at once from two workers. Returns their order."""
    provider.key = None

    def run(calls, **settings):
        async def scenario(schedule):
            own = provider_settings.ProviderSettings(base_url=provider.base_url, **settings)
            workers, order = [Provider("main", own, schedule) for _ in range(2)], []

            async def one(worker, model, urgency):
                request = {"model": model, "messages": [{"role": "user", "content": "Hello. " * 100}]}
                await workers[worker].complete(Outgoing.of(PreparedRequest(request, request, CHAT), urgency))
                order.append((model, urgency))

            await one(0, calls[0][0], BULK)
            await asyncio.sleep(0.05)
            await asyncio.gather(*(one(number % 2, *each) for number, each in enumerate(calls)))
            await asyncio.gather(*(worker.close() for worker in workers))
            return order[1:]

        return with_schedule(scenario)

    return run


@pytest.mark.parametrize(
    ("unit", "limit", "settings"),
    [("requests", 6000, {"rpm": 6000}), ("tokens", 1_200_000, {"tpm": 1_200_000}), ("requests", 6000, {})],
)
def test_workers_keep_to_one_limit_whether_configured_or_announced(provider, call, unit, limit, settings):
    provider.limits, provider.sends_limit_headers = {unit: Bucket(limit)}, not settings
    call([("desk", BULK)] * 250, **settings)
    assert provider.served["desk"] == 251
    assert provider.throttled <= 5  # with no limiter, over half would be


def test_a_hidden_limit_slows_the_lane_and_loses_no_call(provider, call, monkeypatch):
    guesses, fill_in = [], Pace.fill_in

    def note_the_guess(pace, booking):
        fill_in(pace, booking)
        guesses.append(booking.guess_per_s)

    monkeypatch.setattr(Pace, "fill_in", note_the_guess)
    provider.limits, provider.sends_limit_headers = {"requests": Bucket(6000)}, False
    call([("desk", BULK)] * 300)
    assert provider.served["desk"] == 301
    # How many calls leave before the first 429 is back depends on the machine, so test_pace.py bounds their share.
    assert any(guesses) or provider.throttled < 50


def test_a_model_with_its_own_limit_does_not_hold_up_the_others(call):
    order = call([("twin", BULK)] * 6 + [("desk", BULK)] * 40, rpm=60_000, models={"twin": {"rpm": 120}})
    assert [model for model, _ in order[-2:]] == ["twin"] * 2


def test_a_smaller_run_goes_first_across_workers(call):
    order = call([("desk", BULK)] * 100 + [("desk", URGENT), ("desk", BULK)] * 10, rpm=3000)
    assert URGENT not in [urgency for _, urgency in order[70:]]


def test_retry_after_holds_back_every_worker(provider, call):
    arrivals = []

    def throttle_the_fifth(_):
        arrivals.append(time.monotonic())
        return error_response(429, "rate_limit", "Wait.", {"retry-after": "1.5"}) if len(arrivals) == 5 else None

    provider.intercept = throttle_the_fifth
    call([("desk", BULK)] * 20, rpm=600)
    assert max(later - earlier for earlier, later in pairwise(arrivals)) > 0.9


def test_a_slot_that_a_cancelled_call_was_given_goes_to_the_next():
    async def scenario():
        slots = PrioritySemaphore(1)
        await slots.acquire(BULK)
        later, sooner = (asyncio.create_task(slots.acquire(urgency)) for urgency in (BULK, URGENT))
        await asyncio.sleep(0)
        slots.release()
        sooner.cancel()
        await asyncio.wait_for(later, 10)
        return sooner.cancelled()

    assert asyncio.run(scenario())
