"""What a search asks to have replayed, and how it weighs what comes back. Pure."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

Variant = frozenset[int]  # The numbers of the edits that are made. With none, it is the baseline.
UNEDITED: Variant = frozenset()

# How the variants of one job compare with its baseline: 1 is worse, and -1 better. One that went unchecked is absent.
Scores = dict[Variant, int]

# Of the jobs in which two variants differ, a harmful one is taken to lose one of these shares.
LOSING_SHARES = (0.75, 0.9, 0.99)
# A variant that is no worse reaches these odds at most once in so many tests, however often they are looked at.
PROOF_ODDS = 100


class Comparison(NamedTuple):
    """One case, to be replayed on the baseline and some variants back to back."""

    position: int
    variants: tuple[Variant, ...]


Replayer = Callable[[list[Comparison]], list[Scores]]


class CutShort(Exception):
    """A replayer can do no more. Its message says why, and `scores` holds what it got of its last request."""

    def __init__(self, reason: str, scores: list[Scores], *, is_out_of_budget: bool) -> None:
        super().__init__(reason)
        self.scores, self.is_out_of_budget = scores, is_out_of_budget


class Record(NamedTuple):
    """How often one variant did worse than another in the same job, and how often better."""

    worse: int
    better: int
    pairs: int

    @classmethod
    def of(cls, jobs: Iterable[Scores], variant: Variant, other: Variant = UNEDITED) -> "Record":
        gaps = [job[variant] - job[other] for job in jobs if variant in job and other in job]
        return cls(sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps), len(gaps))

    @property
    def harm(self) -> float:
        """The share of pairs that it lost, net of those that it won."""
        return (self.worse - self.better) / max(1, self.pairs)

    @property
    def is_proven(self) -> bool:
        """Whether it lost too often for chance, by a sequential sign test."""
        odds = [(2 * share) ** self.worse * (2 - 2 * share) ** self.better for share in LOSING_SHARES]
        return sum(odds) / len(odds) >= PROOF_ODDS
