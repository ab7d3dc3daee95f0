"""Learning a limit, against providers modelled on a clock that the test turns."""

import random
from collections import deque

import pytest
from msgspec.structs import replace

from tracepin.apis.limits import Headroom, read_headroom
from tracepin.cluster.lanes import LaneState
from tracepin_workers.ratelimit.pace import Pace
from tracepin_workers.ratelimit.schedule import Booking


class TokenBucket:
    def __init__(self, per_s, holds_s):
        self.per_s, self.size, self.used, self.at = per_s, per_s * holds_s, 0, 0

    def admit(self, now):
        self.used, self.at = max(0, self.used - (now - self.at) * self.per_s), now
        admitted = self.used + 1 <= self.size
        self.used += admitted
        return admitted, Headroom(60 * self.per_s, 60 * self.per_s - self.used, self.used / self.per_s)


class FixedWindow:
    def __init__(self, per_s, says_reset):
        self.limit, self.says_reset, self.minute, self.used = 60 * per_s, says_reset, 0, 0

    def admit(self, now):
        self.minute, self.used = now // 60, self.used * (now // 60 == self.minute)
        admitted = self.used < self.limit
        self.used += admitted
        return admitted, Headroom(self.limit, self.limit - self.used, 60 - now % 60 if self.says_reset else None)


class SlidingWindow:
    def __init__(self, per_s):
        self.limit, self.times = 60 * per_s, deque()

    def admit(self, now):
        while self.times and self.times[0] <= now - 60:
            self.times.popleft()
        if admitted := len(self.times) < self.limit:
            self.times.append(now)
        return admitted, Headroom(self.limit, self.limit - len(self.times), 60 - (now - self.times[0]))


def saturate(provider, *, rpm=0, share=1, others_per_s=0, stray=0, seconds=240):
    """Send as fast as the pace allows. Returns our calls a second, our share of 429s, and that of the others."""
    pace, state, rng = Pace(rpm, 0, share), LaneState(now=6000), random.Random(0)
    end, others_at, served, throttled, others, news = state.now + seconds, state.now, 0, 0, [], Booking()
    while state.now < end:
        booking, news = news, Booking()
        pace.fill_in(booking)
        state = replace(state)
        state.sent -= booking.throttled
        if booking.guess_per_s:
            state.guess_per_s, state.guessed_at, state.sent_at_guess = booking.guess_per_s, state.now, state.sent
        state.now, state.sent = state.now + booking.request_s + booking.pause_s, state.sent + 1
        pace.observe(state)
        while others_per_s and others_at < state.now:
            others.append(provider.admit(others_at)[0])
            others_at += 1 / others_per_s
        admitted, headroom = provider.admit(state.now) if rng.random() >= stray else (False, None)
        served, throttled, news.throttled = served + admitted, throttled + (not admitted), int(not admitted)
        if not admitted:
            news.pause_s = pace.throttled()
        elif rpm:
            pace.see_headroom((headroom, None), pace.own_use(0))
    return served / seconds, throttled / (served + throttled), others.count(False) / max(1, len(others))


@pytest.mark.parametrize(("per_s", "holds_s"), [(100, 1), (100, 0.05), (500, 1), (5, 1), (5, 60), (1, 1)])
def test_a_limit_that_shows_only_in_429s_is_found(per_s, holds_s):
    used, throttled, _ = saturate(TokenBucket(per_s, holds_s), seconds=6000 / per_s)
    assert used >= 0.8 * per_s
    assert throttled <= 0.1


def test_a_few_429s_at_random_do_not_slow_the_run():
    assert saturate(TokenBucket(100, 1), rpm=6000, stray=0.05)[0] >= 85


@pytest.mark.parametrize(
    "provider",
    [TokenBucket(20, 1), TokenBucket(20, 60), FixedWindow(20, True), FixedWindow(20, False), SlidingWindow(20)],
)
def test_alone_on_a_key_a_known_limit_is_used_with_no_429(provider):
    used, throttled, _ = saturate(provider, rpm=1200)
    assert (used >= 0.95 * 20, throttled) == (True, 0)


def test_a_share_holds_the_run_to_part_of_the_limit():
    assert saturate(TokenBucket(20, 1), rpm=1200, share=0.25)[0] == pytest.approx(5, rel=0.02)


@pytest.mark.parametrize(
    "provider", [TokenBucket(20, 1), TokenBucket(20, 60), FixedWindow(20, True), FixedWindow(20, False)]
)
def test_other_traffic_on_the_key_is_left_its_room(provider):
    used, _, others_throttled = saturate(provider, rpm=1200, others_per_s=12)
    assert others_throttled <= 0.01
    assert 0.5 * 8 <= used <= 8.2


@pytest.mark.parametrize(
    ("limit", "reset", "read"),
    [
        ("600", "1m30s", Headroom(600, 5, 90)),
        ("600", "500ms", Headroom(600, 5, 0.5)),
        ("600", "12", Headroom(600, 5, 12)),
        ("600", "-1", Headroom(600, 5, None)),
        ("-1", "1s", None),
        ("0", "1s", None),
        ("lots", "1s", None),
    ],
)
def test_limit_headers_are_read_and_placeholders_are_not(limit, reset, read):
    headers = {"limit": limit, "remaining": "5", "reset": reset}
    assert read_headroom({f"x-ratelimit-{name}-tokens": value for name, value in headers.items()}, "tokens") == read
