"""Written cases with no baseline. A case regresses on its `should`s when it misses them nearly every time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tracepin.verdict.batch import Batch, Side
from tracepin.verdict.cells import State
from tracepin.verdict.measures import SUITE, Floats, Ints, Measure, no_replays
from tracepin.verdict.sample import Sample
from tracepin.verdict.unpaired import UnpairedGate

RETRIES, MISSES_THAT_COUNT = 10, 9  # a case that misses half the time gets this far once in 190 runs


class WrittenGate(UnpairedGate):
    _retried = False

    def next_round(self) -> list[Batch]:
        if screen := super().next_round():
            return screen
        missed = np.flatnonzero(self.scores[:, Measure.ASSERTIONS] > 0)
        if self._retried or not len(missed):
            return []
        self._retried = True
        return [Batch("retry", np.tile(missed, RETRIES), (Side.CANDIDATE,), partial(self._read_retries, missed))]

    def read(self, batches: Sequence[Batch], results: Sequence[Sequence[Floats]]) -> None:
        super().read(batches, results)
        states, scores = self.cells.state[:, Measure.ASSERTIONS], self.scores[:, Measure.ASSERTIONS]
        for group in (*range(len(states) - 1), SUITE):
            own = scores if group == SUITE else scores[self.stratum == group]
            own = own[~np.isnan(own)]
            is_over = own.sum() > self.rules.tolerance[group, Measure.ASSERTIONS] * len(own)
            if len(own) and self.rules.checked[Measure.ASSERTIONS]:
                states[group] = State.PASS if not is_over else State.REGRESSION if self._retried else State.OPEN
        states[SUITE] = states.max()

    def sample(self) -> Sample:
        sample = super().sample()
        return replace(sample, baseline=no_replays(len(sample.case)))

    def _read_retries(self, missed: Ints, candidate: Floats) -> None:
        held = (candidate[:, Measure.ASSERTIONS] == 0).reshape(RETRIES, len(missed)).sum(axis=0)
        self.scores[missed, Measure.ASSERTIONS] = held <= RETRIES - MISSES_THAT_COUNT
