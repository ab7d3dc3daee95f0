"""Tracks which signals were really checked in which cases. What was not checked never passes."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tracepin.model.metrics import SIGNALS, Metric, Signal
from tracepin.verdict.balance import Effect
from tracepin.verdict.rows import METRICS, OUTPUT_LENGTH, Bools, Floats, Ints, Mark, is_marked
from tracepin.verdict.rules import Rules

MAX_UNCHECKED_SHARE = 0.1  # Of a stratum. One case is always forgiven, unless it is the only one.
# A good judge follows the order of the sides in about a tenth of pairs, so a stratum must be clearly over this share.
USUAL_UNDECIDED_SHARE, UNDECIDED_Z = 0.15, 3
# A signal counts as checked when any of these metrics was scored.
EVIDENCE: dict[Signal, list[Metric]] = {
    "answer": [Metric.ANSWER, Metric.ANSWER_CHANGED],
    "tools": [Metric.TOOLS],
    "assertions": [Metric.ASSERTIONS],
    "errors": [Metric.ERRORS],
    "latency": [Metric.LATENCY_P50],
    "tokens": [Metric.OUTPUT_TOKENS],
}


class Gap(NamedTuple):
    """A signal that went unchecked in too much of a stratum."""

    stratum: int
    signal: Signal
    cases: list[int]
    tried: int


class Coverage:
    def __init__(self, stratum: Ints) -> None:
        self._stratum = stratum
        self._checked = np.zeros((len(stratum), len(SIGNALS)), bool)
        self._tried = np.zeros(len(stratum), bool)
        self._replayed = np.zeros(len(stratum), bool)
        self._undecided = np.zeros(len(stratum), int)  # This counts the undecided pairs, less the other ones.

    def read(self, cases: Ints, candidate: Floats, scores: Floats, optional: Bools | bool = False) -> None:
        """Note what some pairs checked. `optional` marks each pair's metrics that need no baseline figure."""
        pinned = cases < len(self._stratum)
        scored = (~np.isnan(scores) | optional) & ~np.isnan(_figures_of(candidate))
        unfinished = is_marked(candidate, Mark.UNFINISHED)
        scored[:, [*EVIDENCE["answer"], *EVIDENCE["tokens"]]] &= ~unfinished[:, None]
        scored[candidate[:, Metric.ERRORS] > 0, Metric.TOOLS] = False
        checked = {signal: scored[:, metrics].any(axis=1) for signal, metrics in EVIDENCE.items()}
        checked["answer"] |= is_marked(candidate, Mark.NEEDS_NO_ANSWER)
        checked["tools"] |= is_marked(candidate, Mark.NEEDS_NO_TOOLS)
        checked["latency"] |= is_marked(candidate, Mark.INTENDED_CALLS)
        checked["tokens"] |= is_marked(candidate, Mark.INTENDED_CALLS)
        checked["assertions"] |= np.isnan(candidate[:, Metric.ASSERTIONS])  # One that fails to run is reported apart.
        checked["assertions"] &= ~is_marked(candidate, Mark.SKIPPED_ASSERTIONS)
        np.logical_or.at(self._checked, cases[pinned], np.stack(list(checked.values()), axis=1)[pinned])
        self._tried[cases[pinned]] = True
        self._replayed[cases[pinned & ~np.isnan(scores[:, Metric.ERRORS])]] = True

    def read_rulings(self, cases: Ints, candidate: Floats) -> None:
        """Count the undecided rulings among replays that the judge was asked about in both orders."""
        pinned = cases < len(self._stratum)
        np.add.at(self._undecided, cases[pinned], np.where(is_marked(candidate, Mark.UNDECIDED)[pinned], 1, -1))

    def worth_retrying(self, rules: Rules) -> list[int]:
        """List the cases that a further pair may check. One that the provider refuses would only be refused again."""
        return [int(case) for case in np.flatnonzero(self._unchecked(rules).any(axis=1) & self._replayed)]

    def gaps(self, rules: Rules, effects: Mapping[int, Effect]) -> Iterator[Gap]:
        unchecked = self._unchecked(rules)
        for case, effect in effects.items():
            if effect == "broken":  # It counts against the candidate already.
                unchecked[case] = False
            elif effect == "fixed":  # A baseline that breaks off has no time to compare with.
                unchecked[case, SIGNALS.index("latency")] = False
        for stratum in np.unique(self._stratum[unchecked.any(axis=1)]).tolist():
            members = self._stratum == stratum
            tried = int((members & self._tried).sum())
            for signal, column in zip(SIGNALS, unchecked.T, strict=True):
                cases = np.flatnonzero(column & members).tolist()
                if len(cases) > max(1, MAX_UNCHECKED_SHARE * tried) or len(cases) == tried:
                    yield Gap(stratum, signal, cases, tried)

    def undecided(self, effects: Mapping[int, Effect]) -> list[int]:
        """List the cases left undecided because the judge's preference followed the order of the two sides."""
        return [case for case in np.flatnonzero(self._undecided > 0).tolist() if case not in effects]

    def undecided_gaps(self, undecided: list[int]) -> Iterator[Gap]:
        for stratum in np.unique(self._stratum[undecided]).tolist():
            cases = [case for case in undecided if self._stratum[case] == stratum]
            tried = int(((self._stratum == stratum) & self._tried).sum())
            usual = USUAL_UNDECIDED_SHARE * tried
            margin = UNDECIDED_Z * np.sqrt(usual * (1 - USUAL_UNDECIDED_SHARE))
            if len(cases) > usual + margin or len(undecided) == self._tried.sum():
                yield Gap(stratum, "answer", cases, tried)

    def _unchecked(self, rules: Rules) -> Bools:
        wanted = np.array([rules.checked[metrics[0]] for metrics in EVIDENCE.values()])
        return np.asarray(~self._checked & wanted & self._tried[:, None])


def _figures_of(candidate: Floats) -> Floats:
    figures = candidate[:, :METRICS].copy()
    figures[:, Metric.OUTPUT_TOKENS] = candidate[:, OUTPUT_LENGTH]
    return figures
