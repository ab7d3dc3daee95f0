"""A suite's figures from run to run. Of each report, only these few fields are decoded."""

from typing import NamedTuple

import sqlalchemy as sa
from msgspec import Struct

from tracepin import codec
from tracepin.model.report import Cell, Verdict
from tracepin.model.run import Status
from tracepin.store.database import Connection
from tracepin.store.tables import runs, suites


class _Arm(Struct):
    quality: float | None
    tool_accuracy: float | None
    latency_p50_ms: float | None
    cost_per_case: float | None


class _Signal(Struct):
    measures: dict[str, Cell]


class _Candidate(Struct):
    arm: _Arm
    signals: dict[str, _Signal]


class _Report(Struct):
    run: int
    verdict: Verdict
    is_gate: bool
    candidates: list[_Candidate]


class Point(NamedTuple):
    run: int
    verdict: Verdict
    rules_kept: float | None
    quality: float | None
    tool_accuracy: float | None
    latency_p50_ms: float | None
    cost_per_case: float | None


def trend(connection: Connection, suite: str, most: int) -> list[Point]:
    """Give the figures of a suite's latest gate runs that had one candidate, oldest first."""
    query = sa.select(runs.c.report).join(suites).where(suites.c.name == suite, runs.c.status == Status.FINISHED.value)
    stored = connection.scalars(query.where(runs.c.report.is_not(None)).order_by(runs.c.id.desc()).limit(2 * most))
    reports = [codec.decode(each, _Report) for each in stored]
    return [_point(each) for each in reversed(reports) if each.is_gate and len(each.candidates) == 1][-most:]


def _point(report: _Report) -> Point:
    [own] = report.candidates
    cells = own.signals["assertions"].measures.values() if "assertions" in own.signals else ()
    kept = min((1 - cell.candidate for cell in cells if cell.candidate is not None), default=None)
    arm = own.arm
    return Point(
        report.run, report.verdict, kept, arm.quality, arm.tool_accuracy, arm.latency_p50_ms, arm.cost_per_case
    )
