"""Whether a candidate made the changes that were intended. The case is the unit, and some misses are forgiven."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tracepin.model.intents import Following, IntentResult, rule_of
from tracepin.verdict.musts import Musts
from tracepin.verdict.rules import ALPHA

# A model that obeys still slips, and so does its judge. Together they are allowed one case in five.
USUAL_SHARE, PASSING_SHARE = 0.8, 2 / 3


class IntentTally:
    """The rulings on one candidate's replays, by intended change and then by case."""

    def __init__(self) -> None:
        self._rulings: dict[int, dict[int, list[Following | None]]] = defaultdict(lambda: defaultdict(list))

    def count(self, case: int, rulings: Sequence[Following | None]) -> None:
        for number, ruling in enumerate(rulings):
            self._rulings[number][case].append(ruling)

    def results(self, intents: Sequence[str]) -> list[IntentResult]:
        results = []
        for number, intent in enumerate(intents):
            cases = self._cases(number).values()
            followed, in_reference = sum(each.follows for each in cases), sum(each.is_in_reference for each in cases)
            results.append(IntentResult(intent, len(cases), followed, in_reference))
        return results

    def add_failures(self, intents: Sequence[str], musts: Musts) -> None:
        """Count a change that was not made as a broken `must`, in each case that does not follow it."""
        for number, result in enumerate(self.results(intents)):
            for case, ruling in self._cases(number).items() if is_ignored(result) else ():
                musts.count(case, [] if ruling.follows else [rule_of(result.change)])

    def doubts(self, intents: Sequence[str]) -> Iterator[str]:
        for result in self.results(intents):
            change = f'the intended change "{result.change}"'
            if not result.applied:
                yield f"{change} applied to no case; pin cases that call for it, reword it, or stop expecting it"
            elif result.followed < PASSING_SHARE * result.applied and not is_ignored(result):
                yield f"only {result.followed} of {result.applied} cases followed {change}; pin more such cases"

    def _cases(self, number: int) -> dict[int, Following]:
        """Give the cases that a change applies to. A small suite is screened several times, and the majority counts."""
        cases = {}
        for case, rulings in self._rulings[number].items():
            applying = [ruling for ruling in rulings if ruling]
            if 2 * len(applying) >= len(rulings):
                follows = 2 * sum(ruling.follows for ruling in applying) > len(applying)
                is_in_reference = 2 * sum(ruling.is_in_reference for ruling in applying) > len(applying)
                cases[case] = Following(follows, is_in_reference)
        return cases


def not_made(results: Sequence[IntentResult]) -> str | None:
    """Name an intended change that a candidate failed for not making, if there is one."""
    return next((f'the intended change "{result.change}"' for result in results if is_ignored(result)), None)


def is_ignored(result: IntentResult) -> bool:
    """Say whether no case followed a change, or fewer than slips would explain."""
    applied = result.applied
    chance = sum(_chance_of(followed, applied) for followed in range(result.followed + 1))
    return applied > 0 and (not result.followed or chance <= ALPHA)


def _chance_of(followed: int, applied: int) -> float:
    """Give the binomial chance of exactly so many, by logarithms, since a suite may be large."""
    missed = applied - followed
    ways = math.lgamma(applied + 1) - math.lgamma(followed + 1) - math.lgamma(missed + 1)
    return math.exp(ways + followed * math.log(USUAL_SHARE) + missed * math.log(1 - USUAL_SHARE))
