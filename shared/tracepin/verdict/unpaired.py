"""The gates of runs that replay no baseline. They hold replays to fixed thresholds, with no false-alarm guarantee."""

import numpy as np

from tracepin.model.metrics import Kind, Metric, metrics_of
from tracepin.verdict.balance import Flip, Harm
from tracepin.verdict.follow_up import claims_shown
from tracepin.verdict.gate import Batch, Cases, Gate, Side, State
from tracepin.verdict.rows import RULE_BITS, Bools, Floats, Ints, bits, no_replays, was_replayed
from tracepin.verdict.rules import IS_AMOUNT, SUITE, Rules
from tracepin.verdict.sample import Sample
from tracepin.verdict.scores import BY_CASE, in_one_unit, mean_score

# A written case that misses a `should` half of the time gets this far about once in 170 runs.
MIN_REPLAYS_AFTER_A_MISS, MISSED_SHARE = 11, 0.9


class UnpairedGate(Gate):
    """The gate for `--no-baseline`. It compares one replay of each case with its recording or stored baselines."""

    def __init__(self, cases: Cases, controls: Floats, rules: Rules, *, is_stored: bool) -> None:
        super().__init__(cases, rules)
        self._controls, self._is_stored = controls, is_stored
        self._candidate = no_replays(len(controls))
        self._scores = mean_score(self._candidate, controls[:, :0])
        self._rounds = 0

    def next_round(self) -> list[Batch]:
        self._rounds += 1
        if self._rounds == 1:
            return [Batch("screen", np.arange(len(self._candidate)), (Side.CANDIDATE,), self._read_screen)]
        broke_a_must = np.flatnonzero(self._candidate[:, Metric.MUST] > 0)
        repeats = self._repeats(np.ones(len(self._candidate), int), broke_a_must, self._read_repeats, self._wanted())
        return [repeats] if self._rounds == 2 and len(repeats.cases) else []

    def sample(self) -> Sample:
        cases = np.flatnonzero(was_replayed(self._candidate))
        baseline = self._controls[cases, 0]
        return Sample(cases, self.cases.stratum[cases], self._candidate[cases], baseline, self._scores[cases])

    def flips(self) -> list[Flip]:
        """List the cases that look broken, fixed or changed. With one replay a case, none is confirmed."""
        return [
            Flip(case, claim.metric, claim.direction, 1, 1, claim.rule)
            for case, claim in claims_shown(self._candidate, self._controls[:, 0], self._scores, 0.5)
            if claim.matters(self.rules)
        ]

    def cut_short(self) -> None:
        """Withdraw what a part of the screen seemed to show, since the thresholds are for the whole of it."""
        super().cut_short()
        if self._rounds == 1:
            self.harms = []
            self.state[self.state != State.UNCHECKED] = State.OPEN
        self.state[self.state[:, Metric.ASSERTIONS] == State.PASS, Metric.ASSERTIONS] = (
            State.OPEN
        )  # Repeats are missing.

    def _wanted(self) -> Ints | None:
        """Say how many replays each case should have in all, beside what its `must` assertions need."""
        return None

    def _read_repeats(self, cases: Ints, candidate: Floats) -> None:
        """Do nothing with repeated replays: only their `must` assertions matter, and those are counted elsewhere."""

    def _read_screen(self, candidate: Floats) -> None:
        self._candidate = candidate
        self._scores = mean_score(candidate, self._controls)
        self._scores[:, metrics_of(Kind.TAIL, Kind.RATE)] = np.nan
        # Many recordings have no time or tokens, and the report says so.
        self.coverage.read(np.arange(len(candidate)), candidate, self._scores, IS_AMOUNT)
        self.coverage.read_rulings(np.arange(len(candidate)), candidate)
        for metric in filter(self._is_weighed, Metric):
            self._weigh(metric)

    def _is_weighed(self, metric: Metric) -> bool:
        return bool(self.rules.checked[metric])

    def _weigh(self, metric: Metric) -> None:
        scored, stratum = ~np.isnan(self._scores[:, metric]), self.cases.stratum
        # A stratum alone is too few cases for these thresholds, so it is blamed only if the suite fails too.
        has_failed = scored.any() and self._is_over(SUITE, metric, scored)
        for group in (SUITE, *range(len(self.state) - 1)):
            in_group = scored & ((stratum == group) | (group == SUITE))
            self.state[group, metric] = State.PASS if in_group.any() else State.UNCHECKED
            if has_failed and in_group.any() and self._is_over(group, metric, in_group):
                worse = np.flatnonzero(in_group & (self._scores[:, metric] > 0.5 * metric.is_amount))
                worse = worse[np.argsort(-self._scores[worse, metric], kind="stable")]
                flips = [Flip(case, metric, 1, 1, 1) for case in worse.tolist()]
                self.declare(Harm("threshold", group, [metric], flips))

    def _is_over(self, group: int, metric: Metric, cases: Bools) -> bool:
        if metric.is_amount:
            return bool(self._log_growth(metric, cases) > self.rules.log_limit[group, metric])
        # A changed case counts as a worse one does. Against one recording, a better case makes up for neither.
        metrics = [each for each in BY_CASE if each.signal == metric.signal]
        scores = np.nan_to_num(self._scores[cases][:, metrics])
        # Stored replays that always left the recording are the baseline's habit, and excuse nothing worse.
        is_change = np.array([each.kind is Kind.CHANGE for each in metrics])
        is_habit = is_change & (self._controls[cases][..., metrics] > 0).all(axis=1)
        scores = np.where(is_habit | (not self._is_stored), scores.clip(min=0), scores)
        harm = scores.sum(axis=1).clip(max=1).astype(float)
        limits, count = self.rules.thresholds, len(harm)
        if metric.signal == "tools":
            allowed = round((1 - limits.tool_accuracy) * count, 6)
        else:  # A few cases are forgiven for noise, but never most of a small suite.
            allowed = max(min(limits.worse_cases, count // 2), limits.worse_share * count)
        is_involved = (self._scores[cases, metric] > 0).any()
        return bool(is_involved and harm.sum() > max(allowed, self.rules.user_tolerance[group, metric] * count))

    def _log_growth(self, metric: Metric, cases: Bools) -> float:
        pairs = (in_one_unit(self._candidate[cases], rows) for rows in self._controls[cases].swapaxes(0, 1))
        new, old = np.array([[rows[:, metric] for rows in pair] for pair in pairs], float).swapaxes(0, 1)
        unscored = np.isnan(new - old)
        new[unscored] = old[unscored] = np.nan
        new, old = np.nanmean(new, axis=0), np.nanmean(old, axis=0)
        if metric.kind is Kind.TOTAL:
            return float(np.log(np.exp(new).sum() / np.exp(old).sum()))
        return float(np.median(new - old))


class WrittenGate(UnpairedGate):
    """The gate for written cases with no baseline. A case regresses on a `should` that it nearly always misses."""

    def __init__(self, cases: Cases, controls: Floats, rules: Rules) -> None:
        super().__init__(cases, controls, rules, is_stored=False)
        self._broken: list[Flip] = []

    def sample(self) -> Sample:
        sample = super().sample()
        return sample._replace(baseline=no_replays(len(sample.case)))

    def flips(self) -> list[Flip]:
        return [*(flip for flip in super().flips() if flip.metric is not Metric.ASSERTIONS), *self._broken]

    def _is_weighed(self, metric: Metric) -> bool:
        return super()._is_weighed(metric) and metric is not Metric.ASSERTIONS

    def _wanted(self) -> Ints:
        return MIN_REPLAYS_AFTER_A_MISS * (bits(self._candidate, Metric.ASSERTIONS) > 0)

    def _read_screen(self, candidate: Floats) -> None:
        super()._read_screen(candidate)
        self._weigh_rules(np.arange(len(candidate)), candidate, State.OPEN)

    def _read_repeats(self, cases: Ints, candidate: Floats) -> None:
        everything = np.concatenate([np.arange(len(self._candidate)), cases])
        self._weigh_rules(everything, np.vstack([self._candidate, candidate]), State.INCONCLUSIVE)

    def _weigh_rules(self, cases: Ints, rows: Floats, if_too_few: State) -> None:
        """Count each rule's misses apart, over the replays in which the rules were checked."""
        metric, stratum = Metric.ASSERTIONS, self.cases.stratum
        checked = np.bincount(cases, ~np.isnan(rows[:, metric]))
        misses = np.stack([np.bincount(cases, bits(rows, metric) >> bit & 1) for bit in range(RULE_BITS)]).max(axis=0)
        is_missed = (misses > 0) & (misses >= MISSED_SHARE * checked)
        is_broken = is_missed & (checked >= MIN_REPLAYS_AFTER_A_MISS - 1)
        self._broken = [Flip(c, metric, 1, int(misses[c]), int(checked[c])) for c in np.flatnonzero(is_broken).tolist()]
        self.state[:, metric] = State.UNCHECKED
        for group in np.unique(stratum[checked > 0]).tolist():
            in_group = (stratum == group) & (checked > 0)
            allowed = self.rules.tolerance[group, metric] * in_group.sum()
            self.state[group, metric] = if_too_few if is_missed[in_group].sum() > allowed else State.PASS
            if is_broken[in_group].sum() > allowed:
                self.declare(Harm.of("threshold", group, [flip for flip in self._broken if in_group[flip.case]]))
        self.state[SUITE, metric] = self.state[:, metric].max()
