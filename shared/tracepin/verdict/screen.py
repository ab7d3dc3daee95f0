"""The first look at every case. It chooses what to follow up, and is never itself evidence of a regression.

A slot is one place in the screen: a case, or a repeat of it in a small suite. Here each replay is compared with the
recording, so that the baseline's side can be cached from run to run.
"""

from functools import partial

import numpy as np

from tracepin.model.metrics import Metric
from tracepin.verdict.coverage import Coverage
from tracepin.verdict.follow_up import claims_shown
from tracepin.verdict.gate import PAIR, Batch, Side
from tracepin.verdict.rechecks import Suspects
from tracepin.verdict.rows import COLUMNS, METRICS, Bools, Floats, Ints, Mark, is_marked, no_replays, was_replayed
from tracepin.verdict.rules import SUITE, Rules
from tracepin.verdict.sample import Sample
from tracepin.verdict.scores import (
    BY_CASE,
    LOG_RATIO_SCALE,
    MeanScores,
    beyond,
    estimate,
    estimate_cells,
    mean_score,
    nearest_rank,
    score,
)

FRESH_CASES, FRESH_SHARE = 30, 0.05  # The larger of these is replayed on the baseline even when it is cached.
DISCARD_Z, MIN_TIMED_PAIRS = 3, 5
FIRST_WAVE, FIRST_WAVE_OF_STRATUM, WAVE_GROWTH = 100, 10, 1.25
FLAG_SCORE = 0.5
STALL = 0.4  # A logarithm of a ratio of times that is this far from the median is clipped, to steady the mean.
IMPROVED_RATIO, MAX_FLAKY_SHARE = 2, 0.3
SLOTS_SCORED_AT_ONCE = 4096  # Scoring copies its rows several times, so a large screen is scored in parts.
# These change from one minute to the next, so cached figures are moved to agree with the fresh pairs.
TIMES = [Metric.LATENCY_P95, Metric.LATENCY_P50]
MOMENTARY = [*TIMES, Metric.FAILED_ATTEMPTS]
RANKS_AND_CHANGES = ([Metric.ANSWER, Metric.ANSWER_CHANGED], [Metric.TOOLS, Metric.TOOLS_CHANGED])


