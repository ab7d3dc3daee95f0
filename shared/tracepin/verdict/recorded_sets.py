"""The gate of a comparison with no pairs. It compares the two sets' conversations within each stratum."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tracepin.model.metrics import Kind, Metric
from tracepin.model.report import Cell, Finding
from tracepin.verdict import two_samples
from tracepin.verdict.balance import Cohort, Flip, Harm
from tracepin.verdict.gate import Batch, Cases, Side, State
from tracepin.verdict.recorded_pairs import RecordedGate
from tracepin.verdict.results import VERDICT_OF, Results
from tracepin.verdict.rows import METRICS, RULE_BITS, Floats, bits, was_replayed
from tracepin.verdict.rules import SUITE, Rules
from tracepin.verdict.sample import Sample
from tracepin.verdict.scores import BOUND_Z, LENGTH_OF, PRIOR_SQUARES
from tracepin.verdict.two_samples import Sides

BEYOND_LIMIT_CHANCE = 0.025
MIN_COHORT = 5  # A rarer tool or label can prove nothing, and would only take a share of the chance.
SHARES = {
    Metric.ANSWER: "conversations with bad feedback or a low score",
    Metric.TOOLS: "conversations with a failed tool call",
    Metric.ASSERTIONS: "conversations that miss a `should`",
    Metric.ERRORS: "conversations with an error",
    Metric.FAILED_ATTEMPTS: "conversations with a retried call",
}


class Measure(NamedTuple):
    """One thing that is compared, with its value in each case."""

    metric: Metric
    values: Floats
    label: str
    cohort: Cohort | None = None


class RecordedSetsGate(RecordedGate):
    def __init__(self, cases: Cases, rules: Rules, old: Sequence[int], new: Sequence[int]) -> None:
        """`old` and `new` number the conversation of each case. The old cases come first."""
        super().__init__(cases, rules)
        self._is_new = np.arange(len(cases.stratum)) >= len(old)
        self._conversation = np.array([*old, *(len(old) + number for number in new)])
        self.cells: dict[tuple[int, Metric], Cell] = {}

    def next_round(self) -> list[Batch]:
        was_planned, self._is_planned = self._is_planned, True
        old = Batch("screen", np.flatnonzero(~self._is_new), (Side.BASELINE,), self._read_old)
        new = Batch("screen", np.flatnonzero(self._is_new), (Side.CANDIDATE,), self._read_new)
        return [] if was_planned else [old, new]

    def sample(self) -> Sample:
        cases = np.flatnonzero(was_replayed(self._new) | was_replayed(self._old))
        scores = np.zeros((len(cases), METRICS), np.float32)  # No case is better or worse than another.
        return Sample(cases, self.cases.stratum[cases], self._new[cases], self._old[cases], scores)

    def flips(self) -> list[Flip]:
        """Give none: with no pair, a case can show a harm, but cannot be said to have broken."""
        return []

    def _read_old(self, rows: Floats) -> None:
        self._old[~self._is_new] = rows

    def _read_new(self, rows: Floats) -> None:
        self._new[self._is_new] = rows
        self._check_times()
        self.state[:] = State.UNCHECKED
        measures = [measure for measure in self._measures() if self.rules.checked[measure.metric]]
        signals = {measure.metric.signal for measure in measures}
        for measure in measures:
            # The chance of a false alarm is split among the signals, their measures, and the suite and its strata.
            rivals = sum(other.metric.signal == measure.metric.signal for other in measures)
            chance = self.rules.alpha / len(signals) / rivals
            strata = self._by_stratum(measure)
            if strata:
                self._weigh(measure, SUITE, list(strata.values()), chance / min(2, len(strata)))
            for group, sides in strata.items():
                self._weigh(measure, group, [sides], chance / min(2, len(strata)) / len(strata))

    def _measures(self) -> Iterator[Measure]:
        rows = np.where(self._is_new[:, None], self._new, self._old).astype(float)
        for metric, label in SHARES.items():
            is_worth_a_cell = metric in (Metric.ERRORS, Metric.ASSERTIONS) or (rows[:, metric] > 0).any()
            if is_worth_a_cell and not np.isnan(rows[:, metric]).all():
                yield Measure(metric, np.sign(rows[:, metric]), label)
        # Each rule is also compared alone, so that none can hide another.
        missed = [bits(rows, Metric.ASSERTIONS) >> bit & 1 for bit in range(RULE_BITS)]
        if len(missed := [each for each in missed if each.any()]) > 1:
            for each in missed:
                values = each + 0 * rows[:, Metric.ASSERTIONS]
                yield Measure(Metric.ASSERTIONS, values, "conversations that miss one of the `should` rules")
        for metric in (metric for metric in Metric if metric.is_amount):
            lengths = rows[:, LENGTH_OF.get(metric, metric)]
            is_counted = not (np.isnan(rows[:, metric]) & ~np.isnan(lengths)).any()
            if not np.isnan(values := rows[:, metric] if is_counted else lengths).all():
                yield Measure(metric, values, metric.label.replace("in total", "on average"))
        for cohort in (each for each in self.cases.cohorts() if len(each.cases) >= MIN_COHORT):
            values = np.where(rows[:, Metric.ERRORS] == 0, np.isin(np.arange(len(rows)), list(cohort.cases)), np.nan)
            metric = Metric.TOOLS_CHANGED if cohort.tool else Metric.ANSWER_CHANGED
            yield Measure(metric, values, "their share of conversations", cohort)

    def _by_stratum(self, measure: Measure) -> dict[int, Sides]:
        """Give each conversation one value: whether any turn has the trait, or the log of its turns' mean amount."""
        known = np.flatnonzero(~np.isnan(measure.values))
        _, first, place = np.unique(self._conversation[known], return_index=True, return_inverse=True)
        if measure.metric.is_amount:
            values = np.log(np.bincount(place, np.exp(measure.values[known])) / np.bincount(place))
        else:
            values = 1.0 * (np.bincount(place, measure.values[known]) > 0)
        stratum, is_new = self.cases.stratum[known[first]], self._is_new[known[first]]
        shared = np.intersect1d(stratum[is_new], stratum[~is_new]).tolist()
        return {each: Sides(*(values[(stratum == each) & side] for side in (~is_new, is_new))) for each in shared}

    def _weigh(self, measure: Measure, group: int, strata: list[Sides], chance: float) -> None:
        metric, at = measure.metric, (group, measure.metric)
        old, new = (_figure(metric, *side) for side in two_samples.weighed(strata))
        if metric.is_amount:
            is_harmed = _has_grown(metric, strata, math.log(new / old), float(self.rules.log_limit[at]), chance)
        else:
            is_harmed = _has_risen(metric, strata, new - old, float(self.rules.tolerance[at]), chance)
        cell = Cell("pass", sum(len(sides.new) for sides in strata), round(old, 4), round(new, 4))
        if is_harmed:
            grounds = f"{measure.label} {metric.show(old)} → {metric.show(new)}"
            flips = self._showing(measure, group)
            self.harms.append(Harm("threshold", group, [metric], flips, cohort=measure.cohort, grounds=grounds))
            self.state[[group, SUITE], metric] = State.REGRESSION
            self.cells[at] = cell
        elif at not in self.cells or (self.state[at] == State.PASS and _gap(cell) > _gap(self.cells[at])):
            self.cells[at] = cell
            self.state[at] = max(self.state[at], State.PASS)
            self._say_how_coarse(cell, group, metric, strata)

    def _say_how_coarse(self, cell: Cell, group: int, metric: Metric, strata: list[Sides]) -> None:
        if metric.kind not in (Kind.QUALITY, Kind.MEDIAN):
            return
        mean, error = two_samples.difference(strata, PRIOR_SQUARES)
        bound, at = mean + BOUND_Z * error, (group, metric)
        if bound > self.rules.resolution[at] + self.rules.tolerance[at] + self.rules.log_limit[at]:
            cell.coarse, cell.not_ruled_out = True, round(math.expm1(bound) if metric.is_amount else min(1, bound), 3)

    def _showing(self, measure: Measure, group: int) -> list[Flip]:
        """List the new cases that show a harm. A shift in time, tokens or use lies in no single case."""
        if measure.metric.kind is not Kind.QUALITY:
            return []
        shows = self._is_new & (measure.values > 0) & ((self.cases.stratum == group) | (group == SUITE))
        return [Flip(case, measure.metric, 1, 1, 1) for case in np.flatnonzero(shows).tolist()]


