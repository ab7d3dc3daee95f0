"""The gate of a run that has a baseline.

1. The screen replays every case once, and flags those that look worse or better.
2. Rechecks clear most flaky cases with single replays.
3. Follow-ups sort the other flagged cases into broken, fixed, changed and merely flaky.
4. The balance says whether the broken cases are more than churn. If they are few, similar traffic is replayed too.
5. A trial on fresh pairs then rules out the model's randomness, and only that declares a regression.

Harm that shows in no single case is left to the group trials.
"""

from collections.abc import Sequence

import numpy as np

from tracepin.model.metrics import Metric
from tracepin.verdict.balance import Balance, Flip
from tracepin.verdict.follow_up import Flag, FollowUps
from tracepin.verdict.gate import Batch, Cases, Gate, State
from tracepin.verdict.group_trials import GroupTrials
from tracepin.verdict.rechecks import Rechecks
from tracepin.verdict.rows import Floats, Ints
from tracepin.verdict.rules import SUITE, Rules
from tracepin.verdict.sample import Sample
from tracepin.verdict.screen import Screen
from tracepin.verdict.trials import GROUP_BATCH, FlipTrial, Thresholds

MAX_SECOND_LOOK = 40  # A larger stratum is not screened twice for the sake of one missed case.
MAX_SEARCHES = 10  # Similar traffic is replayed for so many cases at most.
REPLAYS_A_SEARCH = 120  # That is about what one takes with its follow-ups, on a flaky model.


