"""Trials: the only way to a regression. Each bets on fresh pairs that the candidate is worse.

If it is not, the bettor's wealth is a supermartingale, so by Ville's inequality it reaches a threshold T with a
chance of at most 1/T, however the trial was chosen and whenever it stops (Waudby-Smith and Ramdas, arXiv:2010.09686).
"""

from dataclasses import dataclass, field

import numpy as np

from tracepin.verdict.cells import State
from tracepin.verdict.measures import SUITE, Floats, Ints, Measure
from tracepin.verdict.rules import Rules
from tracepin.verdict.scores import Estimate, beyond, estimate, score

BETS = np.array([[0.2], [0.4], [0.8]])  # shares of the wealth staked on each pair; the three bettors are averaged
LARGEST_LOG_WEALTH = 50

# Most suspects are merely flaky, and four pairs show that; a broken case needs about eighteen.
CASE_FIRST_BATCH, CASE_SECOND_BATCH, CASE_CAP, CASE_GIVE_UP_SCORE = 4, 14, 54, 0.3
GROUP_BATCH, GROUP_LARGEST_FIRST_BATCH = 40, 250
STRATUM_CAP, SUITE_CAP, MOST_PAIRS = 200, 1000, 4000
CAP_A_CASE = 4
LEANING_Z = 2  # harm this clear keeps a trial going past its cap


def threshold(number: int, alpha: float) -> float:
    """The wealth that convicts the nth trial of a kind. Over both kinds, the chances 1/T sum to at most alpha."""
    return 2 * number * (number + 1) / alpha


@dataclass
class Trial:
    """Tries one cell, on cases drawn from `pool`. What scores a pair is frozen when it starts."""

    group: int
    measure: Measure
    pool: Ints
    threshold: float
    first_batch: int
    cap: int
    anchors: Floats  # by case
    slow: Floats  # by case
    rules: Rules
    cases: Ints = field(default_factory=lambda: np.empty(0, int))
    scores: Floats = field(default_factory=lambda: np.empty(0))

    def read(self, cases: Ints, candidate: Floats, baseline: Floats) -> None:
        scores = score(candidate, baseline, self.anchors[cases], self.slow[cases], self.rules.log_limit[self.group])
        self.cases = np.append(self.cases, cases)
        self.scores = np.append(self.scores, scores[:, self.measure])

    @property
    def _harms(self) -> Floats:
        return beyond(self.scores, self.rules.tolerance[self.group, self.measure])

    @property
    def harm(self) -> Estimate:
        return estimate(self._harms)

    @property
    def at_cap(self) -> bool:
        return len(self.scores) >= self.cap

    def convicts(self) -> bool:
        log_wealth = np.log1p(BETS * np.nan_to_num(self._harms)).cumsum(axis=1)
        return bool((np.exp(log_wealth.clip(max=LARGEST_LOG_WEALTH)).mean(axis=0) >= self.threshold).any())

    def next_cases(self, rng: np.random.Generator) -> Ints:
        done = len(self.scores)
        wanted = self._later_batch(done) if done else self.first_batch
        return rng.choice(self.pool, min(wanted, (MOST_PAIRS if self.at_cap else self.cap) - done))

    def _later_batch(self, done: int) -> int:
        return 2 * done


class CaseTrial(Trial):
    def _later_batch(self, done: int) -> int:
        return max(CASE_SECOND_BATCH, 2 * done)

    def is_hopeless(self) -> bool:
        return self.at_cap or bool(self.harm.mean < CASE_GIVE_UP_SCORE)


class GroupTrial(Trial):
    def _later_batch(self, done: int) -> int:
        return max(GROUP_BATCH, done // 4) if self.rules.early_stop else 2 * done

    def state_short_of_conviction(self) -> State:
        harm = self.harm
        resolved = harm.bound < self.rules.resolution[self.group, self.measure]
        leaning = harm.z >= LEANING_Z
        if resolved and harm.z < (LEANING_Z if self.group == SUITE else 1):
            return State.PASS
        if not self.at_cap or (leaning and len(self.scores) < MOST_PAIRS):
            return State.ON_TRIAL
        if resolved:
            return State.PASS
        return State.INCONCLUSIVE if leaning or self.rules.strict or not harm.count else State.COARSE


def group_trial_size(group: int, cases: int, screened: int, rules: Rules) -> tuple[int, int]:
    """The pairs in a group trial's first batch, and its cap."""
    least_cap = MOST_PAIRS if rules.strict else SUITE_CAP if group == SUITE else STRATUM_CAP
    first_batch = min(GROUP_LARGEST_FIRST_BATCH, max(GROUP_BATCH, screened // 2))
    return first_batch, min(MOST_PAIRS, max(least_cap, CAP_A_CASE * cases))
