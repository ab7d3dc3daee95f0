"""`--no-baseline`: one replay a case, held against fixed thresholds. It has no false-alarm guarantee."""

from collections.abc import Sequence

import numpy as np

from tracepin.policy import Thresholds
from tracepin.verdict.batch import Batch, Side
from tracepin.verdict.cache import BaselineCache
from tracepin.verdict.cells import Cells, State
from tracepin.verdict.measures import IS_QUALITY, SEQUENCES, SUITE, Floats, Ints, Measure, no_replays, took_place
from tracepin.verdict.rules import Rules
from tracepin.verdict.sample import Sample
from tracepin.verdict.scores import mean_score


class UnpairedGate:
    def __init__(self, stratum: Ints, controls: Floats, stored: bool, rules: Rules, thresholds: Thresholds) -> None:
        """`controls` holds each case's recording as a replay or, when `stored`, its stored baseline replays."""
        self.stratum, self.controls, self.rules, self.cells = stratum, controls, rules, Cells(rules)
        self.candidate = no_replays(len(stratum))
        self.scores = no_replays(len(stratum))
        self._stored, self._thresholds, self._planned = stored, thresholds, False

    def next_round(self) -> list[Batch]:
        if self._planned:
            return []
        self._planned = True
        return [Batch("screen", np.arange(len(self.stratum)), (Side.CANDIDATE,), self._judge)]

    def read(self, batches: Sequence[Batch], results: Sequence[Sequence[Floats]]) -> None:
        batches[0].read(*results[0])

    def sample(self) -> Sample:
        cases = np.flatnonzero(took_place(self.candidate))
        return Sample(cases, self.stratum[cases], self.candidate[cases], self.controls[cases, 0], self.scores[cases])

    def _judge(self, candidate: Floats) -> None:
        self.candidate = candidate
        self.scores = mean_score(candidate, self.controls, BaselineCache(self.controls).anchors)
        if not self._stored:  # against a single recording, a better answer does not make up for a worse one
            self.scores[:, IS_QUALITY] = self.scores[:, IS_QUALITY].clip(min=0)
        self.scores[:, Measure.LATENCY_P95] = np.nan
        state = self.cells.state
        for measure in (measure for measure in Measure if self.rules.checked[measure]):
            state[SUITE, measure] = self._weigh(SUITE, measure)
            for group in range(len(state) - 1):
                own = self._weigh(group, measure)  # a stratum alone is too few cases for these thresholds
                state[group, measure] = min(own, state[SUITE, measure])

    def _weigh(self, group: int, measure: Measure) -> State:
        scores = self.scores[:, measure] if group == SUITE else self.scores[self.stratum == group, measure]
        scores = scores[~np.isnan(scores)].astype(float)
        if not len(scores):
            return State.UNCHECKED
        limits, tolerated = self._thresholds, self.rules.tolerance[group, measure] * len(scores)
        if not IS_QUALITY[measure]:
            over = self._median_log_ratio(group, measure) > self.rules.log_limit[group, measure]
        elif SEQUENCES.start <= measure < SEQUENCES.stop:
            over = scores.sum() > max(round((1 - limits.tool_accuracy) * len(scores), 6), tolerated)
        else:
            # A few cases are forgiven for noise, but never most of a small suite.
            forgiven = min(limits.worse_cases, len(scores) // 2)
            over = scores.sum() > max(forgiven, limits.worse_share * len(scores), tolerated)
        return State.REGRESSION if over else State.PASS

    def _median_log_ratio(self, group: int, measure: Measure) -> float:
        cases = ~np.isnan(self.scores[:, measure]) & ((self.stratum == group) | (group == SUITE))
        return float(np.median(self.candidate[cases, measure] - np.nanmean(self.controls[cases, :, measure], axis=1)))
