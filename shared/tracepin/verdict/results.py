"""Turns a gate's end state into report terms: each signal's verdict in each group, and the findings."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import zip_longest

import numpy as np

from tracepin.model.metrics import SIGNALS, Kind, Metric, Signal
from tracepin.model.policy import Policy
from tracepin.model.report import NOT_SHOWN_WORSE, Cell, Finding, GroupResult, SignalResult, Verdict, were_fixed, worst
from tracepin.text import counted
from tracepin.verdict.balance import Effect, Flip, Harm, effects
from tracepin.verdict.bounds import breaches
from tracepin.verdict.coverage import EVIDENCE, Gap
from tracepin.verdict.gate import Gate, State
from tracepin.verdict.musts import Musts, must_cells, must_findings
from tracepin.verdict.rules import SUITE
from tracepin.verdict.scores import LOG_RATIO_SCALE, PRIOR_SQUARES, estimate, pairs_to_rule_out

IMPROVED_Z, MIN_GAIN = 3, 0.05
VERDICT_OF: dict[State, Verdict] = {State.PASS: "pass", State.COARSE: "pass", State.REGRESSION: "regression"}


class Results:
    def __init__(
        self,
        gate: Gate,
        policy: Policy,
        strata: Sequence[str],
        case_name: Callable[[int], str],
        musts: tuple[Musts, Musts] | None = None,
        traffic_share: Callable[[Harm], float | None] = lambda _: None,
    ) -> None:
        """Read a gate. `musts` are the candidate's and the baseline's; `traffic_share` sizes similar-traffic harm."""
        candidate_musts, baseline_musts = musts or (Musts(), Musts())
        self._gate, self._strata, stratum = gate, strata, gate.cases.stratum
        self.sample = gate.sample()
        self.flips = [flip for flip in gate.flips() if flip.case < len(stratum)]
        self.effects: dict[int, Effect] = effects(self.flips) | dict.fromkeys(candidate_musts.broken, "broken")
        suspects = gate.suspects() if gate.is_cut_short else []
        self.suspects = list(
            {f.case: f for f in suspects if f.case < len(stratum) and f.case not in self.effects}.values()
        )
        self._states = gate.final_states()
        self._cells = {key: cell for group in (SUITE, *range(len(strata))) for key, cell in self._cells_of(group)}
        self._cells |= must_cells(candidate_musts, baseline_musts, stratum)

        self.unchecked_bounds: list[str] = []
        unguaranteed = [*must_findings(candidate_musts, baseline_musts, stratum, strata, case_name)]
        if not gate.is_cut_short or len(np.unique(self.sample.case)) == len(stratum):  # Bounds are for all the cases.
            unguaranteed += self._breaches(policy)
        findings = [*unguaranteed, *self._harms(traffic_share)]
        self.regressions = [finding for finding in findings if policy.action(finding.signal) == "block"]
        self.warnings = [finding for finding in findings if policy.action(finding.signal) != "block"]
        self.is_guaranteed = gate.has_baseline and not any(finding in self.regressions for finding in unguaranteed)
        self.improvements = [self._improvement(*key) for key, cell in self._cells.items() if cell.improved]

        self.gaps = self._mark_gaps()
        self.undecided = gate.coverage.undecided(self.effects)
        self.undecided_gaps = list(gate.coverage.undecided_gaps(self.undecided))
        signals = {signal: self._signal(signal, policy) for signal in SIGNALS}
        self.signals: dict[str, SignalResult] = {signal: each for signal, each in signals.items() if each.measures}

    @property
    def verdict(self) -> Verdict:
        blocking = [signal.verdict for signal in self.signals.values() if signal.action == "block"]
        is_doubted = not blocking or self.unchecked_bounds or self.undecided_gaps
        return worst([*blocking, "inconclusive" if is_doubted else "pass"])

    def failing(self) -> list[Flip]:
        """List the cases behind the findings. Those that block come first, and the findings take turns."""
        harms = sorted(self._gate.harms, key=lambda harm: not self._gate.rules.blocks[harm.metrics[0]])
        in_turn = (flip for rank in zip_longest(*(harm.flips for harm in harms)) for flip in rank if flip)
        once: dict[tuple[int, Signal], Flip] = {}
        for flip in in_turn:
            once.setdefault((flip.case, flip.metric.signal), flip)
        return list(once.values())

    def other_flips(self, failing: Collection[int]) -> list[Flip]:
        """List the broken cases that are no part of a finding, then the changed ones, and then the suspects."""
        flips = (flip for flip in self.flips if flip.case not in failing and flip.effect == self.effects[flip.case])
        once = {flip.case: flip for flip in flips if flip.effect != "fixed"}
        suspects = [flip for flip in self.suspects if flip.case not in failing]
        return sorted(once.values(), key=lambda flip: flip.effect) + suspects

    def _cells_of(self, group: int) -> Iterator[tuple[tuple[int, Metric], Cell]]:
        sample = self.sample.of_group(group).in_one_unit()
        effect = estimate(sample.scores)
        for metric in Metric:
            state = State(self._states[group, metric])
            if state is State.UNCHECKED or not (effect.count[metric] or state is State.REGRESSION):
                continue
            cases = len(np.unique(sample.case[~np.isnan(sample.scores[:, metric])]))
            cell = Cell(VERDICT_OF.get(state, "inconclusive"), cases, *sample.figures(metric))
            if cell.verdict == "pass" and _says_nothing(metric, cell, is_judged=bool(effect.count[Metric.ANSWER])):
                continue
            if cell.verdict == "pass" and metric.is_by_case and np.isnan(sample.candidate[:, metric]).all():
                continue  # Every replay broke off, so the recording stood in for it.
            cell.effect = sample.effect(metric)
            if state is not State.REGRESSION and effect.z[metric] <= -IMPROVED_Z and self._gate.has_baseline:
                has_fallen = (cell.candidate or 0) < (1 - MIN_GAIN) * (cell.baseline or 0)
                cell.improved = metric.kind is Kind.QUALITY or (metric.kind in (Kind.TAIL, Kind.MEDIAN) and has_fallen)
            if state is State.COARSE and np.isfinite(self._gate.rules.resolution[group, metric]):
                self._say_how_coarse(cell, group, metric)
            yield (group, metric), cell

    def _say_how_coarse(self, cell: Cell, group: int, metric: Metric) -> None:
        rules, harm, at = self._gate.rules, self._gate.estimates, (group, metric)
        bound, count = min(1.0, float(harm.bound[at])), float(harm.count[at])
        if metric.is_growth:
            left_open = math.expm1(float(rules.log_limit[at]) + LOG_RATIO_SCALE * bound)
            margin = min(0.5, float(rules.log_limit[at]) / LOG_RATIO_SCALE)  # Clipping shrinks the mean score.
        else:
            tolerance = float(rules.tolerance[at])
            left_open = min(1.0, bound * (1 + tolerance) + tolerance)
            margin = float(rules.resolution[at]) + tolerance / (1 + tolerance)
        cell.coarse, cell.not_ruled_out = True, round(left_open, 3)
        if margin > 0 and count:
            noise = max(0.0, (float(harm.error[at]) * count) ** 2 - PRIOR_SQUARES) / count
            cell.cases_needed = max(math.ceil(pairs_to_rule_out(margin, noise)), cell.cases + 1)

    def _harms(self, traffic_share: Callable[[Harm], float | None]) -> Iterator[Finding]:
        """Turn harms into findings, with trials last. Leave one out if a plainer finding has all its cases."""
        harms = self._gate.harms
        critical = {flip[:2] for harm in harms if harm.reason == "critical" for flip in harm.flips}
        counted = {flip[:2] for harm in harms if harm.reason != "trial" for flip in harm.flips}
        for harm in sorted(harms, key=lambda harm: harm.reason == "trial"):
            said = {"critical": set(), "trial": counted}.get(harm.reason, critical)
            share = traffic_share(harm) if harm.similar else None
            for metric in harm.metrics:
                shown = {flip[:2] for flip in harm.flips if flip.metric is metric}
                if not (shown and shown <= said):
                    yield self._finding(harm, metric, share)

    def _finding(self, harm: Harm, metric: Metric, share: float | None) -> Finding:
        if harm.reason in ("trial", "threshold"):
            summary = _change_in_words(metric, self._cells[harm.stratum, metric])
            summary += f"; {harm.grounds}" if harm.grounds else ""
        else:
            summary = _cases_in_words(harm, metric, self._gate)
        if share:
            summary += f", which is about {share:.1%} of traffic"
        if metric.kind is Kind.CHANGE:
            summary += f": {NOT_SHOWN_WORSE}"
        tool, field, label = harm.cohort[1:] if harm.cohort else (None, None, None)
        return Finding(metric.signal, metric.key, self._stratum_name(harm.stratum), summary, tool, field, label)

    def _improvement(self, group: int, metric: Metric) -> Finding:
        """Describe an improvement. Quality uses the net effect, as the arms' figures hide a fix to the recording."""
        cell = self._cells[group, metric]
        if metric.kind is Kind.QUALITY and cell.effect:
            summary = f"{metric.signal} improved in about {-cell.effect[0]:.0%} of cases, net of those that got worse"
        else:
            summary = _change_in_words(metric, cell)
        return Finding(metric.signal, metric.key, self._stratum_name(group), summary)

    def _breaches(self, policy: Policy) -> Iterator[Finding]:
        for group, metric, value, summary in breaches(policy.bounds, self.sample, self._strata):
            if value is None or not self._gate.rules.checked[metric]:
                self.unchecked_bounds.append(
                    f"a bound on {metric.signal} could not be checked: that signal is off or unmeasured"
                )
            else:
                for each in (group, SUITE):
                    self._cells.setdefault((each, metric), Cell("pass", 0, None, value)).verdict = "regression"
                yield Finding(metric.signal, metric.key, self._stratum_name(group), summary)

    def _mark_gaps(self) -> list[Gap]:
        """Make the cells that went unchecked inconclusive, and give the gaps in signals that block."""
        rules = self._gate.rules
        counted = effects(flip for flip in self.flips if rules.blocks[flip.metric])
        gaps = list(self._gate.coverage.gaps(rules, counted))
        for gap in gaps:
            metric = EVIDENCE[gap.signal][0]
            for group in (gap.stratum, SUITE):
                cell = self._cells.setdefault((group, metric), Cell("pass", 0, None, None))
                cell.verdict = worst([cell.verdict, "inconclusive"])
        return [gap for gap in gaps if rules.blocks[EVIDENCE[gap.signal][0]]]

    def _stratum_name(self, group: int) -> str | None:
        return None if group == SUITE else self._strata[group]

    def _signal(self, signal: Signal, policy: Policy) -> SignalResult:
        def result(group: int) -> GroupResult:
            cells = {m.key: self._cells[group, m] for m in Metric if m.signal == signal and (group, m) in self._cells}
            return GroupResult(worst(cell.verdict for cell in cells.values()), cells)

        results = {name: result(group) for group, name in enumerate(self._strata)}
        strata = {name: each for name, each in results.items() if each.measures}
        suite = result(SUITE)
        verdict = worst([suite.verdict, *(each.verdict for each in strata.values())])
        return SignalResult(verdict, suite.measures, "warn" if policy.action(signal) == "warn" else "block", strata)


