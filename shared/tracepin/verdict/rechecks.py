"""Recheck the screen's surprises with single replays, so that flaky cases are cleared before they cost pairs.

A flagged replay is evidence for one of two accounts. Either the case is flaky, and both arms give such a replay at one
rate, or it has flipped, and the candidate gives it far more often. Every replay of the case, cached ones included,
moves the odds between the two. These odds only choose what is followed up, so they cannot cause a regression.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tracepin.model.metrics import Metric
from tracepin.verdict.balance import Flip
from tracepin.verdict.coverage import Coverage
from tracepin.verdict.follow_up import Claim, Flag, FollowUps
from tracepin.verdict.gate import Batch, Side
from tracepin.verdict.rows import COLUMNS, Bools, Floats, Ints, only_rules
from tracepin.verdict.scores import BY_CASE, score

# The rates at which an unchanged case gives the flagged kind of replay, and the share of cases that has each.
FLAKY_RATES, FLAKY_SHARES = np.array([0.04, 0.25, 0.5, 0.75, 0.96]), np.array([0.38, 0.07, 0.1, 0.07, 0.38])
# The same for a flipped case, whose candidate and baseline have a rate each.
FLIPPED_RATES, FLIPPED_SHARES = np.array([[0.95, 0.95, 0.5], [0.04, 0.25, 0.04]]), np.array([0.7, 0.15, 0.15])
CLEARED_ODDS, BOTH_ARMS_ODDS, LAST_ROUND_ODDS, FOLLOWED_ODDS = 1, 4, 8, 100
MAX_ROUNDS = 3
ONE_SIDED_RATIO = 2
MANY_CASES, MOST = 20, 0.8
JUDGED = [Metric.ANSWER, Metric.TOOLS]
SIDES = (Side.CANDIDATE, Side.BASELINE)
CANDIDATE, BASELINE = range(len(SIDES))
RECORDING = np.zeros(COLUMNS, np.float32)  # It is no better or worse than itself, and misses no rule.
SAME_SIGNAL = np.array([[other.signal == metric.signal for other in BY_CASE] for metric in Metric])


class Suspects(NamedTuple):
    """What the screen flagged. Each entry has all its case's replays on both arms, which are NaN where it has fewer."""

    case: Ints
    claims: Sequence[Claim]
    candidate: Floats
    baseline: Floats
    usual: Floats  # A baseline replay against which the claim showed.


