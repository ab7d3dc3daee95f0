"""The stored turns that a suite draws on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from tracepin.checks.answers import labels_of
from tracepin.model.case import Case, as_text, case_from_turn
from tracepin.model.strata import ANSWER_AXIS, NO_TOOLS, TOOL_AXIS, TOPIC_AXIS, TrafficStats, TurnFacts
from tracepin.model.suite import Adoption, Merger, Plan, Topic
from tracepin.model.trace import turns_of
from tracepin.services.adoptions import adopted
from tracepin.store import dataset, traces
from tracepin.store.database import Connection, Database, chunked
from tracepin.traces.topics import TopicIndex, terms_of


class Pick(NamedTuple):
    trace_id: str
    number: int
    stratum: str


class Traffic:
    def __init__(self, database: Database, connection: Connection, where: str | None) -> None:
        self._connection = connection
        self._allowed = dataset.turns_where(database, where) if where else None
        self.adoptions: list[Adoption] = []
        self.topics: list[Topic] = []
        self.merger: Merger | None = None

    @cached_property
    def stats(self) -> TrafficStats:
        return TrafficStats(self.turns())

    @classmethod
    def of_plan(cls, database: Database, connection: Connection, plan: Plan) -> "Traffic":
        """Give the traffic as a suite sees it, with strata that mean what they meant when it was pinned."""
        traffic = cls(database, connection, plan.where)
        traffic.stats.band_edges, traffic.adoptions = plan.latency_bands, plan.adoptions
        traffic.topics, traffic.merger = plan.topics, plan.merger
        return traffic

    def turns(
        self, *, imported_after: datetime | None = None, since: datetime | None = None, newest_first: bool = False
    ) -> Iterator[TurnFacts]:
        found = traces.replayable(self._connection, imported_after, since, newest_first)
        return found if (allowed := self._allowed) is None else (t for t in found if (t.trace_id, t.number) in allowed)

    def with_strata(self, turns: Iterable[TurnFacts], axes: Sequence[str]) -> Iterator[tuple[TurnFacts, str]]:
        """Give each turn with its stratum. Traces are opened only for the axes that need them."""
        to_read = [axis for axis in axes if self.stats.needs_trace(axis)]
        for chunk in chunked(turns):
            read = self._read(chunk, to_read)
            for turn in chunk:
                stratum = self.stats.stratum_of(turn, axes, read[turn.trace_id, turn.number])
                yield turn, self.merger.stratum_for(stratum) if self.merger else stratum

    def _read(self, turns: list[TurnFacts], axes: list[str]) -> dict[tuple[str, int], dict[str, str]]:
        """Read the turns' values on some axes from their traces. All turns of a conversation share its topic."""
        read: dict[tuple[str, int], dict[str, str]] = defaultdict(dict)
        if TOPIC_AXIS in axes:
            index, outlines = TopicIndex(self.topics), traces.outlines(self._connection, {t.trace_id for t in turns})
            topics = {trace_id: index.topic_of(terms_of(outline)) for trace_id, outline in outlines.items()}
            for turn in turns:
                read[turn.trace_id, turn.number][TOPIC_AXIS] = topics.get(turn.trace_id, "")
        if others := [axis for axis in axes if axis != TOPIC_AXIS]:
            for pick, case in load_turns(self._connection, (Pick(t.trace_id, t.number, "") for t in turns), []):
                read[pick.trace_id, pick.number].update({axis: _value_of(case, axis) for axis in others})
        return read

    def cases(self, picks: Iterable[Pick]) -> Iterator[tuple[str, Case]]:
        for pick, case in load_turns(self._connection, picks, self.adoptions):
            yield pick.stratum, case


def _value_of(case: Case, axis: str) -> str:
    """Give the last tool that a case calls, which is usually its point, or the labels in a field of its answer."""
    if axis == TOOL_AXIS:
        reference = case.agent.reference if case.agent and case.agent.reference else case.reference
        return reference.steps[-1].message["tool_calls"][-1]["function"]["name"] if reference.steps else NO_TOOLS
    wanted = axis.removeprefix(ANSWER_AXIS).removeprefix(".")
    outputs = case.reference.output_calls()
    answer = as_text(outputs[0].arguments) if outputs else case.reference.answer or ""
    return "+".join(sorted(label for field, label in labels_of(answer) if field == wanted))


def load_turns(connection: Connection, picks: Iterable[Pick], adoptions: list[Adoption]) -> Iterator[tuple[Pick, Case]]:
    """Make a case of each turn. One whose trace has been deleted is left out."""
    by_trace: dict[str, list[Pick]] = defaultdict(list)
    for pick in sorted(picks):
        by_trace[pick.trace_id].append(pick)
    for trace in traces.load(connection, by_trace):
        turns = turns_of(trace)
        for pick in by_trace[trace.id]:
            yield pick, adopted(case_from_turn(trace, turns[pick.number - 1]), pick.stratum, adoptions)
