"""Tests of whether the new conversations differ from the old ones of the same stratum, with no pairs.

Each takes one value for each conversation, since the turns of one are not independent. Each compares only within
strata, so a different mix of them is no difference.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tracepin.verdict.rows import Floats


class Sides(NamedTuple):
    """The values of one stratum."""

    old: Floats
    new: Floats

    @property
    def pooled(self) -> Floats:
        return np.concatenate([self.old, self.new])


def chance_of_so_many(strata: Sequence[Sides]) -> float:
    """Give the chance that the new side would get this many of the ones, if they were dealt at random (exact)."""
    distribution = np.ones(1)
    for sides in strata:
        distribution = np.convolve(distribution, _dealt(len(sides.old), len(sides.new), int(sides.pooled.sum())))
    return float(distribution[int(sum(sides.new.sum() for sides in strata)) :].sum())


def _dealt(old: int, new: int, ones: int) -> Floats:
    """Give the hypergeometric distribution of the ones that fall on the new side."""
    counts = np.arange(max(0, ones - old), min(new, ones) + 1)
    below = counts[:-1].astype(float)
    steps = np.log((new - below) * (ones - below)) - np.log((below + 1) * (old - ones + below + 1))
    logs = np.concatenate([[0], np.cumsum(steps)])
    chances = np.zeros(counts[-1] + 1)
    chances[counts] = np.exp(logs - logs.max())
    return np.asarray(chances / chances.sum())


def chance_of_such_ranks(strata: Sequence[Sides]) -> float:
    """Give the chance that the new side would rank this high at random (van Elteren's test)."""
    excess = variance = 0.0
    for sides in strata:
        pooled, size = sides.pooled, len(sides.old) + len(sides.new)
        ordered = np.sort(pooled)
        ranks = (ordered.searchsorted(pooled, "left") + ordered.searchsorted(pooled, "right")) / (2 * size) - 0.5
        excess += float(ranks[len(sides.old) :].sum())
        variance += len(sides.old) * len(sides.new) / (size - 1) * float(ranks.var())
    return math.erfc(excess / math.sqrt(2 * variance)) / 2 if variance else 1


def in_tail(strata: Sequence[Sides]) -> Iterator[Sides]:
    """Mark the values that are among the highest twentieth of both sides together."""
    for sides in strata:
        edge = np.quantile(sides.pooled, 0.95, method="lower")
        yield Sides(1.0 * (sides.old > edge), 1.0 * (sides.new > edge))


def weighed(strata: Sequence[Sides]) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
    """Give each side's values with weights, by which both have the new side's mix of strata."""
    old, new = (np.concatenate(side) for side in zip(*strata, strict=True))
    weights = np.concatenate([np.full(len(sides.old), len(sides.new) / len(sides.old)) for sides in strata])
    return (old, weights), (new, np.ones(len(new)))


def difference(strata: Sequence[Sides], prior: float) -> tuple[float, float]:
    """Give the difference of the weighed means and its error. `prior` keeps equal values from looking certain."""
    total = sum(len(sides.new) for sides in strata)
    mean = sum(len(sides.new) / total * float(sides.new.mean() - sides.old.mean()) for sides in strata)
    variance = sum(
        (len(sides.new) / total) ** 2 * float(sides.pooled.var(ddof=1)) * (1 / len(sides.new) + 1 / len(sides.old))
        for sides in strata
    )
    return mean, math.sqrt(variance + prior / min(total, sum(len(sides.old) for sides in strata)) ** 2)
