"""The interface of a gate, which takes one candidate from replays to findings.

    while batches := gate.next_round():
        gate.read(batches, replay(batches))

The same seed and results always give the same rounds, so a gate is rebuilt from stored replays and never saved.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum

import numpy as np

from tracepin.model.metrics import Metric
from tracepin.model.replay import PAID_SIGNALS, Purpose
from tracepin.verdict.balance import Cohort, Flip, Harm
from tracepin.verdict.coverage import Coverage
from tracepin.verdict.rows import Floats, Ints
from tracepin.verdict.rules import SUITE, Rules
from tracepin.verdict.sample import Sample
from tracepin.verdict.scores import MeanScores

CACHE_DEPTH = 5  # So many baseline replays are kept of each case.
STORED_REPLAYS = 3  # `store-baseline` makes so many of each case.


class Side(Enum):
    CANDIDATE = "candidate"
    BASELINE = "baseline"


PAIR = (Side.CANDIDATE, Side.BASELINE)


@dataclass(frozen=True)
class Batch:
    """Cases to replay once on each side. `read` then takes the results, as one array of rows for each side."""

    purpose: Purpose
    cases: Ints
    sides: tuple[Side, ...]
    read: Callable[..., None]
    paid_checks: Collection[str] = PAID_SIGNALS  # Checks that cost a call are made only for these signals.


@dataclass(frozen=True)
class Cases:
    """What a gate knows of its cases beside their replays. They are numbered from 0."""

    stratum: Ints  # Each case's stratum, also numbered from 0.
    repeated: Collection[int] = ()  # These have a `must` of their own.
    incidents: Collection[int] = ()
    cohorts: Callable[[], Sequence[Cohort]] = list  # It reads every case, so it is called only when that matters.
    # This finds more unpinned traffic like a case, and like those similar cases that broke too. It numbers them
    # after the suite's own cases.
    similar: Callable[[int, list[int]], list[int]] = lambda *_: []


class State(IntEnum):
    """The test state of one metric in one group, ordered from best to worst."""

    UNCHECKED = 0  # It is switched off, or nothing was scored.
    PASS = 1
    COARSE = 2  # It passes, but harm as large as the cell's resolution was not ruled out.
    OPEN = 3
    ON_TRIAL = 4
    INCONCLUSIVE = 5
    REGRESSION = 6


class Gate(ABC):
    has_baseline = False

    def __init__(self, cases: Cases, rules: Rules) -> None:
        self.cases, self.rules = cases, rules
        shape = rules.resolution.shape
        self.state = np.where(np.broadcast_to(rules.checked, shape), State.OPEN, State.UNCHECKED)
        # These estimate each cell's harm beyond its tolerance, by the screen or else by its trial.
        self.estimates = MeanScores(np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape))
        self.coverage = Coverage(cases.stratum)
        self.is_cut_short = False
        self.harms: list[Harm] = []  # These are the regressions that have been declared.
        self.similar: dict[int, list[int]] = {}  # The traffic that was replayed beside each case.

    @property
    def has_discarded_cache(self) -> bool:
        return False

    @property
    def has_run_out(self) -> bool:
        """Whether it has too few spare replays left for a trial to go on."""
        return False

    @abstractmethod
    def next_round(self) -> list[Batch]:
        """Give the batches to replay next, or none once the verdict stands."""

    @abstractmethod
    def sample(self) -> Sample:
        """Give the first replay of each case, with what it was compared to."""

    @abstractmethod
    def flips(self) -> list[Flip]:
        """List the cases that broke, were fixed or changed."""

    def read(self, batches: Sequence[Batch], results: Sequence[Sequence[Floats]]) -> None:
        for batch, rows in zip(batches, results, strict=True):
            batch.read(*rows)

    def cut_short(self) -> None:
        """Note that the run ends here, and that the last round was read with some of its replays missing."""
        self.is_cut_short = True

    def suspects(self) -> list[Flip]:
        """List the cases that look worse or changed, and were neither confirmed nor cleared."""
        return []

    def final_states(self) -> Ints:
        return self.state

    def declare(self, harm: Harm) -> None:
        """Declare a regression, replacing any earlier form of the same finding."""
        self.harms = [*(other for other in self.harms if other.identity != harm.identity), harm]
        for metric in harm.metrics:
            self.state[[harm.stratum, SUITE], metric] = State.REGRESSION

    @property
    def has_regressed(self) -> bool:
        return any(self.rules.blocks[metric] for harm in self.harms for metric in harm.metrics)

    def _repeats(self, done: Ints, broke_a_must: Ints, read: Callable[..., None], wanted: Ints | None = None) -> Batch:
        """Plan the further replays of cases with a `must` of their own, since one break in several is a regression."""
        wanted = np.zeros_like(done) if wanted is None else wanted
        if self.rules.checked[Metric.ASSERTIONS]:
            repeated = np.setdiff1d(np.fromiter(self.cases.repeated, int), broke_a_must)
            wanted[repeated] = np.maximum(wanted[repeated], self.rules.repeats)
        cases = np.repeat(np.arange(len(done)), (wanted - done).clip(min=0))
        return Batch("retry", cases, (Side.CANDIDATE,), lambda rows: read(cases, rows), ["assertions"])
