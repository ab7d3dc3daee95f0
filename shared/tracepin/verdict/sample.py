"""The screen's replays of both arms, the plain figures that describe them, and whether the baseline has drifted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tracepin.checks.answers import FRACTION
from tracepin.model.metrics import Kind, Metric
from tracepin.verdict.rows import Bools, Floats, Ints, was_replayed
from tracepin.verdict.rules import SUITE
from tracepin.verdict.scores import BY_CASE, estimate, in_one_unit, nearest_rank

INTERVAL_Z, MIN_PAIRS_FOR_AN_EFFECT = 1.96, 5

# A recording is one sample of a flaky model, so some replays are worse than it by chance, and as many are better.
MAX_UNLIKE_SHARE, MAX_NET_WORSE_SHARE, MIN_Z = 0.5, 0.25, 3


class Sample(NamedTuple):
    """The screen's replays and scores, with one entry for each slot that the candidate was replayed on."""

    case: Ints
    stratum: Ints
    candidate: Floats
    baseline: Floats
    scores: Floats

    def of_group(self, group: int) -> "Sample":
        return self if group == SUITE else Sample(*(column[self.stratum == group] for column in self))

    def in_one_unit(self) -> "Sample":
        candidate, baseline = in_one_unit(self.candidate, self.baseline)
        return self._replace(candidate=candidate, baseline=baseline)

    def figures(self, metric: Metric) -> tuple[float | None, float | None]:
        """Give the baseline's figure and the candidate's, over the slots in which both were measured."""
        both = ~np.isnan(self.scores[:, metric])
        return figure(self.baseline[both, metric], metric), figure(self.candidate[both, metric], metric)

    def effect(self, metric: Metric) -> tuple[float, float, float] | None:
        """Give the net harm and its 95% interval, as a share of cases or as a growth."""
        scored = ~np.isnan(self.scores[:, metric]) & was_replayed(self.baseline)
        new, old, scores = (rows[scored, metric].astype(float) for rows in (self.candidate, self.baseline, self.scores))
        values = (new - old)[~np.isnan(new - old)] if metric.is_growth else scores
        if len(values) < MIN_PAIRS_FOR_AN_EFFECT:
            return None
        mean, error = values.mean(), values.std(ddof=1) / np.sqrt(len(values))
        if metric.kind is Kind.TOTAL:
            shares = [np.exp(logs) / np.nansum(np.exp(logs)) for logs in (new, old)]
            mean = np.log(np.nansum(np.exp(new)) / np.nansum(np.exp(old)))
            error = np.sqrt(np.nansum((shares[0] - shares[1]) ** 2))
        elif not metric.is_growth:
            error = estimate(values).error
        figures = mean + INTERVAL_Z * error * np.array([0, -1, 1])
        harm, low, high = (np.expm1(figures) if metric.is_growth else figures.clip(-1, 1)).round(4).tolist()
        return harm, low, high


def latencies(rows: Floats, percentiles: Sequence[int]) -> list[float]:
    times = np.exp(rows[:, Metric.LATENCY_P50].astype(float))
    times = times[~np.isnan(times)]
    return np.percentile(times, percentiles, method="inverted_cdf").round(1).tolist() if len(times) else []


def figure(column: Floats, metric: Metric) -> float | None:
    """Sum up one metric's column as milliseconds, as tokens, or as a share of replays or calls."""
    values = column[~np.isnan(column)].astype(float)
    if not len(values):
        return None
    if not metric.is_amount:
        return round(float((values if metric.kind is Kind.RATE else values > 0).mean()), 4)
    if metric.signal == "latency":
        return round(nearest_rank(np.exp(values), 0.95 if metric.kind is Kind.TAIL else 0.5), 1)
    return round(float(np.exp(values).sum() / (1 if metric.kind is Kind.TOTAL else len(values))), 1)


def good_share(rows: Floats, metric: Metric) -> float | None:
    """Give the share of answers, or of tool calls, that are as good as the recording or better."""
    rows = rows[~np.isnan(rows[:, metric])]
    return round(float((~is_bad(rows, metric.signal, least=0)).mean()), 4) if len(rows) else None


def is_bad(rows: Floats, signal: str | None = None, least: float = FRACTION) -> Bools:
    """Mark the replays that erred, or are worse than the recording, or differ from it by more than `least`."""
    metrics = [each for each in BY_CASE if signal in (None, each.signal) and each is not Metric.ASSERTIONS]
    return np.asarray((rows[:, metrics] > least).any(axis=1))


def drift(sample: Sample, strata: Sequence[str]) -> str | None:
    """Say where the baseline has drifted far, if it has."""
    groups = {SUITE: "cases"} | {number: f"cases in {name}" for number, name in enumerate(strata)}
    for group, where in groups.items():
        of_group = sample.of_group(group)
        _, first = np.unique(of_group.case, return_index=True)
        rows = of_group.baseline[first][was_replayed(of_group.baseline[first])]
        unlike = is_bad(rows)
        worse = int((rows[:, [Metric.ANSWER, Metric.TOOLS, Metric.ERRORS]] > 0).any(axis=1).sum())
        better = int(((rows[:, [Metric.ANSWER, Metric.TOOLS]] < 0).any(axis=1) & ~unlike).sum())
        is_worse = worse - better > max(MAX_NET_WORSE_SHARE * len(rows), MIN_Z * np.sqrt(worse + better))
        if is_worse or unlike.sum() > MAX_UNLIKE_SHARE * len(rows) + MIN_Z / 4 * np.sqrt(len(rows)) + 1:
            return (
                f"The baseline itself has drifted: in {unlike.sum():,} of {len(rows):,} {where}, it has an error, "
                "is worse than the recording or differs from it. "
                "The verdict compares the candidate with this baseline."
            )
    return None
