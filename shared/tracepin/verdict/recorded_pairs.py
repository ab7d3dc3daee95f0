"""The gate of a comparison with pairs. Nothing can be repeated, so the balance of broken and fixed cases decides."""

import numpy as np

from tracepin.model.metrics import Kind, Metric
from tracepin.verdict.balance import Balance, Flip, Harm, effects
from tracepin.verdict.coverage import MAX_UNCHECKED_SHARE
from tracepin.verdict.follow_up import claims_shown
from tracepin.verdict.gate import PAIR, Batch, Cases, Gate, State
from tracepin.verdict.rows import Bools, Floats, no_replays, was_replayed
from tracepin.verdict.rules import SUITE, Rules
from tracepin.verdict.sample import Sample
from tracepin.verdict.scores import beyond, estimate, nearest_rank, score

BEYOND_LIMIT_Z = 2


class RecordedGate(Gate):
    """What the gates of comparisons share: one round, and their own doubts and notes."""

    has_baseline = True

    def __init__(self, cases: Cases, rules: Rules) -> None:
        super().__init__(cases, rules)
        self._new, self._old = no_replays(2, len(cases.stratum))
        self._is_planned = False
        self.doubts: list[str] = []
        self.notes: list[str] = []

    def _groups(self) -> list[tuple[int, Bools]]:
        stratum = self.cases.stratum
        return [(group, (stratum == group) | (group == SUITE)) for group in (SUITE, *range(len(self.state) - 1))]

    def _check_times(self) -> None:
        """Say so if the recordings lack their times. It is a doubt unless neither set has any."""
        metric = Metric.LATENCY_P50
        untimed = [np.isnan(rows[rows[:, Metric.ERRORS] == 0, metric]) for rows in (self._old, self._new)]
        if not self.rules.checked[metric]:
            return
        if all(each.all() for each in untimed):
            self.notes.append("The recordings have no figures for latency, so that was not checked.")
        elif self.rules.blocks[metric] and any(each.sum() > MAX_UNCHECKED_SHARE * len(each) for each in untimed):
            self.doubts.append("over a tenth of a set's turns have no latency; record it, or switch that signal off")

    def cut_short(self) -> None:
        """Withdraw what a part of the recordings seemed to show, since the rest may balance it."""
        super().cut_short()
        self.harms = []
        self.state[self.state != State.UNCHECKED] = State.OPEN


class RecordedPairsGate(RecordedGate):
    def __init__(self, cases: Cases, rules: Rules) -> None:
        super().__init__(cases, rules)
        self._scores = score(self._new, self._old)

    def next_round(self) -> list[Batch]:
        was_planned, self._is_planned = self._is_planned, True
        return [] if was_planned else [Batch("screen", np.arange(len(self._new)), PAIR, self._read)]

    def sample(self) -> Sample:
        cases = np.flatnonzero(was_replayed(self._new))
        return Sample(cases, self.cases.stratum[cases], self._new[cases], self._old[cases], self._scores[cases])

    def flips(self) -> list[Flip]:
        claims = claims_shown(self._new, self._old, self._scores)
        return [
            Flip(case, claim.metric, claim.direction, 1, 1, claim.rule)
            for case, claim in claims
            if claim.matters(self.rules)
        ]

    def _read(self, new: Floats, old: Floats) -> None:
        self._new, self._old = new, old
        self._scores = score(new, old, nearest_rank(old[:, Metric.LATENCY_P95], 0.95))
        # Two turns that both erred have nothing else to compare, and one that alone did is broken or fixed.
        is_whole = ~((new[:, Metric.ERRORS] > 0) | (old[:, Metric.ERRORS] > 0))
        whole, timed = np.flatnonzero(is_whole), new.copy()
        timed[:, Metric.LATENCY_P50] = 0  # `_check_times` answers for that signal.
        self.coverage.read(whole, timed[whole], self._scores[whole], np.array([m.is_amount for m in Metric]))
        self.coverage.read_rulings(np.arange(len(new)), new)
        self._check_times()
        if 2 * len(whole) < len(new):
            self.doubts.append(f"only {len(whole):,} of {len(new):,} pairs have an answer or a call on both sides")
        for group, members in self._groups():
            self._weigh_group(group, members)
        self._weigh_balance()

    def _weigh_group(self, group: int, members: Bools) -> None:
        """Bound the harm in a group's cells, and test those that the balance does not cover."""
        rules, new, old = self.rules, self._new[members], self._old[members]
        slow = nearest_rank(old[:, Metric.LATENCY_P95], 0.95)
        plain = score(new, old, slow)
        excess = beyond(score(new, old, slow, rules.log_limit[group]), rules.tolerance[group])
        growth, harm = estimate(plain), estimate(excess)
        tested = [metric for metric in Metric if rules.checked[metric] and not metric.is_by_case]
        # By Hoeffding's inequality, scores with random signs pass z with a chance of at most exp(-z²/2).
        chance = rules.alpha / 2 / max(1, len(tested)) / (1 if group == SUITE else len(self.state) - 1)
        least_z = np.sqrt(-2 * np.log(chance))
        self.estimates.mean[group], self.estimates.error[group] = harm.mean, harm.error
        self.estimates.count[group] = harm.count
        for metric in Metric:
            if not (rules.checked[metric] and harm.count[metric]):
                self.state[group, metric] = State.UNCHECKED
            elif self.state[group, metric] != State.REGRESSION:
                is_settled = harm.bound[metric] < rules.resolution[group, metric]
                self.state[group, metric] = State.PASS if is_settled else State.COARSE
            if metric in tested and growth.z[metric] >= least_z and harm.z[metric] >= BEYOND_LIMIT_Z:
                order = np.argsort(-np.nan_to_num(new[:, metric] - old[:, metric]), kind="stable")
                worse = np.flatnonzero(members)[order[excess[order, metric] > 0]]
                self.declare(Harm("threshold", group, [metric], [Flip(c, metric, 1, 1, 1) for c in worse.tolist()]))

    def _weigh_balance(self) -> None:
        flips = self.flips()
        for blocks in (False, True):
            ranked = [f for f in flips if self.rules.blocks[f.metric] == blocks and f.metric.kind is Kind.QUALITY]
            for harm in Balance(ranked, self.cases.stratum, self.rules).harms((), self.cases.cohorts):
                self.declare(harm)
        # One recording a side cannot tell a change from a model that varies by itself.
        by_case = effects(flips)
        changed = [flip for flip in flips if by_case[flip.case] == flip.effect == "changed"]
        blocking = [flip for flip in changed if self.rules.blocks[flip.metric]]
        unclear = Balance(blocking, self.cases.stratum, self.rules).harms((), list)
        for harm in unclear:
            for metric in harm.metrics:
                at = [harm.stratum, SUITE], metric
                self.state[at] = np.maximum(self.state[at], State.INCONCLUSIVE)
        if unclear:
            self.doubts.append(
                f"{len({flip.case for flip in blocking}):,} pairs differ with neither side shown to be better, "
                "which may be the model's own randomness; `tracepin run` can tell"
            )
