"""The list of a finished run's cases, so that no page has to read every replay."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from msgspec.structs import asdict

from tracepin.model.review import CaseResult, Decision
from tracepin.model.run import Status
from tracepin.store.database import Connection, chunked, stream
from tracepin.store.tables import case_results, reviews, runs

MAX_VALUES = 200
_ALL = sa.select(*(case_results.c[field] for field in CaseResult.__struct_fields__))
_COL = case_results.c
_IS_QUEUED = _COL.queued == sa.true()
_WAITS = _IS_QUEUED & _COL.decision.is_(None)
_REVIEW_FILTERS = {
    "queue": _IS_QUEUED,
    "waiting": _WAITS,
    "held": _WAITS & _COL.is_held,
    "reviewed": _COL.decision.is_not(None),
}


class CaseFilter(NamedTuple):
    """A filter on one candidate's cases. `show` is a standing, `queue`, `waiting`, `held` or `reviewed`."""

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
        if self.show in _REVIEW_FILTERS:
            yield _REVIEW_FILTERS[self.show]
        elif self.show:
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


def mark_accepted(connection: Connection, run_id: int, arm: int, names: Collection[str]) -> None:
    rows = connection.execute(sa.select(_COL.place, _COL.name).where(_COL.run_id == run_id, _COL.arm == arm))
    for places in chunked([place for place, name in rows if name in names]):
        where = _COL.run_id == run_id, _COL.arm == arm, _COL.place.in_(places)
        connection.execute(sa.update(case_results).where(*where).values(decision="accept"))


def unmark_accepted(connection: Connection, run_id: int) -> None:
    """Give each accepted case of a run the decision that it had before, if it had one."""
    of_case = reviews.c.run_id == run_id, reviews.c.arm == _COL.arm, reviews.c.position == _COL.position
    earlier = sa.select(reviews.c.decision).where(*of_case, reviews.c.decision != "accept")
    latest = earlier.order_by(reviews.c.id.desc()).limit(1).scalar_subquery()
    accepted = _COL.run_id == run_id, _COL.decision == "accept"
    connection.execute(sa.update(case_results).where(*accepted).values(decision=latest))


def waiting_runs(connection: Connection, before: int, limit: int) -> list[int]:
    """List the runs that have cases waiting for review, the newest first."""
    return list(connection.scalars(_runs_with("waiting").where(runs.c.id < before).limit(limit)))


def held_runs(connection: Connection) -> list[int]:
    """List the runs of any age in which a case on hold waits for review, the newest first."""
    return list(connection.scalars(_runs_with("held").where(runs.c.verdict != "pass")))


def _runs_with(show: str) -> sa.Select[int]:
    has_cases = sa.exists().where(_COL.run_id == runs.c.id, _REVIEW_FILTERS[show])
    takes_reviews = runs.c.status == Status.FINISHED.value, ~runs.c.is_pruned
    return sa.select(runs.c.id).where(*takes_reviews, has_cases).order_by(runs.c.id.desc())


def queues(connection: Connection, run_ids: Collection[int]) -> Counter[tuple[int, int, bool]]:
    """Count the cases queued for review, by run, arm and whether they still wait."""
    keys = _COL.run_id, _COL.arm, _COL.decision
    query = sa.select(*keys, sa.func.count()).where(_COL.run_id.in_(run_ids), _IS_QUEUED).group_by(*keys)
    counts: Counter[tuple[int, int, bool]] = Counter()
    for run_id, arm, decision, cases in connection.execute(query):
        counts[run_id, arm, decision is None] += cases
    return counts


def in_strata(connection: Connection, run_id: int, arm: int, strata: Collection[str]) -> list[CaseResult]:
    """List the cases in some strata that are queued for review, or have a decision."""
    query = _ALL.where(_COL.run_id == run_id, _COL.arm == arm, _COL.stratum.in_(strata))
    return [CaseResult(*row) for row in connection.execute(query.where(_COL.queued | _COL.decision.is_not(None)))]
