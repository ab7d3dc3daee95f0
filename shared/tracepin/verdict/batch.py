"""What the gate asks to have replayed."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from tracepin.runs import Purpose
from tracepin.verdict.measures import Ints


class Side(Enum):
    CANDIDATE = "candidate"
    BASELINE = "baseline"


PAIR = (Side.CANDIDATE, Side.BASELINE)


@dataclass(frozen=True)
class Batch:
    """Each of `cases` is replayed once on each side; `read` then takes one array of replays for each side."""

    purpose: Purpose
    cases: Ints
    sides: tuple[Side, ...]
    read: Callable[..., None]
    judged: bool = True
    asserted: bool = True  # whether assertions that cost a call are checked too
