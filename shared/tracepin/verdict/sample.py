"""The screen's replays of both arms, and the plain figures that describe them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracepin.verdict.measures import IS_QUALITY, RATIOS, SUITE, Floats, Ints, Measure, took_place
from tracepin.verdict.scores import estimate, nearest_rank

INTERVAL_Z, FEWEST_FOR_AN_EFFECT = 1.96, 5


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

    def effect(self, measure: Measure) -> tuple[float, float, float] | None:
        """The harm with its 95% interval: a share of cases, or for p50 and tokens a growth."""
        scored, is_ratio = ~np.isnan(self.scores[:, measure]), measure >= RATIOS.start
        values = self.candidate[:, measure] - self.baseline[:, measure] if is_ratio else self.scores[:, measure]
        values = values[scored & ~np.isnan(values) & took_place(self.baseline)].astype(float)
        if len(values) < FEWEST_FOR_AN_EFFECT:
            return None
        error = values.std(ddof=1) / np.sqrt(len(values)) if is_ratio else estimate(values).error
        figures = values.mean() + INTERVAL_Z * error * np.array([0, -1, 1])
        harm, low, high = (np.expm1(figures) if is_ratio else figures.clip(-1, 1)).round(4).tolist()
        return harm, low, high


def latencies(replays: Floats, percentiles: Sequence[int]) -> list[float]:
    times = np.exp(replays[:, Measure.LATENCY_P50].astype(float))
    times = times[~np.isnan(times)]
    return np.percentile(times, percentiles, method="inverted_cdf").round(1).tolist() if len(times) else []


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
