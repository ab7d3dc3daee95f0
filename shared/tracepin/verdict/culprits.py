"""The cases that show a regression most clearly."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from tracepin.verdict.gate import Gate
from tracepin.verdict.measures import IS_QUALITY, SUITE, Measure
from tracepin.verdict.sample import Sample
from tracepin.verdict.trials import CaseTrial
from tracepin.verdict.unpaired import UnpairedGate


class Culprit(NamedTuple):
    case: int
    measure: Measure
    worse: int
    pairs: int


def culprits(gate: Gate | UnpairedGate, sample: Sample) -> list[Culprit]:
    """Clearest first, taking the regressed measures in turn so that each is shown."""
    regressed = [measure for measure in Measure if gate.cells.convicted[SUITE, measure]]
    if isinstance(gate, Gate):
        regressed = [measure for measure in regressed if any(trial.measure == measure for trial in gate.convictions)]
    regressed.sort(key=lambda measure: not gate.rules.blocks[measure])
    by_measure = [list(_of_measure(gate, sample, measure)) for measure in regressed]
    return [culprit for rank in zip_longest(*by_measure) for culprit in rank if culprit]


def _of_measure(gate: Gate | UnpairedGate, sample: Sample, measure: Measure) -> Iterator[Culprit]:
    trials = [trial for trial in gate.convictions if trial.measure == measure] if isinstance(gate, Gate) else []
    cases = np.concatenate([sample.case, *(trial.cases for trial in trials)])
    scores = np.concatenate([sample.scores[:, measure], *(trial.scores for trial in trials)])
    cases, scores, size = cases[~np.isnan(scores)], scores[~np.isnan(scores)], len(gate.stratum)
    pairs, total, worse = (np.bincount(cases, weights, size) for weights in (None, scores, scores > 0))

    convicted = np.isin(np.arange(size), [trial.pool[0] for trial in trials if isinstance(trial, CaseTrial)])
    in_blamed_stratum = gate.cells.convicted[gate.stratum, measure]
    anywhere = any(trial.group == SUITE for trial in trials) or not in_blamed_stratum.any()
    least = 0 if IS_QUALITY[measure] else 0.5 * pairs
    shown = np.flatnonzero(convicted | ((total > least) & (in_blamed_stratum | anywhere)))
    for case in sorted(shown, key=lambda case: (not convicted[case], -total[case] / np.sqrt(pairs[case] + 1))):
        yield Culprit(int(case), measure, int(worse[case]), int(pairs[case]))
