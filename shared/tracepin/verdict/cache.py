"""Each case's latest baseline replays. They guide the search for regressions, and never convict."""

import numpy as np

from tracepin.verdict.measures import RECORDED, SEQUENCES, Bools, Floats, Ints, Measure, took_place

DEPTH = 3


class BaselineCache:
    def __init__(self, replays: Floats) -> None:
        self.replays = replays  # by case, newest first
        self.anchors = _anchors(replays)
        self.discarded = False

    def remember(self, cases: Ints, replays: Floats) -> None:
        happened = took_place(replays)
        cases, replays = cases[happened], replays[happened]
        while len(cases):  # a case that comes twice is stored twice
            once, first = np.unique(cases, return_index=True)
            self.replays[once] = np.concatenate([replays[first, None], self.replays[once, :-1]], axis=1)
            cases, replays = np.delete(cases, first), np.delete(replays, first, axis=0)
        self.anchors = _anchors(self.replays)  # a new array: trials hold on to the one that they began with

    def discard(self) -> None:
        self.replays[:] = np.nan
        self.anchors, self.discarded = _anchors(self.replays), True

    def lacking(self, cases: Ints) -> Ints:
        return np.asarray(DEPTH - took_place(self.replays[cases]).sum(axis=1))

    def unsettled(self, cases: Ints) -> Bools:
        """No baseline replay follows the recording, and there are too few of them to name an anchor."""
        follows = (self.replays[cases, :, Measure.TOOLS] == RECORDED).any(axis=1)
        return np.asarray((self.lacking(cases) > 0) & ~follows)


def _anchors(replays: Floats) -> Floats:
    """The sequence that two of three replays share, where none follows the recording."""
    sequences = replays[..., SEQUENCES]
    first, second, third = sequences.swapaxes(0, 1)
    shared = np.where((first == second) | (first == third), first, np.where(second == third, second, RECORDED))
    return np.where((sequences > RECORDED).all(axis=1), shared, RECORDED)
