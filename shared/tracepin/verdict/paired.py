"""The gate of a run that has a baseline.

1. The screen replays every case once, and flags those that look worse or better.
2. Follow-ups sort the flagged cases into broken, fixed, changed and merely flaky.
3. The balance says whether the broken cases are more than churn. If they are few, similar traffic is replayed too.
4. A trial on fresh pairs then rules out the model's randomness, and only that declares a regression.

Harm that is thin, and harm to time or tokens, shows in no single case. A cell that leans that way gets its own trial.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tracepin.model.metrics import Kind, Metric
from tracepin.verdict.balance import Balance, Flip, Harm
from tracepin.verdict.follow_up import FollowUps
from tracepin.verdict.gate import Batch, Cases, Gate, State
from tracepin.verdict.rows import Floats, Ints
from tracepin.verdict.rules import SUITE, Rules
from tracepin.verdict.sample import Sample
from tracepin.verdict.scores import BY_CASE, PRIOR_SQUARES, TOTALS, MeanScores, sums_by
from tracepin.verdict.screen import UNCACHED, Screen
from tracepin.verdict.trials import STRATUM_CAP, FlipTrial, GroupTrial, TotalTrial, threshold

# A cell must stand out this far to be tried. A trial costs calls, but adds no false alarms.
TRIAL_Z, TRIAL_Z_OF_QUALITY, TRIAL_Z_OF_SUITE, TRIAL_Z_OF_SUITE_IN_WAVES = 2.5, 1.5, 2.0, 1.5
MAX_SECOND_LOOK = 40  # A larger stratum is not screened twice for the sake of one missed case.
MAX_SEARCHES = 10  # Similar traffic is replayed for so many cases at most.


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
        self._follow_ups = FollowUps(rules, self.coverage)
        self._trials: list[FlipTrial | GroupTrial] = []
        self._trial_counts: Counter[tuple[bool, bool]] = Counter()
        self._are_group_trials_due = self._has_repeated = False
        self._is_tried = np.zeros(self.state.shape, bool)
        self._looked_twice: set[int] = set()  # These are strata.
        self._searched_twice: set[int] = set()  # These are cases.
        self._intermittent: list[Flip] = []
        self._proven: set[tuple[int, Metric]] = set()
        self._refuted: set[int] = set()
        self._unproven: list[Flip] = []  # Their trial ended with no answer.

    def next_round(self) -> list[Batch]:
        if self.rules.early_stop and self._has_regressed():
            return []
        follow_ups = self._follow_ups.plan()
        if self._are_group_trials_due and not follow_ups:
            self._start_group_trials()
        screening = [batch for batch in self._plan_screen() if len(batch.cases)]
        is_waiting = self.rules.early_stop and any(isinstance(trial, GroupTrial) for trial in self._trials)
        if not (follow_ups or screening or is_waiting):
            self._weigh_balance()
            follow_ups = self._follow_ups.plan()
        return [*follow_ups, *(trial.plan(self._rng) for trial in self._trials), *screening]

    def read(self, batches: Sequence[Batch], results: Sequence[Sequence[Floats]]) -> None:
        super().read(batches, results)
        self._trials = [trial for trial in self._trials if self._apply_trial(trial)]
        if self._are_group_trials_due:  # By now, its flagged cases have had their first fresh pairs.
            self._start_group_trials()
        if self._screen.has_unscored_wave and len(wave := self._screen.finish_wave(self.coverage)):
            self._follow_ups.flag(self._screen.flags(wave))
            self._follow_ups.look_at(self._screen.unclear(wave))
            self._pass_settled_cells()
            self._are_group_trials_due = True

    @property
    def has_discarded_cache(self) -> bool:
        return self._screen.has_discarded_cache

    def sample(self) -> Sample:
        return self._screen.sample()

    def flips(self) -> list[Flip]:
        flips = self._follow_ups.flips()
        known = {flip[:2] for flip in flips}
        flips += (flip for flip in self._intermittent if flip[:2] not in known)
        return [flip for flip in flips if flip.case not in self._refuted]

    def final_states(self) -> Ints:
        """Give each cell's last state. In a run cut short, one with a case that still looks worse has not passed."""
        states = self.state.copy()
        if self._are_group_trials_due:
            states[(self.estimates.mean > 0) & np.isin(states, (State.PASS, State.COARSE))] = State.OPEN
        tried = (flip for trial in self._trials if isinstance(trial, FlipTrial) for flip in trial.flips)
        for case, metric in (*self._follow_ups.unsettled(), *(flip[:2] for flip in (*tried, *self._unproven))):
            group = self.cases.stratum[case] if case < len(self.cases.stratum) else SUITE
            states[group, metric] = max(states[group, metric], State.ON_TRIAL)
        return states

    def _plan_screen(self) -> list[Batch]:
        screen = self._screen
        if screen.has_unscored_wave:
            return [screen.plan_refill()]
        if self.cases.repeated and screen.seen.all() and not self._has_repeated:
            self._has_repeated = True
            broke_a_must = screen.case[screen.candidate[:, Metric.MUST] > 0]
            return [self._repeats(np.bincount(screen.case), broke_a_must, lambda *_: None)]
        if any(isinstance(trial, GroupTrial) for trial in self._trials):
            return []
        return screen.plan_wave(np.asarray((self.state == State.OPEN).any(axis=1)))

    def _pass_settled_cells(self) -> None:
        """Pass the cells in which the screen rules out harm or has run out of cases. A trial may yet reopen one."""
        harm, state = self._screen.estimates(), self.state
        untried = self.rules.checked & ~self._is_tried & (state != State.REGRESSION)
        self.estimates.store(untried, MeanScores(harm.mean[untried], harm.error[untried], harm.count[untried]))
        is_open = untried & (harm.count > 0) & (state != State.PASS)
        state[untried & (harm.count == 0)] = State.UNCHECKED
        state[is_open] = np.where(self._screen.spent(), State.COARSE, State.OPEN)[is_open]
        state[is_open & (harm.bound < self.rules.resolution)] = State.PASS

    def _start_group_trials(self) -> None:
        self._are_group_trials_due = False
        z = self._z_scores()
        stands_out = z >= self._trial_z()
        stands_out[:, TOTALS] = True  # A few cases can carry a total, so it need not stand out.
        to_try = ((self.estimates.mean > 0) & stands_out) | (self.rules.strict & (self.state == State.COARSE))
        to_try &= ~self._is_tried & np.isin(self.state, (State.PASS, State.COARSE, State.OPEN))
        self._is_tried |= to_try
        for group, metric in sorted(np.argwhere(to_try).tolist(), key=lambda cell: -z[tuple(cell)]):
            self._start_group_trial(SUITE if group == len(self._members) else group, list(Metric)[metric])

    def _z_scores(self) -> Floats:
        """Give each cell's z-score of harm, from the screen and the follow-ups of cases that did not plainly flip."""
        follow_ups = self._follow_ups
        is_thin = ~np.isin(follow_ups.cases, follow_ups.promising())
        followed = follow_ups.scores[is_thin] * [metric.is_by_case for metric in Metric]
        stratum = self.cases.stratum[np.concatenate([self._screen.case, follow_ups.cases[is_thin]])]
        scores = np.nan_to_num(np.vstack([self._screen.scores, followed]))
        total, squares = (sums_by(stratum, values, len(self._members)) for values in (scores, scores**2))
        total, squares = (np.vstack([by_stratum, by_stratum.sum(axis=0)]) for by_stratum in (total, squares))
        return np.asarray(total / np.sqrt(squares + PRIOR_SQUARES))

    def _trial_z(self) -> Floats:
        z = np.full(self.state.shape, TRIAL_Z)
        z[SUITE] = TRIAL_Z_OF_SUITE_IN_WAVES if self.rules.early_stop else TRIAL_Z_OF_SUITE
        if not self.rules.early_stop:
            z[:SUITE, BY_CASE] = TRIAL_Z_OF_QUALITY
            # A large cached stratum has few timed pairs, and a trial costs little beside its screen.
            unpaired = np.bincount(self._screen.stratum[~self._screen.paired])
            z[np.flatnonzero(unpaired >= STRATUM_CAP)[:, None], UNCACHED] = 0
        return z

    def _start_group_trial(self, group: int, metric: Metric) -> None:
        screen = self._screen
        pool = np.arange(len(self.cases.stratum)) if group == SUITE else self._members[group]
        screened = int(screen.screened.sum() if group == SUITE else screen.screened[group])
        kind = TotalTrial if metric.kind is Kind.TOTAL else GroupTrial
        wealth = self._wealth_needed(metric, is_group=True)
        trial = kind(group, metric, pool, screened, screen.slow[self.cases.stratum], self.rules, wealth)
        if isinstance(trial, TotalTrial):
            trial.weigh_by(screen.excess(group, metric))
        self.state[group, metric] = State.ON_TRIAL
        self._trials.append(trial)

    def _wealth_needed(self, metric: Metric, *, is_group: bool) -> float:
        """Give a new trial's threshold. Trials that only warn are counted apart, so blocking ones lose no power."""
        ledger = is_group, bool(self.rules.blocks[metric])
        self._trial_counts[ledger] += 1
        return threshold(self._trial_counts[ledger], self.rules.alpha)

    def _apply_trial(self, trial: FlipTrial | GroupTrial) -> bool:
        """Take in what a trial has shown so far, and say whether it goes on."""
        if isinstance(trial, GroupTrial):
            return self._apply_group_trial(trial)
        if trial.is_real():
            self._proven.update(flip[:2] for flip in trial.flips)
        elif trial.is_refuted():
            self._refuted.update(flip.case for flip in trial.flips)
        elif trial.is_over():
            self._unproven += trial.flips
        else:
            return True
        return False

    def _apply_group_trial(self, trial: GroupTrial) -> bool:
        cell, state = (trial.group, trial.metric), trial.state()
        self.estimates.store(cell, trial.mean_harm)
        if state is not State.ON_TRIAL and trial.metric.is_by_case and trial.is_real():
            flips = trial.intermittent_flips()
            self._intermittent += flips
            self._proven.update(flip[:2] for flip in flips)
        if state is State.REGRESSION:
            self._declare(harm := self._harm_of(trial))
            self._proven.update(flip[:2] for flip in harm.flips)
        elif self.state[cell] == State.REGRESSION:
            return False
        elif state is State.ON_TRIAL and trial.at_cap and self._has_regressed():
            self.state[cell] = State.INCONCLUSIVE  # The verdict stands, so this is not worth thousands of pairs more.
        else:
            self.state[cell] = state
        return bool(self.state[cell] == State.ON_TRIAL)

    def _harm_of(self, trial: GroupTrial) -> Harm:
        """Give a trial's finding, with the cases that were worse over all their pairs, the clearest first."""
        metric, size = trial.metric, len(self.cases.stratum)
        parts = [(trial.cases, trial.scores), (self._screen.case, self._screen.scores[:, metric])]
        if metric.is_by_case:
            parts.append((self._follow_ups.cases, self._follow_ups.scores[:, metric]))
        cases, scores = map(np.concatenate, zip(*parts, strict=True))
        in_group = ~np.isnan(scores) & (cases < size)
        in_group[in_group] = (trial.group == SUITE) | (self.cases.stratum[cases[in_group]] == trial.group)
        cases, scores = cases[in_group], scores[in_group]
        pairs, total, worse = (np.bincount(cases, weights, size) for weights in (None, scores, scores > 0))
        shown = np.flatnonzero(total > (0.5 * pairs if metric.is_amount else 0))
        shown = shown[np.argsort(-total[shown] / np.sqrt(pairs[shown] + 1), kind="stable")]
        flips = [Flip(case, metric, 1, int(worse[case]), int(pairs[case])) for case in shown.tolist()]
        return Harm("trial", trial.group, [metric], flips, grounds=trial.grounds())

    def _weigh_balance(self) -> None:
        """Declare the harms whose cases have been through a trial, and start a trial of the others."""
        if any(isinstance(trial, FlipTrial) for trial in self._trials):
            return
        self._declare_or_try(self._balance(blocks=False))
        blocking = self._balance(blocks=True)
        if not self._declare_or_try(blocking) and not self._has_regressed():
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
        for harm in harms:
            if not self._proven.isdisjoint(flip[:2] for flip in harm.flips):
                self._declare(harm)
            elif harm.cases.isdisjoint(flip.case for flip in self._unproven):
                untried += [*harm.flips, *harm.similar]
        if untried:
            wealth = self._wealth_needed(untried[0].metric, is_group=False)
            self._trials.append(FlipTrial(list(dict.fromkeys(untried)), wealth))
        return bool(harms)

    def _look_further(self, balance: Balance) -> None:
        """Seek more evidence when few cases broke: replay their strata again, and then traffic that is like them."""
        small = {number for number in balance.unsettled_strata() if len(self._members[number]) <= MAX_SECOND_LOOK}
        if again := sorted(small - self._looked_twice):
            self._looked_twice.update(again)
            self._follow_ups.look_at(case for number in again for case in self._members[number].tolist())
            if self._follow_ups.has_pending_first_pairs:
                return
        if not self.similar:
            searches: dict[int, list[int]] = {case: [] for case in balance.isolated()[:MAX_SEARCHES]}
        else:  # What the first similar cases that broke have in common is a better guide than the one case was.
            alike = ((case, balance.alike(case, others)) for case, others in self.similar.items())
            searches = {case: broken for case, broken in alike if broken and case not in self._searched_twice}
            self._searched_twice.update(searches)
        for case, broken in searches.items():
            self._follow_ups.look_at(found := self.cases.similar(case, broken))
            self.similar[case] = self.similar.get(case, []) + found
