"""A gate's end state as the report gives it: each signal's verdict in each group, and the findings behind them."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tracepin.policy import Policy, Signal
from tracepin.report import Cell, Finding, GroupResult, SignalResult, Verdict, worst
from tracepin.verdict.bounds import breaches
from tracepin.verdict.cells import State
from tracepin.verdict.gate import Gate
from tracepin.verdict.measures import IS_QUALITY, SIGNAL_OF, SUITE, Measure
from tracepin.verdict.musts import MUST, Musts, must_cells, must_findings
from tracepin.verdict.scores import BOUND_Z, LOG_RATIO_SCALE, PRIOR_SQUARES, estimate
from tracepin.verdict.trials import CaseTrial, Trial
from tracepin.verdict.unpaired import UnpairedGate
from tracepin.verdict.wording import NAMES, change_in_words

IMPROVED_Z, LEAST_RATIO_GAIN = 3, 0.05
VERDICT_OF: dict[State, Verdict] = {State.PASS: "pass", State.COARSE: "pass", State.REGRESSION: "regression"}


class Results:
    def __init__(
        self,
        gate: Gate | UnpairedGate,
        policy: Policy,
        strata: Sequence[str],
        case_name: Callable[[int], str],
        musts: tuple[Musts, Musts] | None = None,
    ) -> None:
        """`musts` are the candidate's and the baseline's."""
        musts = musts or (Musts(), Musts())
        self._gate, self._strata, self._case_name = gate, strata, case_name
        self.sample = gate.sample()
        self.unchecked_bounds: list[str] = []
        self._states = gate.final_states() if isinstance(gate, Gate) else gate.cells.state
        self._cells = {key: cell for group in (SUITE, *range(len(strata))) for key, cell in self._cells_of(group)}
        self._musts = must_cells(*musts, gate.stratum)
        broken = ((Measure.ASSERTIONS, each) for each in must_findings(*musts, gate.stratum, strata, case_name))
        self.regressions: list[Finding] = []
        self.warnings: list[Finding] = []
        for measure, finding in (*broken, *self._convictions(), *self._breaches(policy)):
            (self.regressions if gate.rules.blocks[measure] else self.warnings).append(finding)
        self.improvements = [self._finding(*key) for key, cell in self._cells.items() if cell.improved]
        signals = {signal: self._signal(signal, policy) for signal in dict.fromkeys(SIGNAL_OF.values())}
        self.signals: dict[str, SignalResult] = {signal: own for signal, own in signals.items() if own.measures}

    @property
    def verdict(self) -> Verdict:
        return worst(signal.verdict for signal in self.signals.values() if signal.action == "block")

    def _cells_of(self, group: int) -> Iterator[tuple[tuple[int, Measure], Cell]]:
        sample = self.sample.of_group(group)
        effect = estimate(sample.scores)
        for measure in Measure:
            state = State(self._states[group, measure])
            if state is State.UNCHECKED or not (effect.count[measure] or state is State.REGRESSION):
                continue
            cases = len(np.unique(sample.case[~np.isnan(sample.scores[:, measure])]))
            cell = Cell(VERDICT_OF.get(state, "inconclusive"), cases, *sample.figures(measure))
            cell.effect = sample.effect(measure)
            if state is not State.REGRESSION and effect.z[measure] <= -IMPROVED_Z and isinstance(self._gate, Gate):
                cell.improved = bool(IS_QUALITY[measure]) or (cell.candidate or 0) < (1 - LEAST_RATIO_GAIN) * (
                    cell.baseline or 0
                )
            if state is State.COARSE:
                self._say_how_coarse(cell, group, measure)
            yield (group, measure), cell

    def _say_how_coarse(self, cell: Cell, group: int, measure: Measure) -> None:
        rules, harm, at = self._gate.rules, self._gate.cells.harm, (group, measure)
        bound, count = min(1.0, float(harm.bound[at])), float(harm.count[at])
        if IS_QUALITY[measure] or measure == Measure.LATENCY_P95:
            tolerance = float(rules.tolerance[at])
            left_open = min(1.0, bound * (1 + tolerance) + tolerance)
            margin = float(rules.resolution[at]) + tolerance / (1 + tolerance)
        else:
            left_open = math.expm1(float(rules.log_limit[at]) + LOG_RATIO_SCALE * bound)
            margin = min(0.5, float(rules.log_limit[at]) / LOG_RATIO_SCALE)  # clipping shrinks the mean score
        cell.coarse, cell.not_ruled_out = True, round(left_open, 3)
        if margin > 0 and count:
            # The n at which a harmless change, as noisy as this one, has a bound of BOUND_Z * sqrt(n*v + 2) / n.
            noise = max(0.0, (float(harm.error[at]) * count) ** 2 - PRIOR_SQUARES) / count
            scale = (BOUND_Z / margin) ** 2
            needed = (scale * noise + math.sqrt((scale * noise) ** 2 + 4 * scale * PRIOR_SQUARES)) / 2
            cell.cases_needed = max(math.ceil(needed), cell.cases + 1)

    def _convictions(self) -> Iterator[tuple[Measure, Finding]]:
        if isinstance(self._gate, UnpairedGate):
            regressed = [key for key, cell in self._cells.items() if cell.verdict == "regression"]
            yield from ((measure, self._finding(group, measure)) for group, measure in regressed)
            return
        first: dict[tuple[int, Measure], Trial] = {}
        for trial in self._gate.convictions:
            first.setdefault((trial.group, trial.measure), trial)
        for (group, measure), trial in sorted(first.items()):
            yield measure, self._finding(group, measure, self._grounds(trial))

    def _grounds(self, trial: Trial) -> str:
        worse, better, pairs = (trial.scores > 0).sum(), (trial.scores < 0).sum(), (~np.isnan(trial.scores)).sum()
        if isinstance(trial, CaseTrial):
            return f"{self._case_name(int(trial.pool[0]))} was worse in {worse} of {pairs} fresh pairs"
        if IS_QUALITY[trial.measure] or trial.measure == Measure.LATENCY_P95:
            return f"worse in {worse} and better in {better} of {pairs} fresh pairs"
        limit = math.expm1(self._gate.rules.log_limit[trial.group, trial.measure])
        return f"up by more than {limit:.0%} in {worse} of {pairs} fresh pairs"

    def _finding(self, group: int, measure: Measure, grounds: str | None = None) -> Finding:
        cell = self._cells[group, measure]
        # One convicted case need not move its group's figure, which would then only confuse.
        shows = not grounds or cell.baseline is None or (cell.candidate or 0) > cell.baseline
        change = change_in_words(measure, cell.baseline, cell.candidate) if shows else NAMES[measure].rstrip(",")
        summary = f"{change}; {grounds}" if grounds else change
        return Finding(SIGNAL_OF[measure], measure.name.lower(), self._stratum_name(group), summary)

    def _breaches(self, policy: Policy) -> Iterator[tuple[Measure, Finding]]:
        for group, measure, value, summary in breaches(policy.bounds, self.sample, self._strata):
            if value is None or not self._gate.rules.checked[measure]:
                self.unchecked_bounds.append(
                    f"a bound on {SIGNAL_OF[measure]} could not be checked: that signal is off or unmeasured"
                )
            else:
                for each in (group, SUITE):
                    self._cells.setdefault((each, measure), Cell("pass", 0, None, value)).verdict = "regression"
                yield measure, Finding(SIGNAL_OF[measure], measure.name.lower(), self._stratum_name(group), summary)

    def _stratum_name(self, group: int) -> str | None:
        return None if group == SUITE else self._strata[group]

    def _signal(self, signal: Signal, policy: Policy) -> SignalResult:
        def result(group: int) -> GroupResult:
            cells = {m: self._cells[group, m] for m in Measure if SIGNAL_OF[m] == signal and (group, m) in self._cells}
            named = {measure.name.lower(): cell for measure, cell in cells.items()}
            named |= {MUST: self._musts[group]} if signal == "assertions" and group in self._musts else {}
            return GroupResult(worst(cell.verdict for name, cell in named.items() if name != "read_only_tools"), named)

        strata = {name: own for group, name in enumerate(self._strata) if (own := result(group)).measures}
        suite = result(SUITE)
        verdict = worst([suite.verdict, *(own.verdict for own in strata.values())])
        return SignalResult(verdict, suite.measures, "warn" if policy.action(signal) == "warn" else "block", strata)
