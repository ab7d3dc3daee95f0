"""How much of a provider's rate limit two workers use."""

import time

from benchmarks.bench import ONE_PASS, header, new_bench, row
from tracepin_console.demo.provider import Bucket

SCENARIOS = {
    "6,000 requests a minute, from the config": ("requests", 6000, {"rpm": 6000}, False),
    "18 million tokens a minute, from the config": ("tokens", 18e6, {"tpm": 18e6}, False),
    "6,000 requests a minute, from headers": ("requests", 6000, {}, True),
    "6,000 requests a minute, from 429s alone": ("requests", 6000, {}, False),
}


def table():
    header("Limit, known from", "Limit used", "Answered 429")
    for label, scenario in SCENARIOS.items():
        row(label, *_under_limit(*scenario))


def _under_limit(unit, limit, settings, sends_headers):
    with new_bench(workers=2, **settings) as bench:
        provider, arrivals = bench.provider, []
        bench.load(1500, topic="luggage")
        provider.limits, provider.sends_limit_headers = {unit: Bucket(limit)}, sends_headers
        provider.intercept = lambda _: arrivals.append(time.monotonic())
        bench.cost(*ONE_PASS)
    served = provider.served.total()
    used = (served if unit == "requests" else provider.served_tokens) / (limit / 60 * (arrivals[-1] - arrivals[0]))
    return f"{used:.0%}", f"{provider.throttled / (provider.throttled + served):.1%}"
