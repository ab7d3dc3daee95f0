"""A suite's figures from run to run. Of each report, only these few fields are decoded."""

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


class TrendPoint(Struct):
    """The part of a report that a trend plots."""

    run: int
    verdict: Verdict
    is_gate: bool
    candidates: list[_Candidate]

    @property
    def arm(self) -> _Arm:
        return self.candidates[0].arm

    @property
    def rules_kept(self) -> float | None:
        assertions = self.candidates[0].signals.get("assertions")
        cells = assertions.measures.values() if assertions else ()
        return min((1 - cell.candidate for cell in cells if cell.candidate is not None), default=None)


def trend(connection: Connection, suite: str, most: int) -> list[TrendPoint]:
    """Give the figures of a suite's latest gate runs that had one candidate, oldest first."""
    query = sa.select(runs.c.report).join(suites).where(suites.c.name == suite, runs.c.status == Status.FINISHED.value)
    stored = connection.scalars(query.where(runs.c.report.is_not(None)).order_by(runs.c.id.desc()).limit(2 * most))
    points = [codec.decode(report, TrendPoint) for report in stored]
    return [point for point in reversed(points) if point.is_gate and len(point.candidates) == 1][-most:]
