"""Decides whether the broken cases are more than churn. It counts cases, since repeating one adds nothing.

Every real change breaks a few cases and fixes a few. If it is neutral, each such flip goes either way like a coin,
and falls anywhere in the suite. These rules ask whether the flips are too one-sided or too concentrated for that.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from tracepin.model.metrics import Kind, Metric
from tracepin.verdict.rows import Ints
from tracepin.verdict.rules import SUITE, TOLERATED_CHANGE, Rules

MIN_CASES = 3
MIN_SHARE_OF_SUITE = 0.05  # In a small suite, this is enough with none fixed.
MIN_RATIO = 3  # A group needs so many broken cases for each fixed one.
# The chances that a neutral change may take: in the suite, in all strata together, and in each other kind of group.
SUITE_CHANCE, STRATA_CHANCE, OTHER_CHANCE = 0.015, 0.05, 0.01
# Half of a neutral change's flips are breaks. The margin allows for churn that is uneven between groups.
BREAKS_A_FLIP = 0.75

Effect = Literal["broken", "changed", "fixed"]
Reason = Literal["balance", "changed", "critical", "similar", "trial", "threshold"]


class Flip(NamedTuple):
    """A case on which the candidate is reproducibly worse (1) or better (-1) on a metric."""

    case: int
    metric: Metric
    direction: int
    agreeing: int  # Of its pairs, so many showed it.
    pairs: int
    rule: int = 0  # The bit of one `should` rule, or 0 for all of them.
    is_critical: bool = False

    @property
    def effect(self) -> Effect:
        if self.metric.kind is Kind.CHANGE:
            return "changed"
        return "broken" if self.direction > 0 else "fixed"


class Cohort(NamedTuple):
    """The cases whose recordings call one tool, or have one label in a field of their answer."""

    cases: frozenset[int]
    tool: str | None = None
    field: str | None = None
    label: str | None = None


@dataclass(frozen=True)
class Harm:
    """Grounds for a regression, in a stratum or the suite."""

    reason: Reason
    stratum: int
    metrics: Sequence[Metric]
    flips: Sequence[Flip]  # These are the cases that show it, the clearest first.
    fixed: int = 0  # So many cases of the same group were fixed.
    cohort: Cohort | None = None
    similar: Sequence[Flip] = ()  # These are on unpinned traffic like the case.
    grounds: str = ""

    @classmethod
    def of(cls, reason: Reason, stratum: int, flips: Sequence[Flip], fixed: int = 0) -> "Harm":
        return cls(reason, stratum, sorted({flip.metric for flip in flips}), flips, fixed)

    @property
    def identity(self) -> object:
        """What two harms share when one is a later form of the other."""
        if self.reason in ("trial", "threshold"):
            return self.reason, self.stratum, self.metrics
        return self.reason, self.stratum, self.cohort, self.cases if self.similar else None

    @property
    def cases(self) -> set[int]:
        return {flip.case for flip in self.flips}


def effects(flips: Iterable[Flip]) -> dict[int, Effect]:
    """Give each case one effect: broken if it is worse on anything, and else fixed or changed.

    Better calls may well change the answer, so a fix outweighs a change. A `should` that is kept explains no change.
    """

    def weight(flip: Flip) -> int:
        is_kept_rule = flip.effect == "fixed" and flip.metric is Metric.ASSERTIONS
        return 0 if is_kept_rule else 1 + ("changed", "fixed", "broken").index(flip.effect)

    return {flip.case: flip.effect for flip in sorted(flips, key=weight)}


def chance_of_at_least(count: int, tries: int, chance: float) -> float:
    """Give the upper tail of the binomial distribution."""
    if count <= 0 or chance >= 1:
        return 1

    def log_term(hits: int) -> float:
        ways = math.lgamma(tries + 1) - math.lgamma(hits + 1) - math.lgamma(tries - hits + 1)
        return ways + hits * math.log(chance) + (tries - hits) * math.log1p(-chance)

    return sum(math.exp(log_term(hits)) for hits in range(count, tries + 1))


class Balance:
    """Finds the harms in a set of flips. Cases past the end of `stratum` count only as similar traffic."""

    def __init__(self, flips: Sequence[Flip], stratum: Ints, rules: Rules) -> None:
        self._stratum, self._rules, self._size = stratum, rules, len(stratum)
        self._effects = effects(flips)
        self._flips = [flip for flip in flips if flip.effect == self._effects[flip.case]]
        self._pinned = [flip for flip in self._flips if flip.case < self._size]
        self._sizes = np.bincount(stratum)
        self._by_stratum: list[list[Flip]] = [[] for _ in self._sizes]
        for flip in self._pinned:
            self._by_stratum[stratum[flip.case]].append(flip)
        self._by_stratum = [self._untolerated(of_stratum, number) for number, of_stratum in enumerate(self._by_stratum)]
        self._untolerated_flips = [flip for of_stratum in self._by_stratum for flip in of_stratum]
        self._never_tolerated = [flip for flip in self._untolerated_flips if not self._tolerance(flip, SUITE)]
        self._broken, self._fixed, self._changed = _counts(self._pinned)

    def harms(self, incidents: Collection[int], cohorts: Callable[[], Sequence[Cohort]]) -> list[Harm]:
        found = list(self._critical(incidents))
        for number, flips in enumerate(self._by_stratum):
            found += self._in_group(flips, int(self._sizes[number]), STRATA_CHANCE, len(self._sizes), number)
        in_suite = list(self._in_suite())
        if not any(harm.reason == "balance" for harm in in_suite):
            in_suite += self._in_one_metric()
        for harm in in_suite:
            found += self._with_strata(harm, found)
        if max(self._broken, self._changed) >= MIN_CASES:
            found += self._in_cohorts(cohorts(), found)
        return found

    def unsettled_strata(self) -> list[int]:
        """List the strata that one more broken case could turn into a regression."""
        counts = map(_counts, self._by_stratum)
        return [number for number, (broken, fixed, _) in enumerate(counts) if broken - fixed >= MIN_CASES - 1]

    def isolated(self) -> list[int]:
        """List the broken cases, and then the changed ones, that the policy does not tolerate outright."""
        flips = _with(self._never_tolerated, "broken") + _with(self._never_tolerated, "changed")
        return list(dict.fromkeys(flip.case for flip in flips))

    def alike(self, case: int, others: list[int]) -> list[int]:
        """Pick out the cases that have the same effect as a broken or changed one."""
        effect = self._effects.get(case, "fixed")
        return [other for other in others if self._effects.get(other) == effect != "fixed"]

    def in_similar_traffic(self, similar: Mapping[int, list[int]]) -> Iterator[Harm]:
        """Give a harm where similar cases break as a pinned one did, more often than the suite's churn explains."""
        for case, others in similar.items():
            effect = self._effects.get(case, "fixed")
            pinned = [flip for flip in self._flips if flip.case == case]
            around = [flip for flip in self._flips if flip.case in others]
            count, fixed = len(self.alike(case, others)), _count(around, "fixed")
            usual = self._changed if effect == "changed" else (self._broken + self._fixed) / 2
            chance = chance_of_at_least(count, len(others), (usual + 1) / (self._size + 2 * len(others)))
            if count >= max(MIN_CASES, MIN_RATIO * fixed) and chance <= OTHER_CHANCE / len(similar):
                yield replace(Harm.of("similar", int(self._stratum[case]), pinned), similar=_with(around, effect))

    def _critical(self, incidents: Collection[int]) -> Iterator[Harm]:
        """Find where one case is enough: a fault of safety or of agent code, an incident, or the prompt-edit preset."""
        blocking: dict[int, list[Flip]] = {}
        for flip in (flip for flip in self._pinned if flip.effect != "fixed"):
            stratum = int(self._stratum[flip.case])
            by_preset = self._rules.one_case_blocks and not self._tolerance(flip, stratum)
            if by_preset or flip.case in incidents or (flip.is_critical and flip.effect == "broken"):
                blocking.setdefault(stratum, []).append(flip)
        return (Harm.of("critical", stratum, flips) for stratum, flips in sorted(blocking.items()))

    def _in_suite(self) -> Iterator[Harm]:
        flips = self._untolerated(self._pinned, SUITE)
        broken, fixed, changed = _counts(flips)
        alone = self._untolerated(self._untolerated_flips, SUITE)
        enough = min(MIN_CASES, MIN_SHARE_OF_SUITE * self._size)
        if broken and chance_of_at_least(broken, broken + fixed, 0.5) <= SUITE_CHANCE:
            yield Harm.of("balance", SUITE, _with(flips, "broken"), fixed)
        elif not fixed and _count(alone, "broken") >= enough:
            yield Harm.of("balance", SUITE, _with(alone, "broken"))
        if _count(alone, "changed") >= MIN_CASES and changed > TOLERATED_CHANGE * self._size:
            yield Harm.of("changed", SUITE, _with(flips, "changed"))

    def _in_one_metric(self) -> list[Harm]:
        """Find harm that is too one-sided on one metric or rule to be churn, whatever was fixed elsewhere."""
        by_check: dict[tuple[Metric, int], list[Flip]] = {}
        for flip in self._untolerated(self._pinned, SUITE):
            by_check.setdefault((flip.metric, flip.rule), []).append(flip)
        one_sided = []
        for flips in by_check.values():
            broken, fixed, _ = _counts(flips)
            if chance_of_at_least(broken, broken + fixed, 0.5) <= OTHER_CHANCE / len(by_check):
                one_sided += flips
        return [Harm.of("balance", SUITE, _with(one_sided, "broken"), _count(one_sided, "fixed"))] if one_sided else []

    def _with_strata(self, harm: Harm, found: list[Harm]) -> list[Harm]:
        """Give a harm to the suite with the strata that it lies in. Leave it out if they hold all its cases."""
        effect, named = harm.flips[0].effect, {other.stratum for other in found if other.reason == harm.reason}
        blamed = []
        checks = {(flip.metric, flip.rule) for flip in harm.flips}
        for number, everything in enumerate(self._by_stratum):
            flips = [flip for flip in everything if (flip.metric, flip.rule) in checks]
            count, fixed = _count(flips, effect), _count(flips, "fixed") if effect == "broken" else 0
            stands_out = count >= max(MIN_CASES, MIN_RATIO * fixed)
            stands_out &= effect == "broken" or count > TOLERATED_CHANGE * self._sizes[number]
            if number not in named and count > fixed and (stands_out or 2 * count > len(harm.cases)):
                blamed.append(Harm.of(harm.reason, number, _with(flips, effect), fixed))
        return blamed if _is_covered(harm, [*found, *blamed]) else [harm, *blamed]

    def _in_group(self, flips: list[Flip], size: int, chance: float, groups: int, stratum: int) -> Iterator[Harm]:
        broken, fixed, changed = _counts(flips)
        share = size / self._size
        # Where far more was fixed than broken, the surplus is a real gain, and says nothing of the churn.
        churn = self._broken + min(self._fixed, self._broken)
        by_chance = chance_of_at_least(broken, churn, min(0.5, BREAKS_A_FLIP * share))
        if broken >= max(MIN_CASES, MIN_RATIO * fixed) and by_chance <= chance / groups and share < 1:
            yield Harm.of("balance", stratum, _with(flips, "broken"), fixed)
        # A judge's own errors change a few cases everywhere, so the group must also stand out from the rest.
        stands_out = chance_of_at_least(changed, self._changed, share) <= 2 * OTHER_CHANCE / groups
        if changed >= MIN_CASES and changed > TOLERATED_CHANGE * size and stands_out:
            yield Harm.of("changed", stratum, _with(flips, "changed"))

    def _in_cohorts(self, cohorts: Sequence[Cohort], found: list[Harm]) -> list[Harm]:
        cohorts = list({cohort.cases: cohort for cohort in cohorts if len(cohort.cases) >= MIN_CASES}.values())
        harms: list[Harm] = []
        for cohort in sorted(cohorts, key=lambda cohort: len(cohort.cases)):
            in_cohort = [flip for flip in self._never_tolerated if flip.case in cohort.cases]
            if not in_cohort:
                continue
            for harm in self._in_group(in_cohort, len(cohort.cases), OTHER_CHANCE, len(cohorts), SUITE):
                named = (other for other in (*found, *harms) if other.stratum != SUITE or other.cohort)
                if not _is_covered(harm, named):
                    harms.append(replace(harm, cohort=cohort))
        return harms

    def _untolerated(self, flips: list[Flip], group: int) -> list[Flip]:
        """Leave out the harm on each signal whose net share of the group is within the user's tolerance."""
        size = self._size if group == SUITE else self._sizes[group]
        net: dict[Metric, set[tuple[int, int]]] = {}
        for flip in flips:
            net.setdefault(flip.metric, set()).add((flip.case, flip.direction))
        share = {metric: sum(direction for _, direction in cases) / size for metric, cases in net.items()}
        tolerance = self._rules.user_tolerance[group]
        return [f for f in flips if f.direction < 0 or not tolerance[f.metric] or share[f.metric] > tolerance[f.metric]]

    def _tolerance(self, flip: Flip, group: int) -> float:
        return float(self._rules.user_tolerance[group, flip.metric])


def _with(flips: Iterable[Flip], effect: Effect) -> list[Flip]:
    return [flip for flip in flips if flip.effect == effect]


def _count(flips: Iterable[Flip], effect: Effect) -> int:
    return len({flip.case for flip in _with(flips, effect)})


def _counts(flips: Sequence[Flip]) -> tuple[int, int, int]:
    return _count(flips, "broken"), _count(flips, "fixed"), _count(flips, "changed")


def _is_covered(harm: Harm, others: Iterable[Harm]) -> bool:
    return harm.cases <= {case for other in others for case in other.cases}
