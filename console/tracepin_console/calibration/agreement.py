"""The statistics of a calibration, as pure functions. They count pairs, as a pair's two orders are not independent."""

from collections import Counter
from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean, pvariance, variance

from tracepin.model.calibration import Interval, Verdicts
from tracepin.model.judge import Preference

Z = NormalDist().inv_cdf(0.975)


def agreement(labels: Sequence[Preference], verdicts: Sequence[Verdicts]) -> Interval:
    """Give the share of verdicts that match the label. A pair weighs 1 to 2 observations, by how its orders agree."""
    scores = _agreements(labels, verdicts)
    share, spread = fmean(scores), pvariance(scores)
    worth = min(2, share * (1 - share) / spread) if spread else 1
    return _wilson(share, worth * len(scores))


def consistency(verdicts: Sequence[Verdicts]) -> Interval:
    return _wilson(fmean(_consistencies(verdicts)), len(verdicts))


def rulings(labels: Sequence[Preference], verdicts: Sequence[Verdicts]) -> tuple[Interval, Interval]:
    """Give the shares of pairs on which a run would rule as the label does, and on which it would rule otherwise."""
    ruled = [(both.ruling, label) for label, both in zip(labels, verdicts, strict=True)]
    right = fmean(ruling == label for ruling, label in ruled)
    wrong = fmean(ruling not in (None, label) for ruling, label in ruled)
    return _wilson(right, len(ruled)), _wilson(wrong, len(ruled))


def kappa(labels: Sequence[Preference], verdicts: Sequence[Verdicts]) -> Interval | None:
    """Give Cohen's kappa, or None if all labels are alike. Its interval is the agreement's, with chance as known."""
    labelled, given = Counter(labels), Counter(verdict for both in verdicts for verdict in both)
    if len(labelled) == 1:
        return None
    chance = sum(count * given[label] for label, count in labelled.items()) / (labelled.total() * given.total())
    seen = agreement(labels, verdicts)
    return Interval(*(max(-1, (share - chance) / (1 - chance)) for share in (seen.value, seen.low, seen.high)))


def agreement_gain(labels: Sequence[Preference], now: Sequence[Verdicts], before: Sequence[Verdicts]) -> Interval:
    return _paired(_agreements(labels, now), _agreements(labels, before))


def consistency_gain(now: Sequence[Verdicts], before: Sequence[Verdicts]) -> Interval:
    return _paired(_consistencies(now), _consistencies(before))


def _agreements(labels: Sequence[Preference], verdicts: Sequence[Verdicts]) -> list[float]:
    return [both.count(label) / 2 for label, both in zip(labels, verdicts, strict=True)]


def _consistencies(verdicts: Sequence[Verdicts]) -> list[float]:
    return [float(both.in_order is not None and both.in_order == both.swapped) for both in verdicts]


def _wilson(share: float, count: float) -> Interval:
    pull = Z**2 / count
    centre, reach = share + pull / 2, sqrt(pull * share * (1 - share) + pull**2 / 4)
    return Interval(share, max(0, (centre - reach) / (1 + pull)), min(1, (centre + reach) / (1 + pull)))


def _paired(now: list[float], before: list[float]) -> Interval:
    """Give the mean gain. Its interval adds one made-up gain and one loss, so a few equal pairs still give it width."""
    gains = [new - old for new, old in zip(now, before, strict=True)]
    padded = [*gains, 1, -1]
    centre, reach = fmean(padded), Z * sqrt(variance(padded) / len(padded))
    return Interval(fmean(gains), max(-1, centre - reach), min(1, centre + reach))
