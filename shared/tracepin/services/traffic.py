"""The stored turns that a suite draws on."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from tracepin.model.case import Case, case_from_turn
from tracepin.model.strata import TrafficStats, TurnFacts
from tracepin.model.suite import Adoption, Plan
from tracepin.model.trace import turns_of
from tracepin.services.accept import adopted
from tracepin.store import dataset, traces
from tracepin.store.database import Connection, Database, chunked


class Pick(NamedTuple):
    trace_id: str
    number: int
    stratum: str


class Traffic:
    def __init__(self, database: Database, connection: Connection, where: str | None) -> None:
        self._connection = connection
        self._allowed = dataset.turns_where(database, where) if where else None
        self.adoptions: list[Adoption] = []

    @cached_property
    def stats(self) -> TrafficStats:
        return TrafficStats(self.turns())

    @classmethod
    def of_plan(cls, database: Database, connection: Connection, plan: Plan) -> "Traffic":
        """Give the traffic as a suite sees it, with strata that mean what they meant when it was pinned."""
        traffic = cls(database, connection, plan.where)
        traffic.stats.band_edges, traffic.adoptions = plan.latency_bands, plan.adoptions
        return traffic

    def turns(
        self, *, imported_after: datetime | None = None, since: datetime | None = None, newest_first: bool = False
    ) -> Iterator[TurnFacts]:
        found = traces.replayable(self._connection, imported_after, since, newest_first)
        return found if (allowed := self._allowed) is None else (t for t in found if (t.trace_id, t.number) in allowed)

    def cases(self, picks: Iterable[Pick]) -> Iterator[tuple[str, Case]]:
        for pick, case in load_turns(self._connection, picks, self.adoptions):
            yield pick.stratum, case


def load_turns(connection: Connection, picks: Iterable[Pick], adoptions: list[Adoption]) -> Iterator[tuple[Pick, Case]]:
    """Make a case of each turn. One whose trace has been deleted is left out."""
    for chunk in chunked(sorted(picks)):
        stored = traces.load(connection, {pick.trace_id for pick in chunk})
        loaded = {trace.id: (trace, turns_of(trace)) for trace in stored}
        for pick in (pick for pick in chunk if pick.trace_id in loaded):
            trace, its_turns = loaded[pick.trace_id]
            yield pick, adopted(case_from_turn(trace, its_turns[pick.number - 1]), adoptions)
