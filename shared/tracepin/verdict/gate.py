"""One candidate's way to a verdict: screen to choose what to investigate, convict only on fresh pairs.

    while batches := gate.next_round():
        gate.read(batches, replay(batches))

The same seed and results always give the same rounds, so a gate is rebuilt from stored replays and never saved.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from tracepin.verdict import trials
from tracepin.verdict.batch import PAIR, Batch
from tracepin.verdict.cache import BaselineCache
from tracepin.verdict.cells import Cells, State
from tracepin.verdict.measures import LATENCY, QUALITY, SUITE, Floats, Ints, Measure
from tracepin.verdict.rules import Rules
from tracepin.verdict.sample import Sample
from tracepin.verdict.scores import Estimate
from tracepin.verdict.screen import Screen
from tracepin.verdict.suspects import Suspects
from tracepin.verdict.trials import CaseTrial, GroupTrial, Trial

# How far a cell must stand out in the screen to be tried. A trial costs calls, but never adds false alarms.
ACCUSING_Z, ACCUSING_Z_OF_QUALITY = 2.5, 1.25
ACCUSING_Z_OF_SUITE, ACCUSING_Z_OF_SUITE_IN_WAVES = 2.0, 1.5
FEWEST_CASE_TRIALS_AT_ONCE, CASES_FOR_EACH_MORE = 3, 20  # in one cell


class Gate:
    def __init__(self, stratum: Ints, cached: Floats, rules: Rules, rng: np.random.Generator) -> None:
        """`stratum` numbers each case's stratum from 0, and `cached` holds its earlier baseline replays."""
        self.stratum, self.rules, self._rng = stratum, rules, rng
        self._members: list[Ints] = [np.flatnonzero(stratum == number) for number in range(stratum.max() + 1)]
        self.cache, self.cells = BaselineCache(cached), Cells(rules)
        self.screen = Screen(self._members, self.cache, rules, rng)
        self.suspects = Suspects(self.screen, self.cache, self.cells, rules)
        self.convictions: list[Trial] = []
        self._trials: list[Trial] = []
        self._slow = self.screen.slow[stratum]  # by case; one array for all trials, of which there may be thousands
        self._started: Counter[tuple[type[Trial], bool]] = Counter()

    def next_round(self) -> list[Batch]:
        """What to replay next; nothing once the verdict stands."""
        if self.rules.early_stop and self.cells.worst_blocking() is State.REGRESSION:
            return []
        batches = self.suspects.plan()
        self._start_case_trials()
        for trial in self._trials:
            cases = trial.next_cases(self._rng)
            paid_checks = trial.measure == Measure.ANSWER, trial.measure == Measure.ASSERTIONS
            batches.append(Batch("trial", cases, PAIR, partial(trial.read, cases), *paid_checks))
        if self.screen.needs_refill:
            batches += self.screen.plan_refill()
        elif not any(isinstance(trial, GroupTrial) for trial in self._trials):
            batches += self.screen.plan_wave(np.asarray((self.cells.state == State.OPEN).any(axis=1)))
        return [batch for batch in batches if len(batch.cases)]

    def read(self, batches: Sequence[Batch], results: Sequence[Sequence[Floats]]) -> None:
        for batch, replays in zip(batches, results, strict=True):
            batch.read(*replays)
        self._weigh_trials()
        if len(wave := self.screen.finish_wave()):
            self._slow = self.screen.slow[self.stratum]
            self.suspects.name(wave)
            self._accuse_or_clear()

    def final_states(self) -> Ints:
        """Where a run is cut short, a cell with a case still under suspicion has not passed."""
        states = self.cells.state.copy()
        cells = [(self.stratum[case], measure) for case, measure in self.suspects.unsettled()]
        for cell in cells + [(trial.group, trial.measure) for trial in self._trials]:
            states[cell] = max(states[cell], State.ON_TRIAL)
        return states

    def sample(self) -> Sample:
        return self.screen.sample()

    def _accuse_or_clear(self) -> None:
        harm, z = self.screen.harm(within_limits=True), self.screen.harm(within_limits=False).z
        state, spent = self.cells.state, self.screen.spent()
        undecided = self.rules.checked & np.isin(state, (State.OPEN, State.UNCHECKED))
        state[undecided] = np.where(harm.count > 0, State.OPEN, State.UNCHECKED)[undecided]

        is_open = state == State.OPEN
        self.cells.record(is_open, Estimate(harm.mean[is_open], harm.error[is_open], harm.count[is_open]))
        resolved = harm.bound < self.rules.resolution
        accused = ((harm.mean > 0) & (z >= self._accusing_z())) | (self.rules.strict & spent & ~resolved)
        state[is_open & spent] = State.COARSE
        state[is_open & resolved] = State.PASS
        for group, measure in sorted(np.argwhere(is_open & accused), key=lambda cell: -z[tuple(cell)]):
            self._start_group_trial(SUITE if group == len(self._members) else int(group), Measure(measure))

    def _accusing_z(self) -> Floats:
        z = np.full(self.cells.state.shape, ACCUSING_Z)
        z[SUITE] = ACCUSING_Z_OF_SUITE_IN_WAVES if self.rules.early_stop else ACCUSING_Z_OF_SUITE
        if not self.rules.early_stop:
            z[:SUITE, QUALITY] = ACCUSING_Z_OF_QUALITY
            # A large cached stratum has few timed pairs, and a trial costs little beside its screen.
            unpaired = np.bincount(self.screen.stratum[~self.screen.paired])
            z[np.flatnonzero(unpaired >= trials.STRATUM_CAP), LATENCY] = 0
        return z

    def _start_group_trial(self, group: int, measure: Measure) -> None:
        pool = np.arange(len(self.stratum)) if group == SUITE else self._members[group]
        screened = self.screen.screened.sum() if group == SUITE else self.screen.screened[group]
        self.cells.state[group, measure] = State.ON_TRIAL
        self._start(GroupTrial, group, measure, pool, *trials.group_trial_size(group, len(pool), screened, self.rules))

    def _start_case_trials(self) -> None:
        running = Counter((trial.group, trial.measure) for trial in self._trials if isinstance(trial, CaseTrial))
        convicted = self.cells.convicted
        for case, measure in list(self.suspects.awaiting_trial):
            group = int(self.stratum[case])
            room = max(FEWEST_CASE_TRIALS_AT_ONCE, self.screen.sizes[group] // CASES_FOR_EACH_MORE)
            if not convicted[group, measure] and running[group, measure] < room:
                running[group, measure] += 1
                del self.suspects.awaiting_trial[case, measure]
                self._start(CaseTrial, group, measure, np.array([case]), trials.CASE_FIRST_BATCH, trials.CASE_CAP)

    def _start(self, kind: type[Trial], group: int, measure: Measure, pool: Ints, first_batch: int, cap: int) -> None:
        # Trials that can only warn are numbered apart, so that they take no power from those that block.
        ledger = kind, bool(self.rules.blocks[measure])
        self._started[ledger] += 1
        threshold = trials.threshold(self._started[ledger], self.rules.alpha)
        frame = self.cache.anchors, self._slow, self.rules
        self._trials.append(kind(group, measure, pool, threshold, first_batch, cap, *frame))

    def _weigh_trials(self) -> None:
        for trial in self._trials:
            if isinstance(trial, GroupTrial):
                self.cells.record((trial.group, trial.measure), trial.harm)
            if trial.convicts():
                self.convictions.append(trial)
                self.cells.convict(trial.group, trial.measure)
        self._trials = [trial for trial in self._trials if self._goes_on(trial)]

    def _goes_on(self, trial: Trial) -> bool:
        cell = trial.group, trial.measure
        if self.cells.state[cell] == State.REGRESSION:
            return False
        if isinstance(trial, CaseTrial):
            return not trial.is_hopeless()
        assert isinstance(trial, GroupTrial)
        state = trial.state_short_of_conviction()
        if state is State.ON_TRIAL and trial.at_cap and self.cells.state[SUITE, trial.measure] == State.REGRESSION:
            state = State.INCONCLUSIVE  # the signal has regressed anyway, so more pairs would only say where
        self.cells.state[cell] = state
        return state is State.ON_TRIAL
