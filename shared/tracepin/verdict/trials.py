"""Trials, which rule out the model's own randomness. No regression is declared without one.

A trial bets on fresh pairs that the candidate is worse. If the candidate is unchanged, the bettor's wealth is a
supermartingale, so by Ville's inequality it reaches a threshold T with a chance of at most 1/T, however the trial was
chosen and whenever it stops (Waudby-Smith and Ramdas, arXiv:2010.09686).
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from tracepin.model.metrics import Kind, Metric
from tracepin.verdict.balance import Flip
from tracepin.verdict.gate import PAIR, Batch, State
from tracepin.verdict.rows import Floats, Ints, only_rules
from tracepin.verdict.rules import SUITE, Rules
from tracepin.verdict.scores import MeanScores, beyond, estimate, score

BETS = np.array([[0.2], [0.4], [0.8]])  # The shares of their wealth that three bettors stake. They are averaged.
MAX_LOG_WEALTH = 50

FLIP_BATCH, FLIP_CAP, FLIP_GIVE_UP_SCORE = 16, 128, 0.15
GROUP_BATCH, MAX_FIRST_BATCH, SCREENED_A_FIRST_PAIR = 20, 250, 3
STRATUM_CAP, SUITE_CAP, CAP_A_CASE, MAX_PAIRS = 200, 1000, 4, 4000
LEANING_Z = 2  # Harm this clear keeps a trial going past its cap.
# A trial goes on only if it leans so far after its first batch, after its second, and after later ones.
GOING_ON_Z = (0.5, 1.25, LEANING_Z)
POOLED_Z, LEANING_Z_OF_SAMPLE = 3, 2.25
SPREAD_Z = 2.5  # With cases as the unit, harm this clear is more than a few cases could carry.
CONCENTRATED_PAIRS_A_CASE = 8
INTERMITTENT_Z, INTERMITTENT_SCORE = 2, 0.25


Cell = tuple[int, Metric]  # A group and a metric.


def threshold(number: int, alpha: float) -> float:
    """Give the wealth that the nth trial of a kind must reach. Over both kinds, the chances 1/T sum to alpha."""
    return 2 * number * (number + 1) / alpha


class Thresholds:
    """Numbers the trials of one kind. Those that only warn are counted apart, so that blocking ones lose no power."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._started: Counter[bool] = Counter()

    def next(self, metric: Metric) -> float:
        """Give the wealth that a new trial on a metric must reach."""
        blocks = bool(self._rules.blocks[metric])
        self._started[blocks] += 1
        return threshold(self._started[blocks], self._rules.alpha)


class Trial:
    def __init__(self, wealth_needed: float) -> None:
        self._wealth_needed = wealth_needed
        self.cases: Ints = np.empty(0, int)
        self.scores: Floats = np.empty(0)

    @property
    def net_scores(self) -> Floats:
        """The scores that are bet on."""
        return self.scores

    @property
    def mean_harm(self) -> MeanScores:
        return estimate(self.net_scores)

    def is_real(self) -> bool:
        """Whether the harm is more than the model's randomness."""
        log_wealth = np.log1p(BETS * np.nan_to_num(self.net_scores)).cumsum(axis=1)
        return bool((np.exp(log_wealth.clip(max=MAX_LOG_WEALTH)).mean(axis=0) >= self._wealth_needed).any())

    def _add(self, cases: Ints, scores: Floats) -> None:
        self.cases, self.scores = np.append(self.cases, cases), np.append(self.scores, scores)


class FlipTrial(Trial):
    """A joint trial of the cases that would make a regression, each scored on the metric that it broke on."""

    def __init__(self, flips: Sequence[Flip], wealth_needed: float) -> None:
        super().__init__(wealth_needed)
        self.flips = flips

    def plan(self, rng: np.random.Generator) -> Batch:
        count = max(FLIP_BATCH, len(self.scores))
        flips = [self.flips[place] for place in _in_turn(np.arange(len(self.flips)), count, rng)]
        cases = np.array([flip.case for flip in flips])
        return Batch("trial", cases, PAIR, partial(self._read, cases, flips), {flip.metric.signal for flip in flips})

    def is_over(self) -> bool:
        return len(self.scores) >= FLIP_CAP or self.is_refuted()

    def is_refuted(self) -> bool:
        return bool(self.mean_harm.count >= FLIP_BATCH / 2 and self.mean_harm.mean < FLIP_GIVE_UP_SCORE)

    def _read(self, cases: Ints, flips: list[Flip], candidate: Floats, baseline: Floats) -> None:
        rules = np.array([flip.rule for flip in flips])
        scores = score(only_rules(candidate, rules), only_rules(baseline, rules))
        self._add(cases, scores[np.arange(len(flips)), [flip.metric for flip in flips]])