class Screen:
    def __init__(self, members: list[Ints], cached: Floats, rules: Rules, rng: np.random.Generator) -> None:
        """Lay out the slots. `cached` holds each case's earlier baseline replays, the newest first."""
        self._rules = rules
        repeats = max(1, -(-rules.min_pairs // sum(map(len, members))))
        shuffled = [np.tile(rng.permutation(cases), repeats) for cases in members]
        self.sizes = np.array([len(cases) for cases in shuffled])
        self.screened = np.zeros_like(self.sizes)
        self.slow = np.zeros(len(members), np.float32)  # Each stratum's baseline p95.

        self.case = np.concatenate(shuffled)
        self.stratum = np.repeat(np.arange(len(members)), self.sizes)
        self._place = np.concatenate([np.arange(size) for size in self.sizes])
        self._slots_of = np.argsort(self.case, kind="stable").reshape(-1, repeats)  # A row for each case.
        fresh = np.maximum(1, np.round(self.sizes * max(FRESH_CASES / self.sizes.sum(), FRESH_SHARE)))
        self._in_fresh_sample = (self._place < fresh[self.stratum]) | (repeats > 1)

        self.candidate = no_replays(len(self.case))
        self._controls = cached[self.case]  # The baseline replays that each slot is compared with.
        if repeats > 1:  # Each slot has its own pair, and a cached replay would count once for each.
            self._controls[:] = np.nan
        self._time_error = 0.0  # That of the move of cached times.
        self.paired = np.zeros(len(self.case), bool)
        self.scores = np.full((len(self.case), METRICS), np.nan, np.float32)
        self._wave: Ints = np.empty(0, int)
        self._refill: Ints | None = None
        self.has_discarded_cache = False

    @property
    def seen(self) -> Bools:
        return np.asarray(self._place < self.screened[self.stratum])

    @property
    def has_unscored_wave(self) -> bool:
        return len(self._wave) > 0

    def plan_wave(self, has_open_cell: Bools) -> list[Batch]:
        """Plan every slot at once or, with early stopping, more of each stratum that still has an open cell."""
        goal = self.sizes
        if self._rules.early_stop:
            growing = has_open_cell[:SUITE] | has_open_cell[SUITE]
            first = np.maximum(FIRST_WAVE_OF_STRATUM, np.ceil(FIRST_WAVE * self.sizes / self.sizes.sum()))
            grown = np.where(growing, np.ceil(WAVE_GROWTH * self.screened), self.screened)
            goal = np.maximum(grown, first).clip(max=self.sizes).astype(int)
        wave = self._wave = np.flatnonzero(~self.seen & (self._place < goal[self.stratum]))
        self.screened, self._refill = goal, None
        self.paired[wave] = self._in_fresh_sample[wave] | ~was_replayed(self._controls[wave, 0])
        pairs, singles = wave[self.paired[wave]], wave[~self.paired[wave]]
        return [
            Batch("screen", self.case[singles], (Side.CANDIDATE,), partial(self.candidate.__setitem__, singles)),
            Batch("screen", self.case[pairs], PAIR, partial(self._read_pairs, pairs)),
        ]

    def plan_refill(self) -> Batch:
        """Plan baseline replays for the slots whose cache proved stale, or lacks something that this run checks."""
        assert self._refill is not None
        return Batch("refill", self.case[self._refill], (Side.BASELINE,), partial(self._read_refill, self._refill))

    def forgo_refill(self) -> None:
        self._refill = np.empty(0, int)

    def finish_wave(self, coverage: Coverage) -> Ints:
        """Score the wave and give its slots, or none if it needs a refill first."""
        wave = self._wave
        if self._refill is None:
            self._refill = self._lacking_controls(wave[~self.paired[wave]])
        if len(self._refill) or not len(wave):
            return np.empty(0, int)
        self._wave = np.empty(0, int)
        self._move_momentary_figures(wave[~self.paired[wave]])
        by_stratum = np.split(self._controls[:, 0, Metric.LATENCY_P95], self.sizes.cumsum()[:-1])
        self.slow = np.array([nearest_rank(part, 0.95) for part in by_stratum], np.float32)
        seen = np.flatnonzero(self.seen)
        self.scores[seen] = self._scores(seen)
        uncached = ~self.paired[wave, None] & np.isin(np.arange(METRICS), MOMENTARY)
        coverage.read(self.case[wave], self.candidate[wave], self.scores[wave], uncached)
        return wave

    def suspects(self, slots: Ints) -> Suspects:
        """Gather the cases that look worse or better than their baseline replays, in ways that the policy heeds."""
        shown = claims_shown(self.candidate[slots], self._controls[slots, 0], self.scores[slots], FLAG_SCORE)
        found = {(self.case[slots[at]], claim): slots[at] for at, claim in shown if claim.matters(self._rules)}
        flagged, claims = np.fromiter(found.values(), int), [claim for _, claim in found]
        controls = self._controls[flagged]
        scores = score(np.broadcast_to(self.candidate[flagged, None], controls.shape), controls)
        usual = [
            0 if claim.rule else np.argmax(against[:, claim.metric] * claim.direction > 0)
            for claim, against in zip(claims, scores, strict=True)
        ]
        of_case = self._slots_of[self.case[flagged]]
        baseline = self._controls[of_case].reshape(len(flagged), of_case.shape[1] * controls.shape[1], COLUMNS)
        usual_rows = controls[np.arange(len(flagged)), np.array(usual, int)]
        # If the two lie on either side of the recording, both are compared with it.
        for rank, _ in RANKS_AND_CHANGES:
            usual_rows[usual_rows[:, rank] * self.candidate[flagged, rank] < 0, rank] = 0
        return Suspects(self.case[flagged], claims, self.candidate[of_case], baseline, usual_rows)

    def unclear(self, slots: Ints) -> list[int]:
        """List the cases in which the recording cannot say how the arms compare, as when both are unlike it."""
        unclear = is_marked(self.candidate[slots], Mark.NEEDS_PAIR) & self._rules.checked[Metric.TOOLS]
        for columns in RANKS_AND_CHANGES:
            candidate, controls = self.candidate[slots][:, columns], self._controls[slots][..., columns]
            has_like_control = (abs(controls) < 1).all(axis=2).any(axis=1)
            is_off = (candidate >= 1).any(axis=1) | ((candidate[:, 0] < 0) & self._may_hide_harm(slots, columns[0]))
            unclear |= is_off & ~has_like_control & self._rules.checked[columns[0]]
        return [int(case) for case in self.case[slots[unclear]]]

    def _may_hide_harm(self, slots: Ints, metric: Metric) -> Bools:
        """Mark the slots in which it is worth comparing the arms, should the candidate beat the recording.

        Where both arms do, production most likely slipped that time. That is not so in a stratum whose baseline has
        improved on the recordings, or is very often ruled unlike them.
        """
        ranks = self._controls[:, 0, metric]
        better, worse, ruled = (np.bincount(self.stratum, each) for each in (ranks < 0, ranks > 0, ~np.isnan(ranks)))
        is_unusual = (better > IMPROVED_RATIO * worse) | (better + worse > MAX_FLAKY_SHARE * ruled)
        return np.asarray(is_unusual[self.stratum[slots]] | (ranks[slots] > 0))

    def sample(self) -> Sample:
        slots = np.flatnonzero(self.seen & was_replayed(self.candidate))
        baseline, scores = self._controls[slots, 0], self.scores[slots]
        for metric in MOMENTARY:  # Figures that were moved are no measurements, so no report shows them.
            baseline[~self.paired[slots], metric] = scores[~self.paired[slots], metric] = np.nan
        return Sample(self.case[slots], self.stratum[slots], self.candidate[slots], baseline, scores)

    def estimates(self) -> MeanScores:
        """Estimate how much worse the candidate is in each cell, beyond its tolerance or its limit."""
        slots, rules = np.flatnonzero(self.seen), self._rules
        stratum = self.stratum[slots]

        def by_rules_of(group: Ints | int) -> Floats:
            return beyond(self._scores(slots, rules.log_limit[group]), rules.tolerance[group])

        for_suite = by_rules_of(SUITE)
        alike = all((table == table[SUITE]).all() for table in (rules.tolerance, rules.log_limit))
        harm = estimate_cells(for_suite if alike else by_rules_of(stratum), for_suite, stratum, self.sizes)
        # The error of the move is common to all cached times, so more cases do not lessen it. A clipped score has none.
        moved = (~self.paired[slots] & (abs(for_suite[:, Metric.LATENCY_P50]) < 1)).mean()
        errors = harm.error[:, Metric.LATENCY_P50]
        errors[:] = np.hypot(errors, moved * self._time_error / LOG_RATIO_SCALE)
        return harm

    def unsteady(self, metric: Metric) -> Ints:
        """List the cases in which the baseline has ever fallen short on a metric."""
        return np.asarray(self.case[(self._controls[..., metric] > 0).any(axis=1)])

    def excess(self, group: int, metric: Metric) -> Floats:
        """Give each case's mean score against a group's limit, or 0 if it has none."""
        slots = np.flatnonzero(self.seen)
        scores = np.nan_to_num(self._scores(slots, self._rules.log_limit[group])[:, metric])
        size = int(self.case.max()) + 1
        return np.asarray(np.bincount(self.case[slots], scores, size) / np.bincount(self.case, minlength=size))

    def spent(self) -> Bools:
        """Mark the cells that have run out of cases. Those of time and retries run out when the fresh sample does."""
        spent = np.ones(self._rules.resolution.shape, bool)
        spent[self.stratum[~self.seen]] = False
        has_fresh_left = np.isin(np.arange(len(spent)), self.stratum[~self.seen & self._in_fresh_sample])
        spent[:, MOMENTARY] = ~has_fresh_left[:, None]
        spent[SUITE] = spent[:SUITE].all(axis=0)
        return spent

    def _scores(self, slots: Ints, log_limit: Floats | float = 0.0) -> Floats:
        scores = np.empty((len(slots), METRICS), np.float32)
        limits = np.broadcast_to(np.asarray(log_limit, np.float32), scores.shape)
        for start in range(0, len(slots), SLOTS_SCORED_AT_ONCE):
            part = slice(start, start + SLOTS_SCORED_AT_ONCE)
            some = slots[part]
            slow = self.slow[self.stratum[some]]
            scores[part] = mean_score(self.candidate[some], self._controls[some], slow, limits[part])
        return scores

    def _lacking_controls(self, slots: Ints) -> Ints:
        unscored = np.isnan(self._scores(slots)[:, BY_CASE]) & ~np.isnan(self.candidate[slots][:, BY_CASE])
        return np.asarray(slots[(unscored & self._rules.checked[BY_CASE]).any(axis=1)])

    def _read_pairs(self, slots: Ints, candidate: Floats, baseline: Floats) -> None:
        self.candidate[slots] = candidate
        for metric in MOMENTARY:
            self._controls[slots, :, metric] = np.nan
        if (abs(estimate(mean_score(baseline, self._controls[slots])).z) >= DISCARD_Z).any():
            self.has_discarded_cache = True
            self._controls[~self.seen] = self._controls[self._wave] = np.nan
        self._controls[slots] = np.concatenate([baseline[:, None], self._controls[slots, :-1]], axis=1)

    def _move_momentary_figures(self, slots: Ints) -> None:
        """Move the cached times of some unpaired slots, until on average they differ as the fresh pairs do.

        So only pairs say whether the suite is slower, and the cache only says in which cases.
        """
        candidate, controls, times = self.candidate, self._controls, Metric.LATENCY_P50
        pairs = np.flatnonzero(self.paired & was_replayed(controls[:, 0]))
        in_pairs, in_cache = (candidate[each, times] - controls[each, 0, times] for each in (pairs, slots))
        in_pairs, in_cache = in_pairs[~np.isnan(in_pairs)], in_cache[~np.isnan(in_cache)]
        moved = controls[slots]
        if len(in_pairs) < MIN_TIMED_PAIRS or not len(in_cache):
            moved[..., MOMENTARY] = np.nan
        else:
            in_pairs, in_cache = _without_stalls(in_pairs), _without_stalls(in_cache)
            moved[..., TIMES] += in_cache.mean() - in_pairs.mean()
            moved[was_replayed(moved), Metric.FAILED_ATTEMPTS] = controls[pairs, 0, Metric.FAILED_ATTEMPTS].mean()
            self._time_error = float(in_pairs.std() / np.sqrt(len(in_pairs)))
        controls[slots] = moved

    def _read_refill(self, slots: Ints, baseline: Floats) -> None:
        self._controls[slots] = np.nan
        self._controls[slots, 0] = baseline
        self._refill = np.empty(0, int)


def _without_stalls(log_ratios: Floats) -> Floats:
    middle = np.median(log_ratios)
    return np.asarray(log_ratios.clip(middle - STALL, middle + STALL))
