"""Estimate other traffic on the key from the provider's headers, so that a run never starves production. Pure."""

from typing import NamedTuple

from tracepin.apis.limits import Headroom

# A bucket that is emptier than our own bursts explain is being drawn on by others.
OWN_DEFICIT_S, FULL_YIELD_DEFICIT_S = 0.5, 0.9
# In a window, what is used beyond our own calls is theirs.
MEASURE_OVER_S, NOISE, HEADROOM_FOR_OTHERS = 3, 0.07, 1.15
PLAIN_MISMATCH_S = 5


class OwnUse(NamedTuple):
    """What all our workers had sent when a call left, in requests or in tokens."""

    at: float
    total: float
    last_minute: float
    this_call: float


class OtherTraffic:
    """Estimates other traffic against one limit, in either requests or tokens."""

    def __init__(self) -> None:
        self._counts_in_windows = False
        self._earlier: tuple[OwnUse, float] | None = None
        self._share = 0.0

    def room_left(self, headroom: Headroom, own: OwnUse) -> float:
        """Give the share of the limit that the workers may take. At or below 0, they take as little as possible."""
        limit, remaining, reset_s = headroom
        if remaining is None:
            return 1
        per_s, used = limit / 60, limit - remaining
        # A bucket refills as it goes, so it is full again in just the time that what is used takes to flow back.
        if reset_s is not None and abs(reset_s - used / per_s) > PLAIN_MISMATCH_S + 2 * own.this_call / per_s:
            self._counts_in_windows = True
        if reset_s is not None and not self._counts_in_windows:
            deficit_s = (used - 2 * own.this_call) / per_s
            return 1 - (deficit_s - OWN_DEFICIT_S) / (FULL_YIELD_DEFICIT_S - OWN_DEFICIT_S)

        earlier, used_earlier = self._earlier = self._earlier or (own, used)
        if own.at - earlier.at >= MEASURE_OVER_S:
            if used >= used_earlier:  # or else a new window has begun in between
                theirs = (used - used_earlier) - (own.total - earlier.total) - own.this_call
                self._share = theirs / (own.at - earlier.at) / per_s
            self._earlier = own, used
        share = max(self._share, (used - own.last_minute - 2 * own.this_call) / limit if (reset_s or 0) <= 61 else 0)
        return 1 - HEADROOM_FOR_OTHERS * share if share > NOISE else 1