class Rechecks:
    """The rechecks of one wave of the screen."""

    def __init__(self, suspects: Suspects, coverage: Coverage) -> None:
        self._case, self._claims, self._usual, self._coverage = suspects.case, suspects.claims, suspects.usual, coverage
        self._metric, self._direction, self._rule = np.array(suspects.claims, int).reshape(-1, len(Claim._fields)).T
        self._first, self._rounds = suspects.candidate[:, 0], 0
        self._turned: list[int] = []  # These cases showed something else than they were flagged for.
        self._is_open = np.ones(len(self._case), bool)
        self._is_unmeasured = np.zeros(len(self._case), bool)
        # These count, for each arm and suspect, the replays that were measured and those like the flagged one.
        self._measured, self._alike = np.zeros((2, len(SIDES), len(self._case)), int)
        everyone = np.arange(len(self._case))
        for side, replays in enumerate((suspects.candidate, suspects.baseline)):
            for rows in replays.swapaxes(0, 1):
                self._count(side, everyone, rows)
        self._is_like_recording, _ = self._compare(everyone, np.tile(RECORDING, (len(everyone), 1)))
        # The surprise is on the arm that is less well known. The recording vouches for the arm that is like it.
        known = self._measured + np.array([self._is_like_recording, ~self._is_like_recording])
        self._surprising = np.where(known[CANDIDATE] <= known[BASELINE], CANDIDATE, BASELINE)
        self.slips = self._set_aside_slips()

    @property
    def open_cases(self) -> set[int]:
        return set(self._case[self._is_open].tolist())

    def unsettled(self) -> list[Flip]:
        """List the claims of harm that are still open."""
        return [flag.as_flip() for flag in self._flags(self._is_open & (self._direction > 0))]

    def settle(self, follow_ups: FollowUps, has_regressed: Bools) -> None:
        """Close the suspects whose odds are clear, and hand on those that are to be followed up.

        On a metric that `has_regressed` already, one recheck is enough.
        """
        odds, is_last = self._odds(), self._rounds >= np.where(has_regressed[self._metric], 1, MAX_ROUNDS)
        is_followed = odds >= np.where(is_last | self._is_widespread(odds), LAST_ROUND_ODDS, FOLLOWED_ODDS)
        is_followed = self._is_open & (is_followed | self._is_unmeasured)
        self._is_open &= ~is_followed & (odds >= CLEARED_ODDS) & ~is_last
        follow_ups.flag(self._flags(is_followed))
        follow_ups.look_at(self._turned)
        self._turned = []

    def plan(self) -> list[Batch]:
        """Plan a replay of each open case on the arm that surprised, and if it did so again, on the other arm too."""
        needs_both = (self._odds() >= BOTH_ARMS_ODDS) & (self._rounds > 0)
        self._rounds += 1
        batches = []
        for side, name in enumerate(SIDES):
            if len(cases := np.unique(self._case[self._is_open & (needs_both | (self._surprising == side))])):
                batches.append(Batch("recheck", cases, (name,), partial(self._read, side, cases)))
        return batches

    def _is_widespread(self, odds: Floats) -> Bools:
        """Mark the claims that many cases make and nearly all have repeated. Flakiness does not do that."""
        kinds = 2 * self._metric + (self._direction > 0)
        rechecked, repeated = (np.bincount(kinds, self._is_open & each) for each in (True, odds >= LAST_ROUND_ODDS))
        return np.asarray((self._rounds > 0) & (repeated >= np.maximum(MANY_CASES, MOST * rechecked))[kinds])

    def _set_aside_slips(self) -> list[Flag]:
        """Set aside the cases that look fixed only because the baseline fell short of the recording.

        They are slips of the baseline, unless they far outnumber the candidate's, or some other case proves to have
        flipped. Until then they are not worth a call.
        """
        is_judged = np.isin(self._metric, JUDGED)
        is_slip = is_judged & (self._direction < 0) & self._is_like_recording
        of_candidate = is_judged & (self._direction > 0) & ~self._is_like_recording
        if is_slip.sum() > ONE_SIDED_RATIO * of_candidate.sum():
            return []
        self._is_open &= ~is_slip
        return self._flags(is_slip & (self._odds() >= CLEARED_ODDS))

    def _flags(self, chosen: Bools) -> list[Flag]:
        columns = np.arange(len(chosen)), self._case, self._alike[CANDIDATE], self._measured[CANDIDATE]
        rows = np.stack(columns, axis=1)[chosen].tolist()
        return [Flag(case, self._claims[suspect], alike, measured) for suspect, case, alike, measured in rows]

    def _read(self, side: int, cases: Ints, rows: Floats) -> None:
        suspects = np.flatnonzero(self._is_open & np.isin(self._case, cases))
        rows = rows[cases.searchsorted(self._case[suspects])]
        # A replay that shows nothing must not clear a case, so pairs look into it.
        self._is_unmeasured[suspects] |= ~self._count(side, suspects, rows)
        if side == CANDIDATE:
            scores = score(rows, self._usual[suspects])
            self._coverage.read(self._case[suspects], rows, scores)
            # A replay that erred may have hidden a broken case, and one that is ruled both ways needs a direct ruling.
            first, again = self._first[suspects][:, JUDGED], rows[:, JUDGED]
            is_hiding = (np.isnan(first) & (again > 0) & (scores[:, JUDGED] > 0)) | (first * again < 0)
            self._turned += self._case[suspects[is_hiding.any(axis=1)]].tolist()

    def _count(self, side: int, suspects: Ints, rows: Floats) -> Bools:
        is_alike, is_measured = self._compare(suspects, rows)
        self._alike[side, suspects] += is_alike
        self._measured[side, suspects] += is_measured
        return is_measured

    def _compare(self, suspects: Ints, rows: Floats) -> tuple[Bools, Bools]:
        """Say of each replay whether it leaves the usual one as the flagged one did, and whether it was measured."""
        rule = self._rule[suspects]
        scores = score(only_rules(rows, rule), only_rules(self._usual[suspects], rule))[:, BY_CASE]
        scores = np.where(SAME_SIGNAL[self._metric[suspects]], scores * self._direction[suspects, None], np.nan)
        return np.asarray((scores > 0).any(axis=1)), np.asarray(~np.isnan(scores).all(axis=1))

    def _odds(self) -> Floats:
        """Give the odds that each case has flipped. The recording tells of a flaky case's rate, as a replay would."""

        def likelihood(side: int, rates: Floats) -> Floats:
            alike, measured = self._alike[side, :, None], self._measured[side, :, None]
            return np.asarray(rates**alike * (1 - rates) ** (measured - alike))

        shares = FLAKY_SHARES * np.where(self._is_like_recording[:, None], FLAKY_RATES, 1 - FLAKY_RATES)
        flaky = (shares * likelihood(CANDIDATE, FLAKY_RATES) * likelihood(BASELINE, FLAKY_RATES)).sum(axis=1)
        flipped = likelihood(CANDIDATE, FLIPPED_RATES[CANDIDATE]) * likelihood(BASELINE, FLIPPED_RATES[BASELINE])
        return np.asarray(flipped @ FLIPPED_SHARES * shares.sum(axis=1) / flaky)
