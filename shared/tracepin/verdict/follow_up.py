"""Follow up single cases with fresh pairs, to tell those that really flipped from those that are only flaky.

A claim says that a case is worse, or better, on one metric. Both directions are treated exactly alike, since the
fixed cases are what churn is estimated from. A claim gains a point for each pair that shows it, loses one for each
tie and three for each pair against it. That is close to the logarithm of the odds that the case has flipped.

Where many cases make the same claim, a sample of them goes first. If nearly all of those hold, the others are presumed
to hold too, so long as nothing has spoken against them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from tracepin.model.metrics import Kind, Metric
from tracepin.model.replay import PAID_SIGNALS, Purpose
from tracepin.verdict.balance import Flip
from tracepin.verdict.coverage import Coverage
from tracepin.verdict.gate import PAIR, Batch
from tracepin.verdict.rows import METRICS, RULE_BITS, Bools, Floats, Ints, Mark, bits, is_marked
from tracepin.verdict.rules import Rules
from tracepin.verdict.scores import BY_CASE, score

FIRST_PAIRS, MAX_ROUNDS, MAX_UNMEASURED_PAIRS = 2, 4, 4
MAX_TOP_UPS, MANY_TOP_UPS = 3, 10
MIN_POINTS, PROMISING_POINTS, MAX_HEAD_START = 3, 2, 2
FALSE_SHARE = 0.05  # About this share of the confirmed flips may be flaky cases.
# A flipped case shows its flip in this share of pairs, and a case that is a coin toss in at least that share.
FLIPPED_RATE, FLAKY_RATE = 0.85, 0.25
SAMPLED_CASES, HELD_SHARE = 30, 0.8
MANY_PLAIN, PLAIN_SHARE = 6, 0.25


class Claim(NamedTuple):
    metric: Metric
    direction: int
    rule: int = 0

    @property
    def opposite(self) -> "Claim":
        return Claim(self.metric, -self.direction, self.rule)

    def matters(self, rules: Rules) -> bool:
        """Say whether the policy cares. A return to the recording is no change for the worse, and no fix either."""
        return bool(rules.checked[self.metric]) and (self.direction > 0 or self.metric.kind is Kind.QUALITY)


class Flag(NamedTuple):
    """A claim that the screen and its rechecks make of a case."""

    case: int
    claim: Claim
    agreeing: int  # Of the candidate's replays, so many showed it.
    replays: int

    @property
    def head_start(self) -> int:
        """The points that keep the claim standing through its first pairs. They never count toward confirming it."""
        return min(MAX_HEAD_START, self.agreeing) if self.agreeing == self.replays else 1

    def as_flip(self) -> Flip:
        return Flip(self.case, self.claim.metric, self.claim.direction, self.agreeing, self.replays, self.claim.rule)


def claims_shown(candidate: Floats, baseline: Floats, scores: Floats, least: float = 0) -> Iterator[tuple[int, Claim]]:
    """List the claims that each pair supports with a score beyond `least`, each with the pair's index."""
    for place, column in np.argwhere(abs(scores[:, BY_CASE]) > least).tolist():
        if (metric := BY_CASE[column]) is not Metric.ASSERTIONS:
            yield place, Claim(metric, 1 if scores[place, metric] > 0 else -1)
    missed, missed_before = bits(candidate, Metric.ASSERTIONS), bits(baseline, Metric.ASSERTIONS)
    for place in np.flatnonzero((missed != missed_before) & ~np.isnan(scores[:, Metric.ASSERTIONS])).tolist():
        for rule in (1 << bit for bit in range(RULE_BITS) if (missed[place] ^ missed_before[place]) >> bit & 1):
            yield place, Claim(Metric.ASSERTIONS, 1 if missed[place] & rule else -1, rule)


