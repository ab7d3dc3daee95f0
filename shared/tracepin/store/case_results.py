"""The list of a finished run's cases, so that no page has to read every replay."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from msgspec.structs import asdict

from tracepin.model.review import CaseResult, Decision
from tracepin.store.database import Connection, chunked, stream
from tracepin.store.tables import case_results

MAX_VALUES = 200
_ALL = sa.select(*(case_results.c[field] for field in CaseResult.__struct_fields__))
_COL = case_results.c


class CaseFilter(NamedTuple):
    """A filter on one candidate's cases. `show` is a standing, `queue`, `waiting` or `reviewed`."""

    run_id: int
    arm: int
    show: str = ""
    signal: str = ""
    stratum: str = ""
    name: str = ""
    tool: str = ""
    argument: str = ""
    reason: str = ""  # any part of it
    cause: int = 0  # its number

    def conditions(self) -> Iterator[Any]:
        yield from (_COL.run_id == self.run_id, _COL.arm == self.arm)
        if self.show in ("queue", "waiting"):
            yield _COL.queued == sa.true()
        if self.show in ("waiting", "reviewed"):
            yield _COL.decision.is_(None) if self.show == "waiting" else _COL.decision.is_not(None)
        elif self.show not in ("", "queue"):
            yield _COL.standing == self.show
        if self.signal:
            yield _COL.signals.contains(self.signal, autoescape=True)
        if self.stratum:
            yield _COL.stratum == self.stratum
        if self.name:
            yield _COL.name.icontains(self.name, autoescape=True)
        if self.tool:
            yield _COL.tool == self.tool
        if self.argument:
            yield _COL.argument == self.argument
        if self.reason:
            yield _COL.reason.icontains(self.reason, autoescape=True)
        if self.cause:
            yield _COL.cause_number == self.cause


def replace_all(connection: Connection, run_id: int, results: Iterable[CaseResult]) -> None:
    connection.execute(sa.delete(case_results).where(_COL.run_id == run_id))
    for chunk in chunked(results, 2000):
        connection.execute(sa.insert(case_results), [asdict(result) | {"run_id": run_id} for result in chunk])


def page(connection: Connection, chosen: CaseFilter, size: int, after: int = -1) -> list[CaseResult]:
    query = _ALL.where(*chosen.conditions(), _COL.place > after).order_by(_COL.place).limit(size)
    return [CaseResult(*row) for row in connection.execute(query)]


def before(connection: Connection, chosen: CaseFilter, size: int, place: int) -> list[CaseResult]:
    """List the chosen cases that come before a place, the nearest first."""
    query = _ALL.where(*chosen.conditions(), _COL.place < place).order_by(_COL.place.desc()).limit(size)
    return [CaseResult(*row) for row in connection.execute(query)]


def every(connection: Connection, chosen: CaseFilter) -> Iterator[CaseResult]:
    return (CaseResult(*row) for row in stream(connection, _ALL.where(*chosen.conditions()).order_by(_COL.place)))


def count(connection: Connection, chosen: CaseFilter) -> int:
    return connection.execute(sa.select(sa.func.count()).where(*chosen.conditions())).scalar_one()


def values_of(connection: Connection, run_id: int, arm: int, column: Literal["tool", "argument"]) -> list[str]:
    """List the commonest tools or arguments in the causes of a candidate's cases."""
    query = sa.select(_COL[column]).where(_COL.run_id == run_id, _COL.arm == arm, _COL[column] != "")
    return sorted(connection.scalars(query.group_by(_COL[column]).order_by(sa.func.count().desc()).limit(MAX_VALUES)))


def find(connection: Connection, run_id: int, arm: int, position: int) -> CaseResult | None:
    row = connection.execute(_ALL.where(_COL.run_id == run_id, _COL.arm == arm, _COL.position == position)).first()
    return CaseResult(*row) if row else None


def position_of(connection: Connection, run_id: int, name: str) -> int | None:
    query = sa.select(_COL.position).where(_COL.run_id == run_id, _COL.name == name).limit(1)
    return next(map(int, connection.scalars(query)), None)


def decide(connection: Connection, run_id: int, arm: int, place: int, decision: Decision) -> None:
    where = _COL.run_id == run_id, _COL.arm == arm, _COL.place == place
    connection.execute(sa.update(case_results).where(*where).values(decision=decision))


def queues(connection: Connection, run_ids: Collection[int]) -> Counter[tuple[int, int, bool]]:
    """Count the cases queued for review, by run, arm and whether they still wait."""
    keys = _COL.run_id, _COL.arm, _COL.decision
    query = sa.select(*keys, sa.func.count()).where(_COL.run_id.in_(run_ids), _COL.queued == sa.true()).group_by(*keys)
    counts: Counter[tuple[int, int, bool]] = Counter()
    for run_id, arm, decision, cases in connection.execute(query):
        counts[run_id, arm, decision is None] += cases
    return counts


def in_strata(connection: Connection, run_id: int, arm: int, strata: Collection[str]) -> list[CaseResult]:
    """List the cases in some strata that are queued for review or were reviewed."""
    query = _ALL.where(_COL.run_id == run_id, _COL.arm == arm, _COL.stratum.in_(strata))
    return [CaseResult(*row) for row in connection.execute(query.where(_COL.queued | _COL.decision.is_not(None)))]
