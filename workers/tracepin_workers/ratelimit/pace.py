"""Work out how fast a lane may go, from the known limits, the 429s and other traffic on the key. Pure."""

import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from tracepin.apis.limits import Headroom
from tracepin.cluster.lanes import LaneState
from tracepin_workers.ratelimit.schedule import Booking

# A bucket that is emptier than our own bursts explain is being drawn on by others.
OWN_DEFICIT_S, FULL_YIELD_DEFICIT_S = 0.5, 0.9
# In a window, what is used beyond our own calls is theirs.
MEASURE_OVER_S, NOISE, HEADROOM_FOR_OTHERS = 3, 0.07, 1.15
PLAIN_MISMATCH_S = 5

MARGIN = 0.995
BURST_S = 0.25  # some providers enforce a minute's limit second by second

# With no limit known, the rate starts here and grows with each call, so that it doubles about every 70 ms.
RAMP_START_PER_S, RAMP_PER_CALL, RAMP_RESTARTS_AFTER_S = 200, 10, 30

# 429s cut the rate only when they come thick: a few at random say nothing about it.
THROTTLES_TO_CUT, FORGIVEN_A_CALL = 4, 0.15
CUT_TO, DEEPEST_CUT, CUTS_APART_S, PAUSE_AFTER_CUT_S = 0.9, 0.5, 0.5, 0.1
CALLS_TO_DOUBLE = 700
MIN_GUESS_PER_S, MIN_FIRST_GUESS_PER_S = 1 / 60, 1
CALLS_TO_MEASURE = 20

MIN_ROOM, ROOM_REGAINED_A_S = 0.05, 0.25
HISTORY_S, HISTORY_STEP_S = 60, 0.1


class OwnUse(NamedTuple):
    """What all our workers had sent when a call left, in requests or in tokens."""

    at: float
    total: float
    last_minute: float
    this_call: float


class OtherTraffic:
    """Estimates other traffic against one limit from the provider's headers, so that a run never starves production."""

    def __init__(self) -> None:
        self._counts_in_windows = False
        self._earlier: tuple[OwnUse, float] | None = None
        self._share = 0.0

    def room_left(self, headroom: Headroom, ours: OwnUse) -> float:
        """Give the share of the limit that the workers may take. At or below 0, they take as little as possible."""
        limit, remaining, reset_s = headroom
        if remaining is None:
            return 1
        per_s, used = limit / 60, limit - remaining
        # A bucket refills as it goes, so it is full again in just the time that what is used takes to flow back.
        if reset_s is not None and abs(reset_s - used / per_s) > PLAIN_MISMATCH_S + 2 * ours.this_call / per_s:
            self._counts_in_windows = True
        if reset_s is not None and not self._counts_in_windows:
            deficit_s = (used - 2 * ours.this_call) / per_s
            return 1 - (deficit_s - OWN_DEFICIT_S) / (FULL_YIELD_DEFICIT_S - OWN_DEFICIT_S)

        self._earlier = self._earlier or (ours, used)
        earlier, used_earlier = self._earlier
        if ours.at - earlier.at >= MEASURE_OVER_S:
            if used >= used_earlier:  # or else a new window has begun in between
                theirs = (used - used_earlier) - (ours.total - earlier.total) - ours.this_call
                self._share = theirs / (ours.at - earlier.at) / per_s
            self._earlier = ours, used
        share = max(self._share, (used - ours.last_minute - 2 * ours.this_call) / limit if (reset_s or 0) <= 61 else 0)
        return 1 - HEADROOM_FOR_OTHERS * share if share > NOISE else 1


