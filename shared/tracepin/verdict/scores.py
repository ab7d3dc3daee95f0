"""Scores of pairs of replays, and their means.

A score is positive when the candidate is worse, and swapping the two replays flips its sign. It lies in [-1, 1],
except for a total, where it is the number of tokens that the pair adds.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tracepin.model.metrics import Kind, Metric, metrics_of
from tracepin.verdict.rows import INPUT_LENGTH, METRICS, OUTPUT_LENGTH, Bools, Floats, Ints, Mark, bits, is_marked

LOG_RATIO_SCALE = 0.25
BOUND_Z = 2.5
PRIOR_SQUARES = 2  # This keeps a few scores of zero from looking like certainty.

BY_CASE = metrics_of(Kind.QUALITY, Kind.CHANGE)
CHANGES, TAILS, MEDIANS, TOTALS = map(metrics_of, (Kind.CHANGE, Kind.TAIL, Kind.MEDIAN, Kind.TOTAL))
LENGTH_OF = {
    **dict.fromkeys((Metric.INPUT_TOKENS, Metric.TOTAL_INPUT_TOKENS), INPUT_LENGTH),
    **dict.fromkeys((Metric.OUTPUT_TOKENS, Metric.TOTAL_OUTPUT_TOKENS), OUTPUT_LENGTH),
}
EXCUSED_BY = {
    Mark.INTENDED_CALLS: [Metric.TOOLS, Metric.TOOLS_CHANGED],
    Mark.INTENDED_ANSWER: [Metric.ANSWER, Metric.ANSWER_CHANGED],
}


def in_one_unit(candidate: Floats, baseline: Floats) -> tuple[Floats, Floats]:
    """Copy the rows, with length in place of tokens in each pair where either side has no count."""
    tokens, lengths = list(LENGTH_OF), list(LENGTH_OF.values())
    without_token_count = np.isnan(candidate[..., tokens] - baseline[..., tokens])
    candidate, baseline = candidate.copy(), baseline.copy()
    for rows in (candidate, baseline):
        rows[..., tokens] = np.where(without_token_count, rows[..., lengths], rows[..., tokens])
    return candidate, baseline


def score(candidate: Floats, baseline: Floats, slow: Floats | float = 0.0, log_limit: Floats | float = 0.0) -> Floats:
    """Score pairs on every metric. `slow` is the baseline's p95, and `log_limit` the growth that is allowed."""
    candidate, baseline = in_one_unit(candidate, baseline)
    ours, theirs = (is_marked(rows, Mark.UNFINISHED) for rows in (candidate, baseline))
    for rows, alone in ((candidate, ours & ~theirs), (baseline, theirs & ~ours)):
        # The recording stands in for a replay that broke off, so that the other one is still checked.
        quality = rows[..., BY_CASE]
        rows[..., BY_CASE] = np.where(alone[..., None] & np.isnan(quality), 0, quality)

    new, old = candidate[..., :METRICS] - log_limit, baseline[..., :METRICS]
    scores = new - old
    unmeasured = np.isnan(scores)
    missed, missed_before = bits(new, Metric.ASSERTIONS), bits(old, Metric.ASSERTIONS)
    scores[..., Metric.ASSERTIONS] = 1.0 * np.bitwise_count(missed) - np.bitwise_count(missed_before)
    scores[..., CHANGES] = np.sign(scores[..., CHANGES])
    # A baseline that has the intended change too is ruled worse for it, which must not make the candidate look better.
    for mark, metrics in EXCUSED_BY.items():
        lowest = np.where(is_marked(candidate, mark), 0, -np.inf)
        scores[..., metrics] = np.maximum(scores[..., metrics], lowest[..., None])
    p95 = np.asarray(slow)[..., None]
    scores[..., TAILS] = 1.0 * (new[..., TAILS] > p95) - (old[..., TAILS] > p95)
    scores[..., MEDIANS] /= LOG_RATIO_SCALE
    scores.clip(-1, 1, out=scores)
    scores[..., TOTALS] = np.exp(new[..., TOTALS]) - np.exp(old[..., TOTALS])
    scores[unmeasured] = np.nan
    return scores


