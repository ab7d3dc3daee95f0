"""A report's parts, chosen and ordered for a page."""

from collections.abc import Iterator
from typing import NamedTuple

from tracepin.model.metrics import Kind, Metric
from tracepin.model.policy import Policy
from tracepin.model.report import CandidateResult, Cell, GroupResult, Report, StratumSummary
from tracepin_console.reports import wording

URGENCY = ("REGRESSION", "inconclusive", "warning")
MIN_REACH = {False: 0.1, True: 0.4}  # of the axis for shares, and for growths


class Effect(NamedTuple):
    name: str
    cell: Cell
    change: str  # the two arms' figures
    harm: str
    reach: float
    limit: float  # the harm that the policy allows
    remark: str


def policy(report: Report) -> Policy:
    return Policy.model_validate({key: value for key, value in report.policy.items() if key != "tools"})


def strata(report: Report, candidate: CandidateResult) -> list[StratumSummary]:
    """List the strata, with regressions first, then inconclusive ones, then warnings."""

    def urgency(stratum: StratumSummary) -> int:
        marks = {wording.mark(signal.strata.get(stratum.name), signal) for signal in candidate.signals.values()}
        return next((place for place, mark in enumerate(URGENCY) if mark in marks), len(URGENCY))

    return sorted(report.strata, key=urgency)


def has_regressed(candidate: CandidateResult, stratum: str) -> bool:
    return any(finding.stratum == stratum for finding in (*candidate.regressions, *candidate.warnings))


def effects(candidate: CandidateResult, allowed: Policy, stratum: str | None) -> list[Effect]:
    """Give each metric's effect in a stratum or the suite, to plot. Shares lie on one axis, and growths on another."""
    groups = (signal if stratum is None else signal.strata.get(stratum) for signal in candidate.signals.values())
    cells = dict(pair for group in groups for pair in _measured(group))
    reach = dict(MIN_REACH)
    for name, cell in cells.items():
        is_growth = Metric.of_key(name).is_growth
        reach[is_growth] = max(reach[is_growth], *map(abs, cell.effect or (0,)))
    return [_effect(name, cell, reach[Metric.of_key(name).is_growth], allowed, stratum) for name, cell in cells.items()]


def _measured(group: GroupResult | None) -> Iterator[tuple[str, Cell]]:
    yield from group.measures.items() if group else ()


def _effect(name: str, cell: Cell, reach: float, allowed: Policy, stratum: str | None) -> Effect:
    metric = Metric.of_key(name)
    figures = [metric.show(figure) for figure in (cell.baseline, cell.candidate) if figure is not None]
    harm = "{:+.1%} ({:+.1%} to {:+.1%})".format(*cell.effect).replace("-", "−") if cell.effect else ""
    if not metric.is_growth:
        harm = harm.replace("%", " points", 1).replace("%", "")
    return Effect(
        metric.label,
        cell,
        " → ".join(figures),
        harm,
        reach,
        0 if metric.kind is Kind.TAIL else allowed.tolerance(metric.signal, stratum),
        wording.left_open(name, cell) if cell.coarse else "",
    )
