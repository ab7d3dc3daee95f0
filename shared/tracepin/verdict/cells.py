"""Where each cell stands."""

from enum import IntEnum

import numpy as np

from tracepin.verdict.measures import SUITE, TWIN, Bools, Measure
from tracepin.verdict.rules import Rules
from tracepin.verdict.scores import Estimate


class State(IntEnum):
    """From best to worst."""

    UNCHECKED = 0  # switched off, or nothing was scored
    PASS = 1
    COARSE = 2  # a pass that could not rule out harm as large as the cell's resolution
    OPEN = 3
    ON_TRIAL = 4
    INCONCLUSIVE = 5
    REGRESSION = 6


class Cells:
    def __init__(self, rules: Rules) -> None:
        shape = rules.resolution.shape
        self.state = np.where(np.broadcast_to(rules.checked, shape), State.OPEN, State.UNCHECKED)
        # The harm beyond the tolerance, by the screen or else by the cell's trial.
        self.harm = Estimate(np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape))
        self._rules = rules

    @property
    def convicted(self) -> Bools:
        return np.asarray(self.state == State.REGRESSION)

    def record(self, where: Bools | tuple[int, int], harm: Estimate) -> None:
        self.harm.mean[where], self.harm.error[where], self.harm.count[where] = harm.mean, harm.error, harm.count

    def convict(self, group: int, measure: Measure) -> None:
        """A conviction marks the whole signal, in its group and in the suite."""
        self.state[[group, SUITE], measure] = State.REGRESSION
        if measure in TWIN and self.state[group, TWIN[measure]] != State.UNCHECKED:
            self.state[[group, SUITE], TWIN[measure]] = State.REGRESSION

    def worst_blocking(self) -> State:
        return State(np.where(self._rules.blocks, self.state, State.UNCHECKED).max())
