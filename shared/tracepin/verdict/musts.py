"""`must` assertions. One failure is a regression, so they need no trial, and are outside the false-alarm guarantee."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from tracepin.model.metrics import Metric
from tracepin.model.report import Cell, Finding
from tracepin.verdict.rows import Ints
from tracepin.verdict.rules import SUITE

CONFIDENCE = 0.95


@dataclass
class Musts:
    """The tally of one arm's `must` assertions, over every round."""

    checked: Counter[int] = field(default_factory=Counter)  # each case's replays
    broken: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))  # each case's rules

    def count(self, case: int, broken: list[str] | None) -> None:
        if broken is not None:
            self.checked[case] += 1
        if broken:
            self.broken[case].update(broken)


def rate_ruled_out(replays: int) -> float:
    """Give the least rate of breaks that so many clean replays make unlikely."""
    return float(1 - (1 - CONFIDENCE) ** (1 / replays))


def must_cells(candidate: Musts, baseline: Musts, stratum: Ints) -> dict[tuple[int, Metric], Cell]:
    """Build each group's `must` cell. An arm's figure is the share of its cases that broke a rule."""

    def by_group(cases: Sequence[int]) -> Counter[int]:
        return Counter(stratum[cases].tolist()) + Counter({SUITE: len(cases)})

    checked, broken, checked_before, broken_before = (
        by_group(list(cases)) for arm in (candidate, baseline) for cases in (arm.checked, arm.broken)
    )
    return {
        (group, Metric.MUST): Cell(
            "regression" if broken[group] else "pass",
            cases,
            round(broken_before[group] / checked_before[group], 4) if checked_before[group] else None,
            round(broken[group] / cases, 4),
        )
        for group, cases in checked.items()
    }


def must_findings(
    candidate: Musts, baseline: Musts, stratum: Ints, strata: Sequence[str], case_name: Callable[[int], str]
) -> Iterator[Finding]:
    breakers: dict[tuple[int, str], list[int]] = defaultdict(list)
    for case, rules in sorted(candidate.broken.items()):
        for rule in rules:
            breakers[int(stratum[case]), rule].append(case)
    for (group, rule), cases in sorted(breakers.items()):
        others = f" and {len(cases) - 1:,} more" if len(cases) > 1 else ""
        summary = f"{case_name(cases[0])}{others} broke the rule: {rule}"
        if all(rule in baseline.broken.get(case, ()) for case in cases):
            summary += "; so did the baseline"
        yield Finding("assertions", Metric.MUST.key, strata[group], summary)