class Pace:
    def __init__(self, rpm: float, tpm: float, share: float) -> None:
        self.rpm, self.tpm, self._share = rpm, tpm, share
        self._state = LaneState()
        self._history: deque[LaneState] = deque()
        self._sent_before_ramp = 0.0
        self._pressure = 0.0
        self._others = OtherTraffic(), OtherTraffic()
        self._room = 1.0  # the part of the limit that other traffic leaves

    def observe(self, state: LaneState) -> None:
        elapsed_s, sent = state.now - self._state.now, state.sent - self._state.sent
        if state.sent < self._state.sent / 2:  # Redis lost the lane, and counts from 0 again
            self._history.clear()
            self._sent_before_ramp = 0
        if elapsed_s > RAMP_RESTARTS_AFTER_S:
            self._sent_before_ramp = state.sent
        self._pressure = max(0, self._pressure - FORGIVEN_A_CALL * max(0, sent))
        self._room = min(1, self._room + ROOM_REGAINED_A_S * min(1, elapsed_s))
        self._state = state
        if not self._history or state.now - self._history[-1].now >= HISTORY_STEP_S:
            self._history.append(state)
        while state.now - self._history[0].now > HISTORY_S:
            self._history.popleft()

    def throttled(self) -> float:
        """Count a 429. Returns the seconds for which to hold back what is already booked."""
        self._pressure += 1
        return PAUSE_AFTER_CUT_S if self._pressure >= THROTTLES_TO_CUT else 0

    def fill_in(self, booking: Booking) -> None:
        """Set the booking's rates, and a new guess if the 429s call for one."""
        per_s = self._requests_per_s()
        if self._pressure >= THROTTLES_TO_CUT:
            self._pressure = 0
            if self._state.now - self._state.guessed_at >= CUTS_APART_S:
                booking.guess_per_s = per_s = self._cut(per_s, booking.throttled)
        booking.request_s = 1 / per_s
        booking.token_s = 1 / self._allowed_per_s(self.tpm)
        booking.burst_s = max(0, BURST_S - booking.request_s) if self.rpm or self.tpm else 0.02
        booking.rpm, booking.tpm = self.rpm * self._share, self.tpm * self._share

    def _allowed_per_s(self, per_minute: float) -> float:
        return per_minute / 60 * min(self._share, self._room) * MARGIN if per_minute else math.inf

    def _requests_per_s(self) -> float:
        state, allowed = self._state, self._allowed_per_s(self.rpm)
        if state.guess_per_s:
            # A guess that rests on few calls is let go of sooner.
            calls_to_double = min(CALLS_TO_DOUBLE, 4 * max(1, state.sent_at_guess))
            return min(allowed, state.guess_per_s * (1 + max(0, state.sent - state.sent_at_guess) / calls_to_double))
        if self.rpm or self.tpm:
            return allowed
        return RAMP_START_PER_S + RAMP_PER_CALL * max(0, state.sent - self._sent_before_ramp)

    def _cut(self, per_s: float, just_throttled: int) -> float:
        """Give a lower rate after 429s: a little under what the provider has lately let through."""
        state = self._state
        sent = state.sent - just_throttled
        if state.guess_per_s and state.now - state.guessed_at < HISTORY_S:
            through = (sent - state.sent_at_guess) / max(1, state.now - state.guessed_at)
            return max(CUT_TO * min(per_s, through), DEEPEST_CUT * per_s, MIN_GUESS_PER_S)
        telling = (
            old for old in reversed(self._history) if state.now - old.now >= 1 and sent - old.sent >= CALLS_TO_MEASURE
        )
        since = next(telling, self._history[0])
        through = (sent - since.sent) / max(1, state.now - since.now)
        return min(CUT_TO * per_s, max(CUT_TO * through, MIN_FIRST_GUESS_PER_S))

    def own_use(self, call_tokens: int) -> tuple[OwnUse, OwnUse]:
        """Give the workers' use in requests and in tokens, to pass to `see_headroom` when this call is answered."""
        now, oldest = self._state, self._history[0]
        return (
            OwnUse(now.now, now.sent, now.sent - oldest.sent, 1),
            OwnUse(now.now, now.sent_tokens, now.sent_tokens - oldest.sent_tokens, call_tokens),
        )

    def see_headroom(self, headrooms: Iterable[Headroom | None], uses: Iterable[OwnUse]) -> None:
        """Slow down at once if the headers show other traffic. The rate then recovers gradually."""
        for others, headroom, use in zip(self._others, headrooms, uses, strict=True):
            if headroom:
                self._room = max(MIN_ROOM, min(self._room, others.room_left(headroom, use)))