class PairedGate(Gate):
    has_baseline = True

    def __init__(self, cases: Cases, cached: Floats, rules: Rules, rng: np.random.Generator) -> None:
        """Set up the gate. `cached` holds each case's earlier baseline replays."""
        super().__init__(cases, rules)
        self._rng = rng
        self._members: list[Ints] = [
            np.flatnonzero(cases.stratum == number) for number in range(cases.stratum.max() + 1)
        ]
        self._screen = Screen(self._members, cached, rules, rng)
        self._rechecks: list[Rechecks] = []
        self._slips: list[Flag] = []
        self._follow_ups = FollowUps(rules, self.coverage, rng)
        self._groups = GroupTrials(self._screen, self._follow_ups, Thresholds(rules))
        self._thresholds = Thresholds(rules)
        self._flip_trials: list[FlipTrial] = []
        self._spare_replays = rules.spare_replays
        self._has_repeated = self._has_weighed = False
        self._looked_twice: set[int] = set()  # These are strata.
        self._searched_twice: set[int] = set()  # These are cases.
        self._proven: set[tuple[int, Metric]] = set()
        self._refuted: set[int] = set()
        self._unproven: list[Flip] = []  # Their trial ended with no answer.

    def next_round(self) -> list[Batch]:
        rules, groups = self.rules, self._groups
        if rules.early_stop and self.has_regressed:
            self._start_group_trials()
            return []
        following = self._plan_follow_ups()
        if rules.early_stop:
            self._start_group_trials()
        screening = [batch for batch in self._plan_screen() if len(batch.cases)]
        if not (following or screening or (rules.early_stop and groups.running)):
            self._weigh_balance()
            following = self._plan_follow_ups()
            self._has_weighed = not self._flip_trials
        self._start_group_trials()
        following += (trial.plan(self._rng) for trial in self._flip_trials)
        self._spend(following)
        trials = groups.plan(self._spare_replays // 2, self._rng)
        self._spend(trials)
        return [*following, *trials, *screening]

    def read(self, batches: Sequence[Batch], results: Sequence[Sequence[Floats]]) -> None:
        super().read(batches, results)
        self._flip_trials = [trial for trial in self._flip_trials if self._apply_flip_trial(trial)]
        self._groups.apply(self)
        if self._screen.has_unscored_wave:
            self._take_in_wave()
        for rechecks in self._rechecks:
            rechecks.settle(self._follow_ups, self.state[SUITE] == State.REGRESSION)
        self._rechecks = [rechecks for rechecks in self._rechecks if rechecks.open_cases]

    @property
    def has_discarded_cache(self) -> bool:
        return self._screen.has_discarded_cache

    @property
    def has_run_out(self) -> bool:
        return self._spare_replays < 2 * GROUP_BATCH

    def sample(self) -> Sample:
        return self._screen.sample()

    def flips(self) -> list[Flip]:
        flips = self._follow_ups.flips()
        known = {flip[:2] for flip in flips}
        flips += (flip for flip in self._groups.intermittent if flip[:2] not in known)
        return [flip for flip in flips if flip.case not in self._refuted]

    def cut_short(self) -> None:
        super().cut_short()
        if self._screen.has_unscored_wave:
            self._screen.forgo_refill()
            self._take_in_wave()

    def suspects(self) -> list[Flip]:
        return [*self._follow_ups.unsettled(), *(flip for each in self._rechecks for flip in each.unsettled())]

    def final_states(self) -> Ints:
        """Give each cell's last state. In a run cut short, one with a case that still looks worse has not passed."""
        states = self.state.copy()
        if self.is_cut_short:
            is_passing = np.isin(states, (State.PASS, State.COARSE)) & ~self._groups.is_tried
            states[is_passing & (self.estimates.mean > 0)] = State.OPEN
        tried = [*(flip for trial in self._flip_trials for flip in trial.flips), *self._unproven]
        for case, metric, *_ in (*self.suspects(), *tried):
            group = self.cases.stratum[case] if case < len(self.cases.stratum) else SUITE
            states[group, metric] = max(states[group, metric], State.ON_TRIAL)
        return states

    def _take_in_wave(self) -> None:
        if len(wave := self._screen.finish_wave(self.coverage)):
            self._rechecks.append(Rechecks(self._screen.suspects(wave), self.coverage))
            self._slips += self._rechecks[-1].slips
            self._follow_ups.look_at(self._screen.unclear(wave))
            self._pass_settled_cells()

    def _spend(self, batches: Sequence[Batch]) -> None:
        self._spare_replays -= sum(len(batch.cases) * len(batch.sides) for batch in batches)

    def _plan_follow_ups(self) -> list[Batch]:
        # Once something has really changed, the slips may be fixes, which could make up for it.
        has_regressed = self.state[SUITE] == State.REGRESSION
        if self._slips and not all(has_regressed[flip.metric] for flip in self.flips()):
            self._follow_ups.flag(self._slips)
            self._slips = []
        rechecked = {case for rechecks in self._rechecks for case in rechecks.open_cases}
        pairs = self._follow_ups.plan(rechecked, has_regressed)
        return [*(batch for rechecks in self._rechecks for batch in rechecks.plan()), *pairs]

    def _start_group_trials(self) -> None:
        self._groups.start(self, waits_for_balance=not (self._has_weighed or self.rules.early_stop))

    def _plan_screen(self) -> list[Batch]:
        screen = self._screen
        if screen.has_unscored_wave:
            return [screen.plan_refill()]
        if self.cases.repeated and screen.seen.all() and not self._has_repeated:
            self._has_repeated = True
            broke_a_must = screen.case[screen.candidate[:, Metric.MUST] > 0]
            return [self._repeats(np.bincount(screen.case), broke_a_must, lambda *_: None)]
        if self._groups.running:
            return []
        return screen.plan_wave(np.asarray((self.state == State.OPEN).any(axis=1)))

    def _pass_settled_cells(self) -> None:
        """Pass the cells in which the screen rules out harm or has run out of cases. A trial may yet reopen one."""
        harm, state = self._screen.estimates(), self.state
        untried = self.rules.checked & ~self._groups.is_tried & (state != State.REGRESSION)
        self.estimates.store(untried, harm.at(untried))
        is_open = untried & (harm.count > 0) & (state != State.PASS)
        state[untried & (harm.count == 0)] = State.UNCHECKED
        state[is_open] = State.OPEN
        state[is_open & self._screen.spent()] = State.COARSE
        state[is_open & (harm.bound < self.rules.resolution)] = State.PASS

    def _apply_flip_trial(self, trial: FlipTrial) -> bool:
        """Take in what a trial has shown so far, and say whether it goes on."""
        if trial.is_real():
            self._proven.update(flip[:2] for flip in trial.flips)
        elif trial.is_refuted():
            self._refuted.update(flip.case for flip in trial.flips)
        elif trial.is_over():
            self._unproven += trial.flips
        else:
            return True
        return False

    def _weigh_balance(self) -> None:
        """Declare the harms whose cases have been through a trial, and start a trial of the others."""
        if self._flip_trials:
            return
        self._declare_or_try(self._balance(blocks=False))
        blocking = self._balance(blocks=True)
        if not self._declare_or_try(blocking) and not self.has_regressed:
            self._look_further(blocking)

    def _balance(self, *, blocks: bool) -> Balance:
        """Weigh blocking flips or warning ones alone, so that a fix on a warning signal offsets no blocking harm."""
        flips = [flip for flip in self.flips() if self.rules.blocks[flip.metric] == blocks]
        return Balance(flips, self.cases.stratum, self.rules)

    def _declare_or_try(self, balance: Balance) -> bool:
        """Declare the balance's proven harms, start a trial of the untried ones, and say whether it has any."""
        harms = balance.harms(self.cases.incidents, self.cases.cohorts)
        harms += balance.in_similar_traffic(self.similar)
        untried: list[Flip] = []
        proven = self._proven | self._groups.proven
        for harm in harms:
            if not proven.isdisjoint(flip[:2] for flip in harm.flips):
                self.declare(harm)
            elif harm.cases.isdisjoint(flip.case for flip in self._unproven):
                untried += [*harm.flips, *harm.similar]
        if untried:
            wealth = self._thresholds.next(untried[0].metric)
            self._flip_trials.append(FlipTrial(list(dict.fromkeys(untried)), wealth))
        return bool(harms)

    def _look_further(self, balance: Balance) -> None:
        """Seek more evidence when few cases broke: replay their strata again, and then traffic that is like them."""
        if self._follow_ups.stop_presuming_harm():
            return
        small = {number for number in balance.unsettled_strata() if len(self._members[number]) <= MAX_SECOND_LOOK}
        if again := sorted(small - self._looked_twice):
            self._looked_twice.update(again)
            self._follow_ups.look_at(case for number in again for case in self._members[number].tolist())
            if self._follow_ups.has_pending_first_pairs:
                return
        most = min(MAX_SEARCHES, max(0, self._spare_replays // REPLAYS_A_SEARCH))
        if not self.similar:
            searches: dict[int, list[int]] = {case: [] for case in balance.isolated()}
        else:  # What the first similar cases that broke have in common is a better guide than the one case was.
            alike = ((case, balance.alike(case, others)) for case, others in self.similar.items())
            searches = {case: broken for case, broken in alike if broken and case not in self._searched_twice}
            self._searched_twice.update(searches)
        for case, broken in list(searches.items())[:most]:
            self._follow_ups.look_at(found := self.cases.similar(case, broken))
            self.similar[case] = self.similar.get(case, []) + found
