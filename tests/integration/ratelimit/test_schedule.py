"""The spans here are minutes long, so that the time which a test takes makes no difference."""

import pytest

from tracepin_workers.ratelimit.schedule import Booking

FAR = 10**6


def waits_of(with_schedule, *bookings):
    async def book_in_turn(schedule):
        return [[round(wait / 100) * 100 for wait in (await schedule.book("lane", each))[0]] for each in bookings]

    return with_schedule(book_in_turn)


def test_requests_are_spaced_evenly_across_bookings(with_schedule):
    booking = Booking([1, 1], ahead_s=FAR, request_s=100)
    assert waits_of(with_schedule, booking, booking) == [[0, 100], [200, 300]]


def test_whichever_of_requests_and_tokens_is_scarcer_sets_the_wait(with_schedule):
    booking = Booking([500, 10, 10], ahead_s=FAR, request_s=100, token_s=1)
    assert waits_of(with_schedule, booking) == [[0, 500, 600]]


def test_calls_are_booked_only_a_short_way_ahead(with_schedule):
    booking = Booking([1] * 5, ahead_s=250, request_s=100)
    assert waits_of(with_schedule, booking, booking) == [[0, 100, 200], []]


def test_idle_time_is_made_up_for_only_as_far_as_the_burst(with_schedule):
    assert waits_of(with_schedule, Booking([1] * 5, ahead_s=FAR, request_s=100, burst_s=200)) == [[0, 0, 0, 100, 200]]


@pytest.mark.parametrize(("owed", "wait"), [(-700, 300), (500, 1500)])
def test_real_usage_settles_the_estimate(with_schedule, owed, wait):
    reserve, settle = Booking([1000], ahead_s=FAR, token_s=1), Booking([1], ahead_s=FAR, token_s=1, owed_tokens=owed)
    assert waits_of(with_schedule, reserve, settle) == [[0], [wait]]


def test_a_pause_holds_later_bookings_and_earns_no_burst(with_schedule):
    after = Booking([1, 1], ahead_s=FAR, request_s=100, burst_s=500)
    assert waits_of(with_schedule, Booking(pause_s=1000), after) == [[], [1000, 1100]]


def test_lanes_are_apart_and_a_guess_and_learnt_limits_are_shared(with_schedule):
    async def scenario(schedule):
        await schedule.book("one", Booking([5, 5], ahead_s=FAR, request_s=100))
        await schedule.book("one", Booking(guess_per_s=7.5, throttled=1))
        await schedule.remember("model", (60, 0))
        (_, one), (waits, other) = await schedule.book("one", Booking()), await schedule.book("other", Booking([1]))
        assert (one.guess_per_s, one.sent_at_guess, one.sent_tokens, other.guess_per_s, waits) == (7.5, 1, 10, 0, [0])
        assert (await schedule.recall("model"), await schedule.recall("unknown")) == ((60, 0), None)

    with_schedule(scenario)
