"""Trials of time and tokens, which may grow up to a limit.

A bet must be bounded, which hides the size of a rare stall or a long reply. So the bets show only that the amount grew,
which is what the guarantee against false alarms needs. That it passed the limit is shown by its estimate.
"""

import numpy as np

from tracepin.model.metrics import Kind
from tracepin.verdict.rows import Floats, Ints
from tracepin.verdict.scores import MeanScores, estimate, score
from tracepin.verdict.trials import GROUP_BATCH, POOLED_Z, GroupTrial

OVER_THE_LIMIT_Z, OWN_Z = 2.25, 1
TAIL_LOG_RATIO = 1  # A pair that is slower by this much wins a whole bet.


class AmountTrial(GroupTrial):
    """A trial of a median or a tail."""

    def prepare(self, slow: Floats, excess: Floats) -> None:
        """Take from the screen, for each case, the baseline's p95 and the case's mean score against the limit."""
        self._slow = slow
        self._excess: Floats = np.empty(0)  # Each pair's score against the limit.
        self._first_batch = min(self._first_batch, 2 * GROUP_BATCH)  # Growth shows sooner than its size.

    @property
    def mean_harm(self) -> MeanScores:
        return estimate(self._excess)

    def is_real(self) -> bool:
        """The screen may help the estimate, and cannot carry it: its times may be from the cache."""
        own_z, pooled_z = self.mean_harm.z, self._with_screen().z
        return super().is_real() and bool(
            own_z >= OVER_THE_LIMIT_Z or (own_z >= OWN_Z and pooled_z >= OVER_THE_LIMIT_Z)
        )

    def _with_screen(self) -> MeanScores:
        return estimate(self._excess).pooled(self._screen)

    def _leans_enough(self) -> bool:
        return bool(min(estimate(self.scores).z, self._with_screen().z) >= self._z_to_go_on)

    def grounds(self) -> str:
        if not self.metric.is_growth:
            return super().grounds()
        limit, pairs = np.expm1(self._rules.log_limit[self.group, self.metric]), (~np.isnan(self._excess)).sum()
        return f"up by more than {limit:.0%} in {(self._excess > 0).sum()} of {pairs} fresh pairs"

    def _read(self, cases: Ints, candidate: Floats, baseline: Floats) -> None:
        excess = score(candidate, baseline, self._slow[cases], self._rules.log_limit[self.group])[:, self.metric]
        growth = score(candidate, baseline)[:, self.metric]
        if self.metric.kind is Kind.TAIL:
            growth = (candidate - baseline)[:, self.metric] / TAIL_LOG_RATIO
        self._keep(cases, growth, excess)

    def _keep(self, cases: Ints, growth: Floats, excess: Floats) -> None:
        self._excess = np.append(self._excess, excess)
        self._add(cases, growth.clip(-1, 1))


class TotalTrial(AmountTrial):
    """A trial of a token total, whose growth may come from only a few cases.

    Cases are drawn in proportion to a weight, and each score is divided by that weight. The mean score is then in
    proportion to the total's excess, and the cases that carry it come up often.
    """

    def prepare(self, slow: Floats, excess: Floats) -> None:
        super().prepare(slow, excess)
        self._unit = float(abs(excess[self._pool]).mean())
        self._weights = np.sqrt((abs(excess) + self._unit) * self._unit)  # The screen's long replies may be chance.
        self._screen = estimate(excess[self._pool] / self._unit)
        self._first_batch = GROUP_BATCH if self._screen.z >= POOLED_Z else 2 * GROUP_BATCH

    @property
    def mean_harm(self) -> MeanScores:
        """The estimated harm. It includes the screen, whose rare long replies a short trial may well miss."""
        return self._with_screen()

    def _is_worth_going_on(self) -> bool:
        """A few long replies carry a total, so it is slow to lean. It passes once its mean is within the limit."""
        return True

    def _draw(self, count: int, rng: np.random.Generator) -> Ints:
        weights = self._weights[self._pool]
        return rng.choice(self._pool, count, p=weights / weights.sum())

    def _keep(self, cases: Ints, growth: Floats, excess: Floats) -> None:
        weights, mean_weight = self._weights[cases], self._weights[self._pool].mean()
        super()._keep(cases, growth / weights, excess / weights * mean_weight / self._unit)
