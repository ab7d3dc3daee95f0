"""The first look at every case. It chooses what to investigate, and convicts nothing.

A draw is one place in the screen: a case, or a repeat of it in a small suite.
"""

from functools import partial

import numpy as np

from tracepin.verdict.batch import PAIR, Batch, Side
from tracepin.verdict.cache import BaselineCache
from tracepin.verdict.measures import (
    LATENCY,
    RECORDED,
    SUITE,
    Bools,
    Floats,
    Ints,
    Measure,
    no_replays,
    took_place,
)
from tracepin.verdict.rules import Rules
from tracepin.verdict.sample import Sample
from tracepin.verdict.scores import Estimate, beyond, estimate, estimate_cells, mean_score, nearest_rank

FRESH_SHARE, FEWEST_FRESH = 0.1, 20  # of each stratum, replayed on the baseline even when cached
DISCARD_Z = 3
FIRST_WAVE, FIRST_WAVE_OF_STRATUM, WAVE_GROWTH = 100, 10, 1.25


class Screen:
    def __init__(self, members: list[Ints], cache: BaselineCache, rules: Rules, rng: np.random.Generator) -> None:
        self._cache, self._rules = cache, rules
        repeats = max(1, -(-rules.fewest_pairs // sum(map(len, members))))
        shuffled = [np.tile(rng.permutation(cases), repeats) for cases in members]
        self.sizes = np.array([len(cases) for cases in shuffled])
        self.screened = np.zeros_like(self.sizes)
        self.slow = np.zeros(len(members), np.float32)  # each stratum's baseline p95

        self.case = np.concatenate(shuffled)
        self.stratum = np.repeat(np.arange(len(members)), self.sizes)
        self._place = np.concatenate([np.arange(size) for size in self.sizes])
        fresh = np.maximum(FEWEST_FRESH, FRESH_SHARE * self.sizes)
        self._in_fresh_sample = (self._place < fresh[self.stratum]) | (repeats > 1)

        self.candidate = no_replays(len(self.case))
        self.controls = cache.replays[self.case]  # the baseline replays that each draw is compared with
        self.controls[..., LATENCY] = np.nan  # only a pair says anything about time
        self.paired = np.zeros(len(self.case), bool)
        self._anchors = cache.anchors[self.case]  # from before the run, so that they favour neither arm
        self._wave: Ints = np.empty(0, int)
        self.needs_refill = False

    @property
    def seen(self) -> Bools:
        return np.asarray(self._place < self.screened[self.stratum])

    def plan_wave(self, has_open_cell: Bools) -> list[Batch]:
        """Every draw at once; or to stop early, more of each stratum that still has an open cell."""
        goal = self.sizes
        if self._rules.early_stop:
            growing = has_open_cell[:SUITE] | has_open_cell[SUITE]
            first = np.maximum(FIRST_WAVE_OF_STRATUM, np.ceil(FIRST_WAVE * self.sizes / self.sizes.sum()))
            grown = np.where(growing, np.ceil(WAVE_GROWTH * self.screened), self.screened)
            goal = np.maximum(grown, first).clip(max=self.sizes).astype(int)
        wave = self._wave = np.flatnonzero(~self.seen & (self._place < goal[self.stratum]))
        self.screened = goal
        self.paired[wave] = self._in_fresh_sample[wave] | ~took_place(self.controls[wave, 0])
        pairs, singles = wave[self.paired[wave]], wave[~self.paired[wave]]
        return [
            Batch("screen", self.case[singles], (Side.CANDIDATE,), partial(self.candidate.__setitem__, singles)),
            Batch("screen", self.case[pairs], PAIR, partial(self._read_pairs, pairs)),
        ]

    def plan_refill(self) -> list[Batch]:
        """Baseline replays for the draws that leant on a cache which proved stale."""
        draws = self._wave[~self.paired[self._wave]]
        return [Batch("refill", self.case[draws], (Side.BASELINE,), partial(self._read_refill, draws))]

    def finish_wave(self) -> Ints:
        """The draws that have just been completed, if any."""
        if self.needs_refill or not len(self._wave):
            return np.empty(0, int)
        wave, self._wave = self._wave, np.empty(0, int)
        times = self.controls[:, 0, Measure.LATENCY_P95]
        by_stratum = np.split(times, self.sizes.cumsum()[:-1])
        self.slow = np.array([nearest_rank(part, 0.95) for part in by_stratum], np.float32)
        return wave

    def _read_pairs(self, draws: Ints, candidate: Floats, baseline: Floats) -> None:
        self.candidate[draws] = candidate
        if (abs(estimate(mean_score(baseline, self.controls[draws])).z) >= DISCARD_Z).any():
            self._cache.discard()
            self.controls[~self.seen] = np.nan
            self._anchors[:] = RECORDED
            self.needs_refill = not self.paired[self._wave].all()
        self._set_controls(draws, baseline)

    def _read_refill(self, draws: Ints, baseline: Floats) -> None:
        self._set_controls(draws, baseline)
        self.controls[draws, :, LATENCY] = np.nan
        self.needs_refill = False

    def _set_controls(self, draws: Ints, baseline: Floats) -> None:
        self.controls[draws] = np.nan
        self.controls[draws, 0] = baseline
        self._cache.remember(self.case[draws], baseline)

    def scores(self, draws: Ints, log_limit: Floats | float = 0.0) -> Floats:
        anchors = np.where(self.paired[draws, None], self._anchors[draws], RECORDED)
        slow = self.slow[self.stratum[draws]]
        return mean_score(self.candidate[draws], self.controls[draws], anchors, slow, log_limit)

    def sample(self) -> Sample:
        draws = np.flatnonzero(self.seen & took_place(self.candidate))
        candidate, baseline = self.candidate[draws], self.controls[draws, 0]
        return Sample(self.case[draws], self.stratum[draws], candidate, baseline, self.scores(draws))

    def harm(self, *, within_limits: bool) -> Estimate:
        """How much worse the candidate is in each cell: beyond the tolerance, and if asked beyond the limits."""
        draws, rules = np.flatnonzero(self.seen), self._rules
        stratum = self.stratum[draws]

        def by_rules_of(group: Ints | int) -> Floats:
            return beyond(self.scores(draws, rules.log_limit[group] if within_limits else 0.0), rules.tolerance[group])

        for_suite = by_rules_of(SUITE)
        alike = all((table == table[SUITE]).all() for table in (rules.tolerance, rules.log_limit))
        return estimate_cells(for_suite if alike else by_rules_of(stratum), for_suite, stratum, self.sizes)

    def spent(self) -> Bools:
        """The cells that have run out of cases. Latency runs out with the fresh sample."""
        spent = np.ones(self._rules.resolution.shape, bool)
        spent[self.stratum[~self.seen]] = False
        spent[:, LATENCY] = True
        spent[self.stratum[~self.seen & self._in_fresh_sample], LATENCY] = False
        spent[SUITE] = spent[:SUITE].all(axis=0)
        return spent
