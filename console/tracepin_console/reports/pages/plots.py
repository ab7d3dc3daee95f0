"""Where the marks of a plot go, in percent of its width and height."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracepin.model.metrics import Kind, Metric
from tracepin.model.policy import Policy
from tracepin.model.report import PERCENTILES, Cell, Report
from tracepin_console.reports.view import CandidateView
from tracepin_console.reports.wording import left_open

MIN_REACH = {False: 0.1, True: 0.4}  # of the axis for shares, and for growths


class EffectPlot(NamedTuple):
    name: str
    cell: Cell
    change: str  # the two arms' figures
    harm: str
    reach: float
    limit: float  # the harm that the policy allows
    remark: str


def policy_of(report: Report) -> Policy:
    return Policy.model_validate({key: value for key, value in report.policy.items() if key != "tools"})


def effects(candidate: CandidateView, policy: Policy, stratum: str | None) -> Iterator[EffectPlot]:
    """Plot each metric's effect in a stratum or the suite. Shares lie on one axis, and growths on another."""
    checks = (check for check in candidate.checks.values() if check.stratum == stratum)
    cells = [(key, Metric.of_key(key), cell) for check in checks for key, cell in check.result.measures.items()]
    reach = dict(MIN_REACH)
    for _, metric, cell in cells:
        reach[metric.is_growth] = max(reach[metric.is_growth], *map(abs, cell.effect or (0,)))
    for key, metric, cell in cells:
        change = " → ".join(metric.show(figure) for figure in (cell.baseline, cell.candidate) if figure is not None)
        harm = "{:+.1%} ({:+.1%} to {:+.1%})".format(*cell.effect).replace("-", "−") if cell.effect else ""
        if not metric.is_growth:
            harm = harm.replace("%", " points", 1).replace("%", "")
        name = metric.label if metric.kind is Kind.TAIL else metric.label.capitalize()  # p95 stays in lower case
        limit = 0 if metric.kind is Kind.TAIL else policy.tolerance(metric.signal, stratum)
        remark = left_open(key, cell) if cell.coarse else ""
        yield EffectPlot(name, cell, change, harm, reach[metric.is_growth], limit, remark)


class LatencyPlot(NamedTuple):
    baseline: str  # each is the points of an SVG line or area
    candidate: str
    band: str
    ticks: list[tuple[float, str]]


def latency(baseline: Sequence[float], candidate: Sequence[float], tolerance: float) -> LatencyPlot:
    """Plot the share of replays that took at most each time. The band is what the policy lets the candidate add."""
    limit = [time * (1 + tolerance) for time in baseline]
    step = _round_step(max(*limit, *candidate, 1) / 5)
    steps = math.ceil(max(*limit, *candidate, 1) / step)

    def points(times: Sequence[float]) -> list[str]:
        return [
            f"{100 * time / step / steps:.2f},{100 - share}" for time, share in zip(times, PERCENTILES, strict=False)
        ]

    unit, size = ("s", 1000) if step >= 500 else ("ms", 1)
    ticks = [(100 * number / steps, f"{number * step / size:g} {unit}") for number in range(1, steps)]
    lines = points(baseline), points(candidate), [*points(baseline), *reversed(points(limit))]
    return LatencyPlot(" ".join(lines[0]), " ".join(lines[1]), " ".join(lines[2]), ticks)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def across(value: float, reach: float) -> str:
    """Give a value's position, in percent, on an axis from minus `reach` to `reach`."""
    return f"{50 + 47 * max(-1, min(1, value / reach)):.1f}%"


class TrendPlot(NamedTuple):
    line: str
    dots: list[tuple[int, float, float]]  # which value, and where
    low: float
    high: float


def trend(values: Sequence[float | None], *, is_share: bool) -> TrendPlot | None:
    """Plot values over runs, on an axis that is wide enough that noise does not look like a sharp drop."""
    if not (known := [value for value in values if value is not None]):
        return None
    low, high = (min(0.8, math.floor(10 * min(known)) / 10), 1.0) if is_share else (0.0, max(known) or 1)
    dots = [
        (number, round(100 * (number + 0.5) / len(values), 2), round(90 - 80 * (value - low) / (high - low), 2))
        for number, value in enumerate(values)
        if value is not None
    ]
    return TrendPlot(" ".join(f"{x},{y}" for _, x, y in dots), dots, low, high)
