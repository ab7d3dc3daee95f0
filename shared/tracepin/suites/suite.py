"""A suite: a named, versioned, immutable set of cases."""

from collections import Counter
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from tracepin import codec
from tracepin.suites.cases import Case
from tracepin.wire.chat import instructions_of

MOST_PROMPTS_COUNTED = 1000


class Stratum(Struct):
    name: str
    cases: int
    traffic: int  # the turns that it was drawn from: its production weight


class RecordedModel(Struct):
    provider: str | None
    model: str | None
    supersedes: str | None
    cases: int
    position: int  # of one case that uses it


class Contents(Struct):
    """What a run must know of the cases without reading them all."""

    models: list[RecordedModel]
    system_prompts: int
    calls: int
    redacted_with: list[str]
    unredacted: int
    tools: list[str]  # every one that a recording calls


class Plan(Struct, omit_defaults=True):
    """How a version came to be."""

    axes: list[str]
    seed: int
    strata: list[Stratum]
    where: str | None = None
    latency_bands: list[float] = []
    drawn_at: datetime | None = None  # when it was pinned or last refreshed
    kept: list[str] = []  # the cases that are pinned for good
    file_digest: str | None = None  # of the file that it was read from
    accepted_run: int | None = None
    reason: str | None = None


class Suite(Struct):
    id: int
    name: str
    version: int
    plan: Plan
    contents: Contents

    @property
    def size(self) -> int:
        return sum(stratum.cases for stratum in self.plan.strata)


class Census:
    """Gathers a suite's `Contents` as its cases stream by."""

    def __init__(self) -> None:
        self._models: dict[tuple[str | None, ...], RecordedModel] = {}
        # Counted apart for accepted cases, whose prompt may differ from the others' by just the accepted change.
        self._prompts: dict[bool, set[int]] = {False: set(), True: set()}
        self._secrets: set[str] = set()
        self._tools: set[str] = set()
        self._calls = self._unredacted = 0
        self._sizes: Counter[str] = Counter()

    def count(self, position: int, stratum: str, case: Case) -> None:
        self._sizes[stratum] += 1
        self._unredacted += case.redacted_with is None
        key = case.provider, case.request.get("model"), case.supersedes
        self._models.setdefault(key, RecordedModel(*key, 0, position)).cases += 1
        self._calls += len(case.reference.steps) + (case.reference.answer is not None)
        if len(prompts := self._prompts[case.supersedes is not None]) < MOST_PROMPTS_COUNTED:
            prompts.add(hash(codec.encode(instructions_of(case.request["messages"]))))
        for reference in filter(None, (case.reference, case.agent.reference if case.agent else None)):
            self._tools.update(
                call["function"]["name"] for step in reference.steps for call in step.message["tool_calls"]
            )
        if case.redacted_with:
            self._secrets.add(case.redacted_with)

    def contents(self) -> Contents:
        commonest_first = sorted(self._models.values(), key=lambda model: -model.cases)
        return Contents(
            commonest_first,
            max(map(len, self._prompts.values())),
            self._calls,
            sorted(self._secrets),
            self._unredacted,
            sorted(self._tools),
        )

    def sized(self, plan: Plan) -> Plan:
        """The plan with the strata that have cases, the busiest first."""
        traffic = {stratum.name: stratum.traffic for stratum in plan.strata}
        strata = [Stratum(name, size, traffic.get(name, 0)) for name, size in self._sizes.items()]
        return replace(plan, strata=sorted(strata, key=lambda stratum: (-stratum.traffic, stratum.name)))
