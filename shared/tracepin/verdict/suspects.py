"""Single cases that looked worse in the screen. Two more bad replays send one to trial."""

from functools import partial

import numpy as np

from tracepin.verdict.batch import Batch, Side
from tracepin.verdict.cache import BaselineCache
from tracepin.verdict.cells import Cells
from tracepin.verdict.measures import QUALITY, Bools, Floats, Ints, Measure
from tracepin.verdict.rules import Rules
from tracepin.verdict.scores import mean_score
from tracepin.verdict.screen import Screen

SUSPECT_SCORE = 0.5
RETRIES = 2


class Suspects:
    def __init__(self, screen: Screen, cache: BaselineCache, cells: Cells, rules: Rules) -> None:
        self._screen, self._cache, self._cells, self._rules = screen, cache, cells, rules
        self._pending = np.zeros((len(screen.case), QUALITY.stop), bool)  # by draw and measure
        self.awaiting_trial: dict[tuple[int, Measure], None] = {}  # cases and measures, in order

    def name(self, draws: Ints) -> None:
        cases, candidate = self._screen.case[draws], self._screen.candidate[draws]
        suspect = self._looks_worse(draws, candidate)
        # Where the baseline has left the recording too, the score is 0 until an anchor says what it does instead.
        latest = self._cache.replays[cases, 0, Measure.TOOLS]
        suspect[:, Measure.TOOLS] |= self._cache.unsettled(cases) & (abs(candidate[:, Measure.TOOLS] - latest) > 0)
        self._pending[draws] = suspect & self._rules.one_case_counts[self._screen.stratum[draws]]

    def plan(self) -> list[Batch]:
        self._pending &= ~self._cells.convicted[self._screen.stratum, QUALITY]
        short = np.unique(self._screen.case[self._pending[:, Measure.TOOLS]])
        short = short[self._cache.unsettled(short)]
        top_up = np.repeat(short, self._cache.lacking(short))
        batches = [Batch("top-up", top_up, (Side.BASELINE,), partial(self._cache.remember, top_up))]
        for judged in (True, False):
            draws = np.flatnonzero(self._pending.any(axis=1) & (self._pending[:, Measure.ANSWER] == judged))
            cases = np.tile(self._screen.case[draws], RETRIES)
            batches.append(Batch("retry", cases, (Side.CANDIDATE,), partial(self._read_retries, draws), judged))
        return batches

    def unsettled(self) -> list[tuple[int, Measure]]:
        """The cases, with their measures, that are yet to be retried or tried."""
        pending = [(int(self._screen.case[draw]), Measure(measure)) for draw, measure in np.argwhere(self._pending)]
        return [*pending, *self.awaiting_trial]

    def _read_retries(self, draws: Ints, candidate: Floats) -> None:
        again = self._looks_worse(np.tile(draws, RETRIES), candidate).reshape(RETRIES, len(draws), -1).all(axis=0)
        for index, measure in np.argwhere(self._pending[draws] & again):
            self.awaiting_trial[int(self._screen.case[draws[index]]), Measure(measure)] = None
        self._pending[draws] = False

    def _looks_worse(self, draws: Ints, candidate: Floats) -> Bools:
        anchors = self._cache.anchors[self._screen.case[draws]]
        return mean_score(candidate, self._screen.controls[draws], anchors)[:, QUALITY] > SUSPECT_SCORE
