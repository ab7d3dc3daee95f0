"""The gate of `tracepin drift`, which compares production's model with its own stored replays.

If the model is unchanged, it is mere chance which of a case's replays are the stored ones and which are fresh. So the
chance of a group's harm can be worked out exactly, however flaky each case is: this is a permutation test.

1. The screen replays every case once.
2. The groups that lean toward harm, and the cases that look worse, are replayed twice more. Only those can fail.
3. If nothing is worse, the cases that have no stored replays get some.

Such a case is compared with its recording. That is no replay, so it must be worse by a margin.
"""

from collections import Counter
from itertools import combinations

import numpy as np

from tracepin.model.metrics import Kind, Metric
from tracepin.verdict.balance import Flip, Harm, chance_of_at_least
from tracepin.verdict.gate import STORED_REPLAYS, Batch, Cases, Side, State
from tracepin.verdict.rows import Bools, Floats, Ints, bits, no_replays, was_replayed
from tracepin.verdict.rules import SUITE, Rules
from tracepin.verdict.scores import BY_CASE, LENGTH_OF, beyond, estimate, mean_score
from tracepin.verdict.unpaired import UnpairedGate

FRESH_REPLAYS = 3
LEANING_CHANCE = 0.1
# Times and retries differ from one day to the next, so stored ones say nothing.
WEIGHED = [*BY_CASE, Metric.MUST, *LENGTH_OF]
# The share of cases that may be worse than their recordings on balance, or unlike them, and how clear more must be.
RECORDING_MARGIN, RECORDING_LEANING_Z, RECORDING_Z = {Kind.QUALITY: 0.1, Kind.CHANGE: 0.5}, 1, 3
MAX_LEVEL = 3


