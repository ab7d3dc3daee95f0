"""A lane is one rate limit, shared by every worker. Workers write its state in Redis, and `status` reads it."""

from msgspec import Struct

LANE_PREFIX = "tracepin:lane:"


class LaneState(Struct):
    """The shared state of one rate limit. Times are in seconds, on the clock that `now` was read from."""

    now: float = 0
    requests_free_at: float = 0
    tokens_free_at: float = 0
    paused_until: float = 0
    sent: float = 0
    sent_tokens: float = 0
    rpm: float = 0  # the limits in force; 0 where none is known
    tpm: float = 0
    guess_per_s: float = 0  # the request rate that 429s suggest; 0 until there were some
    guessed_at: float = 0
    sent_at_guess: float = 0
