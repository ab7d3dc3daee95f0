"""Scores of pairs, and their means. A score lies in [-1, 1], and is positive when the candidate is worse."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tracepin.verdict.measures import MEASURES, RATIOS, RECORDED, SEQUENCES, Bools, Floats, Ints, Measure

LOG_RATIO_SCALE = 0.25
BOUND_Z = 2.5
PRIOR_SQUARES = 2  # keeps a few scores of zero from looking like certainty


def departs(replays: Floats, anchor: Floats | float) -> Bools:
    """Whether a replay's tool calls follow neither the recording nor the case's anchor."""
    sequence = replays[..., SEQUENCES]
    return np.asarray((sequence != RECORDED) & (sequence != anchor))


def score(
    candidate: Floats,
    baseline: Floats,
    anchor: Floats | float = RECORDED,
    slow: Floats | float = 0.0,
    log_limit: Floats | float = 0.0,
) -> Floats:
    """Score pairs on every measure. `slow` is the baseline's p95, and `log_limit` the growth that is allowed."""
    candidate = candidate - log_limit
    scores = candidate - baseline
    erred = (candidate[..., Measure.ERRORS] > 0) | (baseline[..., Measure.ERRORS] > 0)
    missing = np.isnan(scores) | (erred[..., None] & (np.arange(MEASURES) != Measure.ERRORS))
    p95 = Measure.LATENCY_P95
    scores[..., SEQUENCES] = 1.0 * departs(candidate, anchor) - departs(baseline, anchor)
    scores[..., p95] = 1.0 * (candidate[..., p95] > slow) - (baseline[..., p95] > slow)
    scores[..., RATIOS] /= LOG_RATIO_SCALE
    scores[missing] = np.nan
    return scores.clip(-1, 1, out=scores)


def mean_score(candidate: Floats, controls: Floats, *frame: Any) -> Floats:
    """`score`, averaged over the several baseline replays that each case may have."""
    total, count = np.zeros_like(candidate), np.zeros_like(candidate)
    for baseline in controls.swapaxes(0, 1):
        scores = score(candidate, baseline, *frame)
        scored = ~np.isnan(scores)
        total += np.where(scored, scores, 0)
        count += scored
    return total / np.where(count, count, np.nan)


def beyond(scores: Floats, tolerance: Floats | float) -> Floats:
    """What remains of the scores once the tolerated harm is taken off."""
    return (scores - tolerance) / (1 + tolerance)


@dataclass(frozen=True)
class Estimate:
    mean: Floats
    error: Floats  # the standard error
    count: Floats

    @property
    def z(self) -> Floats:
        return self.mean / self.error

    @property
    def bound(self) -> Floats:
        """The most harm that the scores leave plausible."""
        return self.mean + BOUND_Z * self.error


def estimate(scores: Floats) -> Estimate:
    count = (~np.isnan(scores)).sum(axis=0)
    divisor = np.maximum(1, count)
    squares = np.nansum(scores * scores, axis=0) + PRIOR_SQUARES
    return Estimate(np.nansum(scores, axis=0) / divisor, np.sqrt(squares) / divisor, count)


def estimate_cells(for_strata: Floats, for_suite: Floats, stratum: Ints, sizes: Ints) -> Estimate:
    """Each stratum's estimates, then the suite's, in which strata weigh by size. NaN where nothing was scored."""

    def moments(scores: Floats) -> tuple[Floats, Floats, Floats]:
        def total(values: Any) -> Floats:
            return np.stack([np.bincount(stratum, column, len(sizes)) for column in values.T], axis=1)

        scored = ~np.isnan(scores)
        count, known = total(scored), np.where(scored, scores, 0)
        return count, total(known) / count, total(known * known) / count**2

    with np.errstate(divide="ignore", invalid="ignore"):
        count, mean, variance = of_strata = moments(for_strata)
        _, suite_means, suite_variances = of_strata if for_suite is for_strata else moments(for_suite)
        weight = sizes[:, None] * (count > 0)
        weight = weight / weight.sum(axis=0)
        count = np.vstack([count, count.sum(axis=0)])
        mean = np.vstack([mean, (weight * np.nan_to_num(suite_means)).sum(axis=0)])
        variance = np.vstack([variance, (weight**2 * np.nan_to_num(suite_variances)).sum(axis=0)])
        return Estimate(mean, np.sqrt(variance + PRIOR_SQUARES / count**2), count)


def nearest_rank(values: Floats, share: float) -> float:
    """A percentile that is one of the values; NaN if there are none."""
    known = values[~np.isnan(values)]
    return float(np.sort(known)[int(np.ceil(share * len(known))) - 1]) if len(known) else np.nan