class DriftGate(UnpairedGate):
    def __init__(self, cases: Cases, controls: Floats, rules: Rules) -> None:
        """Set up the gate. `controls` holds each case's stored replays, or else its recording alone."""
        super().__init__(cases, controls, rules, is_stored=True)
        self.has_stored: Bools = was_replayed(controls).sum(axis=1) > 1
        self.is_storing = False
        self._fresh = no_replays(len(controls), FRESH_REPLAYS)
        self._leaning: list[tuple[int, Metric]] = []
        self._metrics = [m for m in WEIGHED if rules.checked[Metric.ASSERTIONS if m is Metric.MUST else m]]

    @property
    def cases_that_broke_a_must(self) -> int:
        return int((self._fresh[..., Metric.MUST] > 0).any(axis=1).sum())

    def next_round(self) -> list[Batch]:
        self._rounds += 1
        if self._rounds == 1:
            return [Batch("screen", np.arange(len(self._fresh)), (Side.CANDIDATE,), self._read_screen)]
        if self._rounds == 2 and len(cases := np.flatnonzero(self._worth_repeating())):
            repeats = np.repeat(cases, FRESH_REPLAYS - 1)
            return [Batch("recheck", repeats, (Side.CANDIDATE,), lambda rows: self._read_more(repeats, rows))]
        is_sound = not (self.harms or any(self.coverage.gaps(self.rules, {})))
        if is_sound and not self.is_storing and not self.has_stored.all():
            self.is_storing = True
            lacking = np.repeat(np.flatnonzero(~self.has_stored), STORED_REPLAYS)
            return [Batch("store", lacking, (Side.BASELINE,), lambda _: None)]
        return []

    def flips(self) -> list[Flip]:
        """List the cases whose fresh replays are all worse than all that they are compared with, or all better."""
        flips: list[Flip] = []
        for metric in (metric for metric in self._metrics if metric.is_by_case):
            fresh, stored = self._levels(metric)
            is_repeated = ~np.isnan(fresh).any(axis=1)
            for direction in (1, -1) if metric.kind is Kind.QUALITY else (1,):
                cases = np.flatnonzero(is_repeated & _all_above(direction * fresh, direction * stored))
                flips += (Flip(case, metric, direction, FRESH_REPLAYS, FRESH_REPLAYS) for case in cases.tolist())
        return flips

    def _worth_repeating(self) -> Bools:
        wanted = np.zeros(len(self._fresh), bool)
        for group, _ in self._leaning:
            wanted |= self._members(group)
        for metric in (metric for metric in self._metrics if metric.is_by_case):
            fresh, stored = self._levels(metric)
            wanted |= _all_above(fresh, stored) | _all_above(-fresh, -stored)
        return wanted

    def _read_screen(self, candidate: Floats) -> None:
        self._fresh[:, 0] = candidate
        super()._read_screen(candidate)

    def _is_weighed(self, metric: Metric) -> bool:
        return metric in self._metrics

    def _weigh(self, metric: Metric) -> None:
        """Pass the groups in which the screen does not lean toward harm."""
        fresh, stored = self._levels(metric)
        is_compared = ~np.isnan(_mean(fresh) - _mean(stored))
        for group in (SUITE, *range(len(self.state) - 1)):
            cases = is_compared & self._members(group)
            self.state[group, metric] = State.PASS if cases.any() else State.UNCHECKED
            if self._is_worse(group, metric, fresh, stored, LEANING_CHANCE, RECORDING_LEANING_Z):
                self.state[group, metric] = State.ON_TRIAL
                self._leaning.append((group, metric))

    def _read_more(self, cases: Ints, rows: Floats) -> None:
        self._fresh[cases, 1 + np.arange(len(cases)) % (FRESH_REPLAYS - 1)] = rows
        self.coverage.read(cases, rows, mean_score(rows, self._controls[cases]))
        for group, metric in self._leaning:
            self.state[group, metric] = State.PASS
        for group, metric in self._leaning:
            # Half of the chance of a false alarm goes to the suite, and half to its strata.
            chance = self.rules.alpha / 2 / len(self._metrics) / (1 if group == SUITE else len(self.state) - 1)
            fresh, stored = self._levels(metric)
            if self._is_worse(group, metric, fresh, stored, chance, RECORDING_Z):
                self.declare(Harm("threshold", group, [metric], self._showing(group, metric, fresh, stored)))

    def _is_worse(self, group: int, metric: Metric, fresh: Floats, stored: Floats, chance: float, z: float) -> bool:
        harm = (_mean(fresh) - _mean(stored)).clip(-1, 1)
        compared = self._members(group) & ~np.isnan(harm)
        tolerance = float(self.rules.tolerance[group, metric])
        if (recorded := compared & ~self.has_stored).any():
            margin = max(tolerance, RECORDING_MARGIN[metric.kind])
            # A small group is never that clear by its mean, even if all of it broke, so its cases are counted too.
            net = int((harm[recorded] >= 1).sum() - (harm[recorded] < 0).sum())
            is_counted_worse = chance_of_at_least(net, int(recorded.sum()), margin) <= chance
            if is_counted_worse or estimate(beyond(harm[recorded], margin)).z >= z:
                return True
        cases = compared & self.has_stored
        if not cases.any() or harm[cases].mean() <= tolerance:
            return False
        if metric.is_amount:
            counted = cases & ~np.isnan(self._scores[:, metric])
            if not (counted.any() and self._is_over(group, metric, counted)):
                return False
        return chance_of_harm(fresh[cases], stored[cases]) <= chance

    def _showing(self, group: int, metric: Metric, fresh: Floats, stored: Floats) -> list[Flip]:
        """List a group's cases that are mostly worse than they were, the clearest first."""
        harm = np.nan_to_num(_mean(fresh) - _mean(stored)) * self._members(group)
        cases = np.argsort(-harm, kind="stable")[: (harm > min(0.5, harm.max() / 2)).sum()]
        worse = (fresh > _mean(stored)[:, None]).sum(axis=1)
        shown_as = Metric.ASSERTIONS if metric is Metric.MUST else metric
        return [Flip(case, shown_as, 1, int(worse[case]), FRESH_REPLAYS) for case in cases.tolist()]

    def _members(self, group: int) -> Bools:
        return np.asarray((self.cases.stratum == group) | (group == SUITE))

    def _levels(self, metric: Metric) -> tuple[Floats, Floats]:
        """Rate each fresh and each stored replay with a small whole number, which is higher the worse it is."""
        rows = np.concatenate([self._fresh, self._controls], axis=1)
        values = rows[..., metric].copy()
        if metric.is_amount:
            values = np.where(np.isnan(values), rows[..., LENGTH_OF[metric]], values)
            levels = 1.0 * (values > _mean(values)[:, None] + self.rules.log_limit[SUITE, metric] / 2)
        elif metric is Metric.ASSERTIONS:
            levels = np.bitwise_count(bits(rows, metric)).clip(max=MAX_LEVEL).astype(float)
        else:
            levels = np.sign(values)
        levels[np.isnan(values)] = np.nan
        # A recording was never held to the assertions, and its tokens were counted on another request.
        if metric.signal in ("assertions", "tokens"):
            levels[~self.has_stored] = np.nan
        elif metric.kind is Kind.CHANGE:
            levels[~self.has_stored, FRESH_REPLAYS] = 0
        return levels[:, :FRESH_REPLAYS], levels[:, FRESH_REPLAYS:]