def mean_score(candidate: Floats, controls: Floats, slow: Floats | float = 0, log_limit: Floats | float = 0) -> Floats:
    """Average `score` over the several baseline replays that each case may have."""
    total, count = np.zeros((2, len(candidate), METRICS), np.float32)
    for baseline in controls.swapaxes(0, 1):
        if not np.isnan(baseline[:, Metric.ERRORS]).all():
            scores = score(candidate, baseline, slow, log_limit)
            scored = ~np.isnan(scores)
            total += np.where(scored, scores, 0)
            count += scored
    return np.asarray(total / np.where(count, count, np.nan))


def beyond(scores: Floats, tolerance: Floats | float) -> Floats:
    """Give what remains of the scores once the tolerated harm is taken off."""
    return (scores - tolerance) / (1 + tolerance)


@dataclass(frozen=True)
class MeanScores:
    mean: Floats
    error: Floats  # The standard error.
    count: Floats

    @property
    def z(self) -> Floats:
        return self.mean / self.error

    @property
    def bound(self) -> Floats:
        """The upper confidence bound: the most harm that the scores leave plausible."""
        return self.mean + BOUND_Z * self.error

    def at(self, where: Bools | tuple[int, int]) -> "MeanScores":
        return MeanScores(self.mean[where], self.error[where], self.count[where])

    def pooled(self, other: "MeanScores") -> "MeanScores":
        """Give the estimate from the scores of both."""
        count = np.maximum(1, self.count + other.count)
        total = np.nan_to_num(self.mean * self.count) + np.nan_to_num(other.mean * other.count)
        error = np.hypot(self.error * np.maximum(1, self.count), other.error * other.count)
        return MeanScores(total / count, error / count, self.count + other.count)

    def store(self, where: Bools | tuple[int, int], new: "MeanScores") -> None:
        self.mean[where], self.error[where], self.count[where] = new.mean, new.error, new.count


def estimate(scores: Floats) -> MeanScores:
    count = (~np.isnan(scores)).sum(axis=0)
    divisor = np.maximum(1, count)
    squares = np.nansum(scores * scores, axis=0) + PRIOR_SQUARES
    return MeanScores(np.nansum(scores, axis=0) / divisor, np.sqrt(squares) / divisor, count)


def pairs_to_rule_out(harm: float, variance: float) -> float:
    """Give the pairs after which a harmless change whose scores have this variance has a bound below `harm`."""
    scale = (BOUND_Z / harm) ** 2
    return (scale * variance + math.sqrt((scale * variance) ** 2 + 4 * scale * PRIOR_SQUARES)) / 2


def sums_by(group: Ints, values: Any, groups: int) -> Floats:
    """Add up each column of `values` within each group."""
    return np.stack([np.bincount(group, column, groups) for column in values.T], axis=1).astype(float)


def estimate_cells(for_strata: Floats, for_suite: Floats, stratum: Ints, sizes: Ints) -> MeanScores:
    """Estimate each stratum, then the suite, in which strata weigh by size. A stratum with no scores gets NaN."""

    def moments(scores: Floats) -> tuple[Floats, Floats, Floats]:
        scored = ~np.isnan(scores)
        known = np.where(scored, scores, 0)
        count, total, squares = (sums_by(stratum, values, len(sizes)) for values in (scored, known, known * known))
        return count, total / count, squares / count**2

    with np.errstate(divide="ignore", invalid="ignore"):
        count, mean, variance = of_strata = moments(for_strata)
        _, suite_means, suite_variances = of_strata if for_suite is for_strata else moments(for_suite)
        weight = sizes[:, None] * (count > 0)
        weight = weight / weight.sum(axis=0)
        count = np.vstack([count, count.sum(axis=0)])
        mean = np.vstack([mean, (weight * np.nan_to_num(suite_means)).sum(axis=0)])
        variance = np.vstack([variance, (weight**2 * np.nan_to_num(suite_variances)).sum(axis=0)])
        return MeanScores(mean, np.sqrt(variance + PRIOR_SQUARES / count**2), count)


def nearest_rank(values: Floats, share: float) -> float:
    """Give a percentile that is one of the values, or NaN if there are none."""
    known = values[~np.isnan(values)]
    return float(np.sort(known)[int(np.ceil(share * len(known))) - 1]) if len(known) else np.nan