@dataclass(slots=True)
class _Record:
    """The tally of one case's fresh pairs, and the claims that they support."""

    flagged: dict[Claim, Flag] = field(default_factory=dict)
    shown: Counter[Claim] = field(default_factory=Counter)
    measured: Counter[Metric] = field(default_factory=Counter)
    asked: Counter[str] = field(default_factory=Counter)  # The pairs in which each signal was to be checked.
    pairs: int = 0
    rounds: int = 0
    critical: int = 0
    live: dict[Claim, int] = field(default_factory=dict)  # The claims that still stand, with their points.
    confirmed: set[Claim] = field(default_factory=set)
    presumed: set[Claim] = field(default_factory=set)
    dropped: set[Claim] = field(default_factory=set)

    def weigh(self, rules: Rules) -> None:
        self.live = {}
        for claim in sorted(self.flagged.keys() | self.shown.keys()):
            points = 2 * self.shown[claim] - self.measured[claim.metric] - 2 * self.shown[claim.opposite]
            head_start = flag.head_start if (flag := self.flagged.get(claim)) else 0
            if claim.matters(rules) and points + head_start > 0:
                self.live[claim] = points

    def open_claims(self) -> list[Claim]:
        """List the claims that need more pairs. Only a promising one gets the last round."""
        return [
            claim
            for claim, points in self.live.items()
            if self.rounds < MAX_ROUNDS - (points < PROMISING_POINTS)
            and claim not in self.confirmed | self.presumed | self.dropped
            and not self.is_unmeasured(claim)
        ]

    def next_pairs(self, claims: list[Claim], needed: int) -> int:
        """Choose how many more pairs to replay: a few to clear a flaky case, or spare ones to save a round."""
        points = max(self.live[claim] for claim in claims)
        if points < PROMISING_POINTS:
            return FIRST_PAIRS + self.rounds
        if not self.rounds:
            return FIRST_PAIRS
        return max(1, needed - points) + 2 * self.rounds - 1

    def flips(self, case: int) -> Iterator[Flip]:
        return (self.as_flip(case, claim) for claim in self.live if claim in self.confirmed or claim in self.presumed)

    def as_flip(self, case: int, claim: Claim) -> Flip:
        shown, measured = self.shown[claim], self.measured[claim.metric]
        if not measured:
            return self.flagged[claim].as_flip()
        return Flip(case, claim.metric, claim.direction, shown, measured, claim.rule, 2 * self.critical > shown)

    def is_opposed(self, claim: Claim) -> bool:
        return self.shown[claim] < self.measured[claim.metric]

    def is_plain(self, claim: Claim) -> bool:
        """Say whether a recheck repeated a claim, and its first pairs all showed it."""
        is_repeated = claim in self.flagged and self.flagged[claim].head_start == MAX_HEAD_START
        return is_repeated and self.shown[claim] >= FIRST_PAIRS and not self.is_opposed(claim)

    def is_unmeasured(self, claim: Claim) -> bool:
        return self.asked[claim.metric.signal] >= MAX_UNMEASURED_PAIRS and not self.measured[claim.metric]