class GroupTrial(Trial):
    """A trial of one metric over a stratum or the suite. How it scores a pair is fixed when it starts."""

    def __init__(self, cell: Cell, pool: Ints, screen: MeanScores, rules: Rules, wealth_needed: float) -> None:
        """Set up a trial of the cases in `pool`. `screen` is the screen's estimate of the cell's harm."""
        super().__init__(wealth_needed)
        (group, self.metric), self._pool, self._screen, self._rules = cell, pool, screen, rules
        self.group = group
        enough = GROUP_BATCH / screen.mean if screen.mean > 0 else np.inf  # to convict, if the screen is right
        self._first_batch = int(
            np.clip(min(enough, screen.count / SCREENED_A_FIRST_PAIR), GROUP_BATCH, MAX_FIRST_BATCH)
        )
        usual_cap = max(SUITE_CAP if group == SUITE else STRATUM_CAP, CAP_A_CASE * len(pool))
        self._cap = MAX_PAIRS if rules.strict else min(MAX_PAIRS, usual_cap)
        self._batches = 0

    @property
    def net_scores(self) -> Floats:
        return beyond(self.scores, self._rules.tolerance[self.group, self.metric])

    @property
    def harm_to_group(self) -> MeanScores:
        return self.mean_harm

    @property
    def at_cap(self) -> bool:
        return len(self.scores) >= self._cap

    @property
    def is_promising(self) -> bool:
        """Whether it may well convict before its cap."""
        return not self.at_cap and self._leans_enough()

    def plan(self, most: int, rng: np.random.Generator) -> Batch:
        """Plan the next batch, of at most so many pairs."""
        done, self._batches = len(self.scores), self._batches + 1
        later = max(2 * GROUP_BATCH, done // 4) if self._rules.early_stop else done
        count = min(later if done else self._first_batch, (MAX_PAIRS if self.at_cap else self._cap) - done, most)
        cases = self._draw(count, rng)
        return Batch("trial", cases, PAIR, partial(self._read, cases), [self.metric.signal])

    def state(self, *, may_go_on: bool) -> State:
        harm, is_real, spread_z = self.mean_harm, self.is_real(), self._z_by_case()
        if is_real and (spread_z >= SPREAD_Z or not self.metric.is_by_case or self._rules.one_case_blocks):
            return State.REGRESSION
        resolution = self._rules.resolution[self.group, self.metric]
        resolved = harm.count > 0 and self.harm_to_group.bound < resolution
        quiet_z = LEANING_Z if self.group == SUITE else 1
        is_quiet = harm.z < quiet_z if np.isfinite(resolution) else harm.mean <= 0
        if resolved and is_quiet:
            return State.PASS
        # Real harm that a few cases carry is for the balance to weigh.
        is_concentrated = is_real and len(self.scores) >= CONCENTRATED_PAIRS_A_CASE * len(self._pool)
        leaning = not is_real and min(float(harm.z), spread_z) >= LEANING_Z
        if self._rules.is_sample and self.metric.is_by_case:  # It has too few cases and pairs to ask for more.
            leaning |= bool(harm.pooled(self._screen).z >= LEANING_Z_OF_SAMPLE)
        has_room = not self.at_cap or (leaning and len(self.scores) < MAX_PAIRS)
        if may_go_on and has_room and not is_concentrated and self._is_worth_going_on():
            return State.ON_TRIAL
        if leaning and not (resolved and np.isfinite(resolution)):
            return State.INCONCLUSIVE
        if resolved:
            return State.PASS
        return State.INCONCLUSIVE if self._rules.strict or not harm.count else State.COARSE

    def grounds(self) -> str:
        worse, better, pairs = (self.scores > 0).sum(), (self.scores < 0).sum(), (~np.isnan(self.scores)).sum()
        if self.metric.kind is Kind.CHANGE:
            return (
                f"the candidate was further from the recording in {worse} and the baseline in {better} of "
                f"{pairs} fresh pairs"
            )
        return f"worse in {worse} and better in {better} of {pairs} fresh pairs"

    def intermittent_flips(self) -> list[Flip]:
        """List the cases that this trial shows to be worse, or better, though not in every pair."""
        flips = []
        for case in np.unique(self.cases).tolist():
            scores = self.scores[(self.cases == case) & ~np.isnan(self.scores)]
            direction, net = int(np.sign(scores.sum())), abs(scores.sum())
            is_clear = net >= max(1, INTERMITTENT_Z * np.sqrt(abs(scores).sum()), INTERMITTENT_SCORE * len(scores))
            if is_clear and (direction > 0 or self.metric.kind is Kind.QUALITY):
                flips.append(Flip(case, self.metric, direction, int((scores * direction > 0).sum()), len(scores)))
        return flips

    def _is_worth_going_on(self) -> bool:
        """A strict run wants its bound, and one that stops early has seen too few cases to give up."""
        return self._rules.strict or self._rules.early_stop or self._leans_enough()

    def _leans_enough(self) -> bool:
        """Say whether it leans enough by itself, or very far together with the screen, as after an unlucky batch."""
        harm = self.mean_harm
        return bool(harm.z >= self._z_to_go_on or (harm.mean > 0 and harm.pooled(self._screen).z >= POOLED_Z))

    @property
    def _z_to_go_on(self) -> float:
        if self._rules.is_sample and self.metric.is_by_case:
            return GOING_ON_Z[0] if self._batches > 1 else 0
        return GOING_ON_Z[min(self._batches, len(GOING_ON_Z)) - 1]

    def _z_by_case(self) -> float:
        if not self.metric.is_by_case or self._rules.one_case_blocks:
            return float(self.mean_harm.z)
        scored = ~np.isnan(self.scores)
        _, case = np.unique(self.cases[scored], return_inverse=True)
        means = np.bincount(case, self.net_scores[scored]) / np.bincount(case)
        return float(means.sum() / np.sqrt((means**2).sum())) if means.any() else 0

    def _draw(self, count: int, rng: np.random.Generator) -> Ints:
        return _in_turn(self._pool, count, rng)

    def _read(self, cases: Ints, candidate: Floats, baseline: Floats) -> None:
        self._add(cases, score(candidate, baseline)[:, self.metric])


class SteadyTrial(GroupTrial):
    """A trial of only those cases of a group that the baseline has always got right, where one pair says the most.

    It can show harm to the group, and cannot rule it out, so the screen's estimate stands.
    """

    @property
    def harm_to_group(self) -> MeanScores:
        return self._screen


def _in_turn(pool: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Draw at random, and repeat a case only when every other has had its turn."""
    return np.concatenate([rng.permutation(pool) for _ in range(-(-count // len(pool)))])[:count]
