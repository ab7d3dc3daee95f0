"""The screen's replays of both arms, and the plain figures that describe them."""

from dataclasses import dataclass

import numpy as np

from tracepin.verdict.measures import IS_QUALITY, SUITE, Floats, Ints, Measure
from tracepin.verdict.scores import nearest_rank


@dataclass(frozen=True)
class Sample:
    """One entry for each draw that the candidate was replayed on."""

    case: Ints
    stratum: Ints
    candidate: Floats
    baseline: Floats
    scores: Floats

    def of_group(self, group: int) -> "Sample":
        if group == SUITE:
            return self
        own = self.stratum == group
        return Sample(self.case[own], self.stratum[own], self.candidate[own], self.baseline[own], self.scores[own])

    def figures(self, measure: Measure) -> tuple[float | None, float | None]:
        """The baseline's and the candidate's, over the draws in which both were measured."""
        both = ~np.isnan(self.scores[:, measure])
        return figure(self.baseline[both], measure), figure(self.candidate[both], measure)


def figure(replays: Floats, measure: Measure) -> float | None:
    """The share of bad replays for quality; otherwise milliseconds, or mean tokens."""
    values = replays[:, measure].astype(float)
    values = values[~np.isnan(values)]
    if not len(values):
        return None
    if IS_QUALITY[measure]:
        return round(float((values > 0).mean()), 4)
    if measure in (Measure.LATENCY_P50, Measure.LATENCY_P95):
        return round(nearest_rank(np.exp(values), 0.5 if measure == Measure.LATENCY_P50 else 0.95), 1)
    return round(float(np.exp(values).mean()), 1)