def _says_nothing(metric: Metric, cell: Cell, is_judged: bool) -> bool:
    """Whether a passing cell would only be clutter, or would suggest that something was checked."""
    if metric is Metric.ANSWER_CHANGED and not is_judged:
        return (cell.baseline or 0) > 0.5  # With no judge, nothing is known of a model that rewords its answers.
    return metric.kind in (Kind.CHANGE, Kind.RATE) and not (cell.baseline or cell.candidate)


def _change_in_words(metric: Metric, cell: Cell) -> str:
    if cell.baseline is None:
        return f"{metric.label}: {metric.show(cell.candidate)}"
    return f"{metric.label} {metric.show(cell.baseline)} → {metric.show(cell.candidate)}"


def _cases_in_words(harm: Harm, metric: Metric, gate: Gate) -> str:
    cases = {flip.case for flip in harm.flips if flip.metric is metric}
    summary = f"{counted(len(cases), 'case')} {metric.harm}"
    if harm.reason == "similar":
        tried = len(gate.similar[harm.flips[0].case])
        return f"{summary}, and so did {len({flip.case for flip in harm.similar})} of {tried} similar traces"
    if harm.reason == "critical":
        if gate.rules.one_case_blocks:
            return f"{summary}, and under the prompt-edit preset one case fails the run"
        if cases.isdisjoint(gate.cases.incidents):
            return f"{summary}; one is enough when its ruling blames safety or the agent's own code"
        return f"{summary} in a pinned incident, where one case fails the run"
    return summary if metric.kind is Kind.CHANGE else f"{summary}, and {were_fixed(harm.fixed)}"
