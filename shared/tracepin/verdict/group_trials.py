"""Chooses the cells that get a trial of their own, and runs those trials.

Harm that is thin, and harm to time or tokens, shows in no single case, so a cell that leans that way is tried. Of each
metric's cells, the one that leans furthest goes first. If it is a regression, no further false alarm can be raised on
that signal, and its other cells are judged by the screen. If it is not, they are all tried.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tracepin.model.metrics import Kind, Metric
from tracepin.verdict.amount_trials import AmountTrial, TotalTrial
from tracepin.verdict.balance import Flip, Harm
from tracepin.verdict.follow_up import FollowUps
from tracepin.verdict.gate import Batch, Gate, State
from tracepin.verdict.rows import Bools, Floats, Ints
from tracepin.verdict.rules import IS_BY_CASE, SUITE
from tracepin.verdict.scores import BY_CASE, PRIOR_SQUARES, TOTALS, sums_by
from tracepin.verdict.screen import Screen
from tracepin.verdict.trials import GROUP_BATCH, Cell, GroupTrial, SteadyTrial, Thresholds

# A cell must stand out this far to be tried. A trial costs calls, but adds no false alarms.
TRIAL_Z, TRIAL_Z_OF_QUALITY, TRIAL_Z_OF_SUITE, TRIAL_Z_OF_LARGE_SUITE = 2.5, 1.5, 2.0, 1.5
TRIAL_Z_OF_CACHED_QUALITY = 1.1  # A screen that used the cache has saved the calls for a closer look.
LARGE_SUITE = 600  # Beside the screen of so many cases, a trial costs little.
PLAIN_Z, PLAIN_HARM = 3, 0.2
MIN_STEADY_CASES = 15  # Fewer could hardly show that harm is spread over many cases.
UNEXPLAINED_Z = 1  # It must stand out this far without the cases that flipped, which the balance has weighed.
SUITE_LEAD_Z = 0.5  # The suite goes first only with such a lead. Otherwise the harm is likely in one stratum.


class GroupTrials:
    """The group trials of one gate. They write its states, estimates and harms, and hold no reference to it."""

    def __init__(self, screen: Screen, follow_ups: FollowUps, thresholds: Thresholds) -> None:
        self._screen, self._follow_ups, self._thresholds = screen, follow_ups, thresholds
        self.running: list[GroupTrial] = []
        self.is_tried = np.zeros((len(screen.sizes) + 1, len(Metric)), bool)
        self.intermittent: list[Flip] = []  # These go wrong, or right, in some of their pairs.
        self.proven: set[tuple[int, Metric]] = set()

    def start(self, gate: Gate, *, waits_for_balance: bool) -> None:
        """Start the trials that are due. Of quality, only plain harm is tried before the balance is weighed."""
        screened = self._sums(gate, self._screen.case, self._screen.scores)
        z = _z_scores(screened)
        is_due = ~(IS_BY_CASE & waits_for_balance) | ((z >= PLAIN_Z) & (gate.estimates.mean >= PLAIN_HARM))
        is_untried = is_due & ~self.is_tried & np.isin(gate.state, (State.PASS, State.COARSE, State.OPEN))
        convicted = {harm.metrics[0].signal for harm in gate.harms if harm.reason == "trial"}
        is_convicted = np.array([metric.signal in convicted for metric in Metric])
        leaning = is_untried & self._leaning(gate, screened, is_convicted)
        for group, metric in _cells(leaning & is_convicted, z):
            self._judge_by_screen(gate, group, metric)
        leaning &= ~is_convicted
        if gate.rules.strict and not gate.has_regressed:
            self._start_all(gate, leaning | (is_untried & ~is_convicted & (gate.state == State.COARSE)), z)
            return
        leaning &= ~np.isin(list(Metric), [trial.metric for trial in self.running])
        z[SUITE] -= SUITE_LEAD_Z
        furthest = np.where(leaning, z, -np.inf).argmax(axis=0) == np.arange(len(z))[:, None]
        self._start_all(gate, leaning & (furthest | self.is_tried.any(axis=0)), z)

    def plan(self, most_pairs: int, rng: np.random.Generator) -> list[Batch]:
        """Plan the trials' next batches, which share so many pairs."""
        return [trial.plan(max(GROUP_BATCH, most_pairs // len(self.running)), rng) for trial in self.running]

    def apply(self, gate: Gate) -> None:
        """Take in what the trials have shown, and end those that are over."""
        self.running = [trial for trial in self.running if self._apply(gate, trial)]

    def _leaning(self, gate: Gate, screened: Floats, is_convicted: Bools) -> Bools:
        screen, follow_ups, z = self._screen, self._follow_ups, _z_scores(screened)
        needed = np.full(z.shape, TRIAL_Z)
        is_large = gate.rules.early_stop or len(gate.cases.stratum) >= LARGE_SUITE
        needed[SUITE] = TRIAL_Z_OF_LARGE_SUITE if is_large else TRIAL_Z_OF_SUITE
        if not gate.rules.early_stop:
            is_cached = screen.paired.mean() < 0.5
            needed[:SUITE, BY_CASE] = TRIAL_Z_OF_CACHED_QUALITY if is_cached else TRIAL_Z_OF_QUALITY
        flipped = [flip.case for flip in follow_ups.flips()]
        unflipped = self._sums(gate, screen.case, screen.scores, flipped) if flipped else screened
        unexplained = _z_scores(unflipped)
        # Once the verdict stands, a further finding is worth a trial only if it is likely.
        least = np.where(gate.has_regressed & ~is_convicted, TRIAL_Z, UNEXPLAINED_Z)
        stands_out = (z >= needed) & (unexplained >= least)
        if not gate.has_regressed:  # A small stratum's screen can miss harm that its follow-ups show.
            pairs = gate, follow_ups.cases, follow_ups.scores
            followed = _z_scores(screened + self._sums(*pairs)) >= TRIAL_Z
            followed &= _z_scores(unflipped + self._sums(*pairs, flipped)) >= TRIAL_Z_OF_QUALITY
            stands_out[:SUITE, BY_CASE] |= followed[:SUITE, BY_CASE]
        if gate.rules.is_sample and not (gate.has_regressed or gate.has_run_out):
            stands_out[SUITE, BY_CASE] = unexplained[SUITE, BY_CASE] > 0
        stands_out[:, TOTALS] = True  # A few cases can carry a total, so it need not stand out.
        return np.asarray(stands_out & (gate.estimates.mean > 0))

    def _sums(self, gate: Gate, cases: Ints, scores: Floats, left_out: Sequence[int] = ()) -> Floats:
        """Add up pinned cases' scores, and their squares, in each cell. Cases are `left_out` of quality only."""
        is_pinned = cases < len(gate.cases.stratum)
        cases, scores = cases[is_pinned], np.nan_to_num(scores[is_pinned], copy=False)
        scores *= ~(np.isin(cases, left_out)[:, None] & IS_BY_CASE)
        sums = (sums_by(gate.cases.stratum[cases], values, len(self._screen.sizes)) for values in (scores, scores**2))
        return np.array([np.vstack([by_stratum, by_stratum.sum(axis=0)]) for by_stratum in sums])

    def _start_all(self, gate: Gate, cells: Bools, z: Floats) -> None:
        for cell in _cells(cells, z):
            self.running.append(self._trial_of(gate, cell))
            gate.state[cell], self.is_tried[cell] = State.ON_TRIAL, True

    def _trial_of(self, gate: Gate, cell: Cell) -> GroupTrial:
        (group, metric), screen, rules = cell, self._screen, gate.rules
        pool = np.flatnonzero((gate.cases.stratum == group) | (group == SUITE))
        terms = gate.estimates.at(cell), rules, self._thresholds.next(metric)
        if metric.is_amount:
            trial = (TotalTrial if metric.kind is Kind.TOTAL else AmountTrial)(cell, pool, *terms)
            trial.prepare(screen.slow[gate.cases.stratum], screen.excess(group, metric))
            return trial
        steady = np.setdiff1d(pool, screen.unsteady(metric))
        needs_all = rules.strict or rules.early_stop or rules.is_sample or rules.tolerance[cell]
        if needs_all or not max(MIN_STEADY_CASES, len(pool) / 2) <= len(steady) < len(pool):
            return GroupTrial(cell, pool, *terms)
        return SteadyTrial(cell, steady, *terms)

    def _judge_by_screen(self, gate: Gate, group: int, metric: Metric) -> None:
        self.is_tried[group, metric] = True
        if gate.estimates.z[group, metric] >= TRIAL_Z:
            gate.declare(Harm("trial", group, [metric], self._worse_cases(gate, group, metric, [])))
        else:
            gate.state[group, metric] = State.INCONCLUSIVE

    def _apply(self, gate: Gate, trial: GroupTrial) -> bool:
        """Take in what a trial has shown so far, and say whether it goes on."""
        cell = trial.group, trial.metric
        state = trial.state(may_go_on=not gate.has_run_out)
        gate.estimates.store(cell, trial.harm_to_group)
        if state is not State.ON_TRIAL and trial.metric.is_by_case and trial.is_real():
            flips = trial.intermittent_flips()
            self.intermittent += flips
            self.proven.update(flip[:2] for flip in flips)
        if state is State.REGRESSION:
            flips = self._worse_cases(gate, *cell, [(trial.cases, trial.scores)])
            gate.declare(Harm("trial", trial.group, [trial.metric], flips, grounds=trial.grounds()))
            self.proven.update(flip[:2] for flip in flips)
        elif gate.state[cell] == State.REGRESSION:
            return False
        elif state is State.ON_TRIAL and gate.has_regressed and not trial.is_promising:
            gate.state[cell] = State.INCONCLUSIVE  # The verdict stands, so this is not worth many more pairs.
        else:
            gate.state[cell] = state
        return bool(gate.state[cell] == State.ON_TRIAL)

    def _worse_cases(self, gate: Gate, group: int, metric: Metric, tried: list[tuple[Ints, Floats]]) -> list[Flip]:
        """List a cell's cases that were worse over all their pairs, the clearest first."""
        stratum, screen, follow_ups = gate.cases.stratum, self._screen, self._follow_ups
        parts = [*tried, (screen.case, screen.scores[:, metric])]
        if metric.is_by_case:
            parts.append((follow_ups.cases, follow_ups.scores[:, metric]))
        cases, scores = map(np.concatenate, zip(*parts, strict=True))
        in_group = ~np.isnan(scores) & (cases < len(stratum))
        in_group[in_group] = (group == SUITE) | (stratum[cases[in_group]] == group)
        cases, scores = cases[in_group], scores[in_group]
        pairs, total, worse = (np.bincount(cases, weights, len(stratum)) for weights in (None, scores, scores > 0))
        shown = np.flatnonzero(total > (0.5 * pairs if metric.is_amount else 0))
        shown = shown[np.argsort(-total[shown] / np.sqrt(pairs[shown] + 1), kind="stable")]
        return [Flip(case, metric, 1, int(worse[case]), int(pairs[case])) for case in shown.tolist()]


def _z_scores(sums: Floats) -> Floats:
    """Give each cell's z-score of harm, from the sums of its scores and of their squares."""
    total, squares = sums
    return np.asarray(total / np.sqrt(squares + PRIOR_SQUARES))


def _cells(marked: Bools, z: Floats) -> Iterator[Cell]:
    """List the marked cells, starting with those that lean furthest."""
    for group, metric in sorted(np.argwhere(marked).tolist(), key=lambda cell: -z[tuple(cell)]):
        yield SUITE if group == len(z) - 1 else group, list(Metric)[metric]