def chance_of_harm(fresh: Floats, stored: Floats) -> float:
    """Give the chance that the fresh replays look so bad, were each case's drawn at random from all its own.

    Each row holds one case's levels, which are whole numbers, or NaN where there is none. Two tests share the chance.
    The sum of the levels finds harm that is spread over many cases. The count of cases that are worse in every replay
    finds a few broken ones, which flaky cases would hide in the sum.
    """
    kinds: Counter[tuple[tuple[int, ...], int]] = Counter()
    total = 0
    varies = ~(_all_above(fresh + 1, stored) & _all_above(stored + 1, fresh))  # The other cases add the same anyway.
    for new, old in zip(fresh[varies], stored[varies], strict=True):
        new, pooled = new[~np.isnan(new)], np.append(new, old)
        least = np.nanmin(pooled)
        kinds[tuple(sorted(int(level - least) for level in pooled[~np.isnan(pooled)])), len(new)] += 1
        total += int((new - least).sum())
    sums, always_worse = [], []
    for (levels, drawn), cases in kinds.items():
        ways = np.bincount([sum(draw) for draw in combinations(levels, drawn)])
        sums.append((ways / ways.sum(), cases))
        if levels[-drawn] > levels[-drawn - 1]:  # Then one draw, the highest, is above all the rest.
            always_worse.append((np.array([ways.sum() - 1, 1]) / ways.sum(), cases))
    count = int(_all_above(fresh, stored).sum())
    return min(1, 2 * _chance_of_sum(sums, total), 2 * _chance_of_sum(always_worse, count))


def _chance_of_sum(terms: list[tuple[Floats, int]], least: int) -> float:
    """Give the chance of a sum of `least` or more. Each term has the chances of 0, 1, 2…, and how often it is drawn."""
    size = 1 + sum(times * (len(chances) - 1) for chances, times in terms)
    # The chances of a sum are a convolution, which is a product of Fourier transforms.
    product = np.ones(size // 2 + 1, complex)
    for chances, times in terms:
        product *= np.fft.rfft(chances, size) ** times
    return float(np.fft.irfft(product, size)[least:].sum())


def _mean(levels: Floats) -> Floats:
    """Give each row's mean, or NaN if it has no value."""
    count = (~np.isnan(levels)).sum(axis=1)
    return np.asarray(np.nansum(levels, axis=1) / np.where(count, count, np.nan))


def _all_above(levels: Floats, others: Floats) -> Bools:
    return np.asarray(np.fmin.reduce(levels, axis=1) > np.fmax.reduce(others, axis=1))
