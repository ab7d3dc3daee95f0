"""A suite: a named, versioned, immutable set of cases."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tracepin import codec
from tracepin.model.assertions import ScopedAssertions, call_patterns, needs_of
from tracepin.model.case import Case
from tracepin.model.chat import instructions_of, tool_schemas

MAX_PROMPTS_COUNTED = 1000


class Stratum(Struct):
    name: str
    cases: int
    traffic: int  # the turns that it was drawn from: its production weight


class Topic(Struct):
    """A topic that was derived from the traffic. A conversation belongs to the one whose terms it shares most."""

    name: str
    terms: dict[str, float]  # the weights of word stems; those of a tool's name end in `()`


class Merger(Struct):
    """The strata that were too small to stand alone, and the one that they make together."""

    name: str
    parts: list[str]  # fingerprints, since a value that one turn has may be personal

    def stratum_for(self, stratum: str) -> str:
        return self.name if codec.fingerprint(stratum) in self.parts else stratum


class RecordedModel(Struct):
    provider: str | None
    model: str | None
    supersedes: str | None
    cases: int
    position: int  # of one case that uses it


class Contents(Struct):
    """A summary of a suite's cases, so that a run need not read them all."""

    models: list[RecordedModel]
    system_prompts: int
    calls: int
    redacted_with: list[str]
    unredacted: int
    tools: list[str]  # every one that a recording calls
    offered_tools: list[str] = []
    asserted_tools: list[str] = []
    written: int = 0
    asserted: int = 0  # the cases with assertions of their own
    needs: list[str] = []  # of those assertions
    tags: dict[str, list[int]] = {}  # the positions of each one's cases
    accepted: int = 0


class Adoption(Struct, omit_defaults=True):
    """A change that was accepted for every case of the suite, or of some strata."""

    at: datetime
    models: dict[str, tuple[str | None, str]]  # the provider and model that replaced each
    change: dict[str, Any]  # the rest of it
    supersedes: str
    strata: list[str] = []  # with none, it holds for the whole suite
    prompts: list[str] = []  # fingerprints of the prompts and tools that it replaced


class Plan(Struct, omit_defaults=True):
    """The record of how a version of a suite was made."""

    axes: list[str]
    seed: int
    strata: list[Stratum]
    uncovered: int = 0  # the turns in strata that have no case; their names are not kept, since they may be personal
    where: str | None = None
    are_axes_named: bool = False  # by the user, so that the next pin keeps them
    latency_bands: list[float] = []
    topics: list[Topic] = []
    merger: Merger | None = None
    drawn_at: datetime | None = None  # when it was pinned or last refreshed
    kept: list[str] = []  # the cases that are pinned for good
    file_digest: str | None = None  # of the file that it was read from
    accepted_run: int | None = None
    undone_run: int | None = None  # the run whose acceptance this version takes back
    reason: str | None = None
    adoptions: list[Adoption] = []
    assertions: list[ScopedAssertions] = []
    pinned: str | None = None  # the suite that a case file takes its pinned cases from
    prompt: str | None = None  # the fingerprint of a case file's prompt and tools

    @property
    def traffic(self) -> int:
        """The number of turns that there were when the suite was drawn."""
        return sum(stratum.traffic for stratum in self.strata) + self.uncovered


class Suite(Struct):
    id: int
    name: str
    version: int
    plan: Plan
    contents: Contents
    created_at: datetime

    @property
    def size(self) -> int:
        return sum(stratum.cases for stratum in self.plan.strata)

    @property
    def is_written(self) -> bool:
        """Whether no case has a recording to be compared with."""
        return self.contents.written == self.size


class ContentsCollector:
    """Gathers a suite's `Contents` as its cases stream by."""

    def __init__(self) -> None:
        self._contents = Contents(models=[], system_prompts=0, calls=0, redacted_with=[], unredacted=0, tools=[])
        self._models: dict[tuple[str | None, ...], RecordedModel] = {}
        # Counted apart for accepted cases, whose prompt may differ from the others' by just the accepted change.
        self._prompts: dict[bool, set[int]] = {False: set(), True: set()}
        self._sizes: Counter[str] = Counter()

    def count(self, position: int, stratum: str, case: Case) -> None:
        contents, needs = self._contents, needs_of(case.assertions)
        self._sizes[stratum] += 1
        contents.calls += case.expected_calls + len(needs)
        contents.unredacted += case.redacted_with is None and (case.written is None or case.trace_id is not None)
        contents.written += case.written is not None
        contents.accepted += case.is_accepted
        contents.asserted += bool(case.assertions)
        for tag in case.tags:
            contents.tags.setdefault(tag, []).append(position)

        _add_names(contents.needs, needs)
        _add_names(contents.offered_tools, tool_schemas(case.request))
        _add_names(contents.asserted_tools, (pattern.tool for pattern in call_patterns(case.assertions)))
        _add_names(contents.redacted_with, [case.redacted_with] if case.redacted_with else [])
        for reference in filter(None, (case.reference, case.agent.reference if case.agent else None)):
            calls = (call for step in reference.steps for call in step.message["tool_calls"])
            _add_names(contents.tools, (call["function"]["name"] for call in calls))

        key = case.provider, case.request.get("model"), case.supersedes
        self._models.setdefault(key, RecordedModel(*key, 0, position)).cases += 1
        if len(prompts := self._prompts[case.supersedes is not None]) < MAX_PROMPTS_COUNTED:
            prompts.add(hash(codec.encode(instructions_of(case.request["messages"]))))

    def contents(self) -> Contents:
        commonest_first = sorted(self._models.values(), key=lambda model: -model.cases)
        return replace(self._contents, models=commonest_first, system_prompts=max(map(len, self._prompts.values())))

    def sized(self, plan: Plan) -> Plan:
        """Give the plan with only the strata that have cases, and their sizes, the busiest first."""
        traffic = {stratum.name: stratum.traffic for stratum in plan.strata}
        strata = [Stratum(name, size, traffic.get(name, 0)) for name, size in self._sizes.items()]
        strata.sort(key=lambda stratum: (-stratum.traffic, stratum.name))
        return replace(plan, strata=strata, uncovered=plan.traffic - sum(stratum.traffic for stratum in strata))


def _add_names(ordered: list[str], names: Iterable[str]) -> None:
    """Add to a sorted list the names that it lacks."""
    for name in names:
        place = bisect_left(ordered, name)
        if name not in ordered[place : place + 1]:
            ordered.insert(place, name)