def _gap(cell: Cell) -> float:
    return abs((cell.candidate or 0) - (cell.baseline or 0))


def _figure(metric: Metric, values: Floats, weights: Floats) -> float:
    if metric.kind in (Kind.TAIL, Kind.MEDIAN):
        share = 0.95 if metric.kind is Kind.TAIL else 0.5
        return math.exp(np.quantile(values, share, weights=weights, method="inverted_cdf"))
    return float(np.average(np.exp(values) if metric.is_amount else values, weights=weights))


def _has_risen(metric: Metric, strata: list[Sides], rise: float, tolerance: float, chance: float) -> bool:
    """Say whether a share rose beyond its tolerance. The use of a tool or a label may move either way."""
    if metric.kind is Kind.CHANGE:
        chance /= 2
        if rise < 0:
            strata, rise = [Sides(1 - sides.old, 1 - sides.new) for sides in strata], -rise
    return rise > tolerance and two_samples.chance_of_so_many(strata) <= chance


def _has_grown(metric: Metric, strata: list[Sides], log_growth: float, log_limit: float, chance: float) -> bool:
    """Say whether an amount surely grew, and probably by more than its limit. A total can grow by its tail alone."""

    def by_chance(strata: list[Sides]) -> float:
        if metric.kind is Kind.MEDIAN:
            return two_samples.chance_of_such_ranks(strata)
        return two_samples.chance_of_so_many(list(two_samples.in_tail(strata)))

    if log_growth <= log_limit or by_chance(strata) > chance:
        return False
    return by_chance([Sides(sides.old, sides.new - log_limit) for sides in strata]) <= BEYOND_LIMIT_CHANCE


class SetResults(Results):
    """The results of a `RecordedSetsGate`, whose figures and words are of conversations and not of pairs."""

    def _cells_of(self, group: int) -> Iterator[tuple[tuple[int, Metric], Cell]]:
        assert isinstance(self._gate, RecordedSetsGate)
        for at, cell in self._gate.cells.items():
            if at[0] == group:
                cell.verdict = VERDICT_OF.get(State(self._states[at]), "inconclusive")
                yield at, cell

    def _finding(self, harm: Harm, metric: Metric, share: float | None) -> Finding:
        finding = super()._finding(harm, metric, share)
        where = f" in {finding.stratum}" if harm.cohort and finding.stratum else ""
        remark = finding.summary.partition(harm.grounds)[2]
        finding.summary = f"{harm.grounds}{where}{remark}"
        return finding