class FollowUps:
    def __init__(self, rules: Rules, coverage: Coverage, rng: np.random.Generator) -> None:
        self._rules, self._coverage, self._rng = rules, coverage, rng
        self._records: dict[int, _Record] = defaultdict(_Record)
        self._to_look_at: dict[int, None] = {}
        self._sampled: dict[Claim, set[int]] = defaultdict(set)
        self._may_presume_harm = True
        self._top_ups: Counter[int] = Counter()
        self._topped_up: list[int] = []  # These are from the latest round.
        self._opposing = self._flagged_pairs = 0
        self.cases: Ints = np.empty(0, int)  # These two have an entry for each fresh pair.
        self.scores: Floats = np.empty((0, METRICS), np.float32)

    @property
    def has_pending_first_pairs(self) -> bool:
        return bool(self._to_look_at)

    def flag(self, flags: Iterable[Flag]) -> None:
        for flag in flags:
            record = self._records[flag.case]
            record.flagged[flag.claim] = flag
            record.rounds *= bool(record.measured[flag.claim.metric])  # Rounds spent on other claims do not count.
            record.weigh(self._rules)

    def stop_presuming_harm(self) -> bool:
        """Follow up the harm that was presumed, and say whether there was any. One such case may be critical."""
        self._may_presume_harm, was_presumed = False, False
        for record in self._records.values():
            harms = {claim for claim in record.presumed if claim.direction > 0}
            record.presumed -= harms
            was_presumed |= bool(harms)
        return was_presumed

    def look_at(self, cases: Iterable[int]) -> None:
        """Give these cases one fresh pair, and follow up whatever it shows."""
        self._to_look_at |= dict.fromkeys(case for case in cases if not self._is_live(case))

    def plan(self, rechecked: Collection[int], has_regressed: Bools) -> list[Batch]:
        """Plan the next pairs. The `rechecked` cases are being replayed anyway, so they need no top-up yet.

        On a metric that `has_regressed` already, a claim that two pairs have failed to show is dropped.
        """
        for record in self._records.values():
            settled = (claim for claim in record.live if has_regressed[claim.metric])
            record.dropped.update(claim for claim in settled if record.measured[claim.metric] - record.shown[claim] > 1)
        needed = self._confirm()
        wanted: dict[tuple[Purpose, frozenset[str]], list[int]] = defaultdict(list)
        for case, claims in self._claims_to_follow().items():
            signals = frozenset(claim.metric.signal for claim in self._records[case].open_claims())
            wanted["follow-up", signals] += [case] * self._records[case].next_pairs(claims, needed)
        wanted["follow-up", frozenset(PAID_SIGNALS)] += self._to_look_at
        self._to_look_at = {}
        wanted["top-up", frozenset(PAID_SIGNALS)] += self._plan_top_ups(rechecked)
        arrays = ((purpose, np.array(cases), signals) for (purpose, signals), cases in wanted.items() if cases)
        return [Batch(why, cases, PAIR, partial(self._read, cases, signals), signals) for why, cases, signals in arrays]

    def flips(self) -> list[Flip]:
        self._confirm()
        return [flip for case, record in sorted(self._records.items()) for flip in record.flips(case)]

    def unsettled(self) -> Iterator[Flip]:
        """List the claims of harm that are still open, as they are when a run is cut short, or that went unmeasured."""
        self._confirm()
        for case, record in self._records.items():
            claims = [*record.open_claims(), *filter(record.is_unmeasured, record.live)]
            yield from (record.as_flip(case, claim) for claim in claims if claim.direction > 0)

    def _claims_to_follow(self) -> dict[int, list[Claim]]:
        """Give the open claims of each case, less those that wait for their sample or are now presumed."""
        claimants: dict[Claim, list[int]] = defaultdict(list)
        for case, record in self._records.items():
            for claim in record.open_claims():
                claimants[claim].append(case)
        followed: dict[int, list[Claim]] = defaultdict(list)
        for claim, cases in claimants.items():
            spared = self._spare(claim, cases) if self._may_presume_harm or claim.direction < 0 else set()
            for case in (case for case in cases if case not in spared):
                followed[case].append(claim)
        return followed

    def _spare(self, claim: Claim, cases: list[int]) -> set[int]:
        """Choose which of a claim's open cases need no pairs now, and presume it of them if its sample has held."""
        records, sampled = self._records, self._sampled[claim]
        unopposed = (case for case in cases if not records[case].is_opposed(claim))
        others = self._rng.permutation([case for case in unopposed if case not in sampled]).tolist()
        sampled.update(others[: SAMPLED_CASES - len(sampled)])
        spared = set(others) - sampled
        if spared and sampled.isdisjoint(cases):
            if sum(claim in records[case].confirmed for case in sampled) < HELD_SHARE * len(sampled):
                return set()
            for case in spared:
                records[case].presumed.add(claim)
        return spared

    def _plan_top_ups(self, rechecked: Collection[int]) -> list[int]:
        """Choose unchecked cases for another pair. If that checked none of many, it is not tried on them again."""
        unchecked = [case for case in self._coverage.worth_retrying(self._rules) if case not in rechecked]
        if len(self._topped_up) >= MANY_TOP_UPS and set(self._topped_up) <= set(unchecked):
            self._top_ups.update(dict.fromkeys(self._topped_up, MAX_TOP_UPS))
        self._topped_up = [case for case in unchecked if self._top_ups[case] < MAX_TOP_UPS and not self._is_live(case)]
        self._top_ups.update(self._topped_up)
        return self._topped_up

    def _is_live(self, case: int) -> bool:
        return case in self._records and bool(self._records[case].live)

    def _confirm(self) -> int:
        """Confirm the claims that have enough points, and give the number of points needed."""
        needed = self._points_needed()
        plain = Counter(claim for record in self._records.values() for claim in record.live if record.is_plain(claim))
        # Flakiness makes few plain claims, so where there are many, nearly all are true.
        common = {claim for claim, cases in plain.items() if cases >= max(MANY_PLAIN, PLAIN_SHARE * len(self._records))}
        for record in self._records.values():
            for claim, points in record.live.items():
                if points >= needed or (claim in common and record.is_plain(claim)):
                    record.confirmed.add(claim)
        return needed

    def _points_needed(self) -> int:
        """Give the points that confirm a claim. More flaky cases raise it, as in Benjamini and Hochberg's rule."""
        paired = [record for record in self._records.values() if record.pairs]
        promising = sum(max(record.live.values(), default=0) >= PROMISING_POINTS for record in paired)
        odds = len(paired) / (FALSE_SHARE * max(1, promising))
        # A flaky case goes against its flag as often as with it, and no more than half of the time.
        flaky_rate = min(0.5, max(FLAKY_RATE, self._opposing / max(1, self._flagged_pairs)))
        return max(MIN_POINTS, math.ceil(math.log(max(1, odds)) / math.log(FLIPPED_RATE / flaky_rate)))

    def _read(self, cases: Ints, signals: Collection[str], candidate: Floats, baseline: Floats) -> None:
        scores = score(candidate, baseline)
        self._coverage.read(cases, candidate, scores)
        self._coverage.read_rulings(cases, candidate)
        self.cases, self.scores = np.append(self.cases, cases), np.vstack([self.scores, scores])
        records = [self._records[case] for case in cases.tolist()]
        scored, critical = (~np.isnan(scores[:, BY_CASE])).tolist(), is_marked(candidate, Mark.CRITICAL).tolist()
        for record, measured, is_critical in zip(records, scored, critical, strict=True):
            record.pairs += 1
            record.asked.update({*signals, "errors"})
            record.critical += is_critical
            record.measured.update(metric for metric, is_scored in zip(BY_CASE, measured, strict=True) if is_scored)
            self._flagged_pairs += len(record.flagged)
        for place, claim in claims_shown(candidate, baseline, scores):
            records[place].shown[claim] += 1
            self._opposing += claim.opposite in records[place].flagged
        for case in set(cases.tolist()):
            self._records[case].rounds += bool(self._records[case].live)  # A first look is not counted.
            self._records[case].weigh(self._rules)
