"""The types of a run: the request for it, the spec that it keeps to, and its state."""

from collections.abc import Callable
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from msgspec import UNSET, Struct, field
from msgspec.structs import replace
from pydantic import Field, field_validator, model_validator

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.arm import Arm, Change
from tracepin.model.assertions import Assertion, ScopedAssertions
from tracepin.model.case import Case
from tracepin.model.chat import read_tools
from tracepin.model.intents import MAX_INTENTS, Intent
from tracepin.model.judge import Judge
from tracepin.model.money import Budget, Price
from tracepin.model.policy import Policy, Preset
from tracepin.model.templates import template_of
from tracepin.model.tool_rules import ToolRules

# Arms are numbered: the baseline, then the candidates from 1. The judge's calls are counted beside them.
BASELINE, JUDGE = 0, -1
PROBE_ROUND = 0

Unrecorded = Literal["rejoin", "stop", "error"]

MAX_CANDIDATES = 8
DRIFT_FIELDS = {"suite", "drift", "baseline", "seed", "typed", "commit", "max_calls", "max_cost"}

Name = Annotated[str, Field(min_length=1, max_length=300)]


class Mode(StrEnum):
    PAIRED = "paired"
    NO_BASELINE = "no-baseline"
    STORE_BASELINE = "store-baseline"


class Status(StrEnum):
    RUNNING = "running"
    FINISHED = "finished"
    CAPPED = "capped"  # its budget is spent; it has a report, and can be resumed
    STOPPED = "stopped"  # by trouble or an interrupt; it can be resumed
    CANCELLED = "cancelled"
    REJECTED = "rejected"  # the probe found it wrongly set up
    ABSORBED = "absorbed"  # an experiment that has ended; no list of runs shows it


RESUMABLE = (Status.RUNNING, Status.CAPPED, Status.STOPPED)


class Subset(Struct):
    """The part of a suite that a run is limited to."""

    label: str
    positions: list[int]
    is_gate: bool = False  # tracepin chose them to fit a budget, so they stand for the suite


class RunSpec(Struct):
    mode: Mode
    arms: list[Arm]
    judge: Judge | None
    judge_is_default: bool
    policy: Policy
    tool_rules: ToolRules
    prices: dict[str, Price]  # by `provider:model`; an unknown price is absent
    seed: int
    early_stop: bool = False
    subset: Subset | None = None
    is_experiment: bool = False  # It has one given round and no verdict, and `blame` or `--mutate` reads it.
    commit: str | None = None
    unrecorded: Unrecorded = "rejoin"
    live_tools: tuple[str, ...] = ()
    recorded_tools: list[str] = []
    framework_tools: list[str] = []  # those of them that the recorder took from a framework, with no decorator
    left_out: list[int] = []  # the positions of cases that the change cannot be tried on
    notes: list[str] = []
    doubts: list[str] = []
    command: str | None = None
    app_url: str | None = None
    assertions: list[ScopedAssertions] = []  # beside each case's own
    embedder: tuple[str, str] | None = None  # a provider and a model
    functions: list[str] = []  # every one that an assertion names
    asserted_tools: list[str] = []  # those that no case is offered, so that an agent must have them
    with_own_must: list[int] = field(default=[], name="repeated")  # the positions of cases that have a `must`
    incidents: list[int] = []  # the positions of cases that were pinned for good
    spare_replays: int | None = None  # what a budget leaves each candidate beyond its screen
    intents: list[str] = []  # The baseline's replays are scored without them, so they are no part of `cache_key`.
    is_drift: bool = False  # the one candidate is production itself, and it is compared with its stored replays

    @property
    def is_gate(self) -> bool:
        return self.subset is None or self.subset.is_gate

    def as_replayed(self, case: Case) -> Case:
        """Give a case in the form that this run's arms replay: for an agent, or as model calls."""
        return case.for_agents() if self.arms[BASELINE].agent else case

    def assertions_of(self, case: Case, stratum: str) -> list[Assertion]:
        if self.policy.action("assertions") == "off":
            return []
        shared = [each for scoped in self.assertions if scoped.covers(stratum, case.name) for each in scoped.assertions]
        return [*shared, *case.assertions]

    def includes(self) -> Callable[[int], bool]:
        """Give a function that says whether the case at a position takes part in the run."""
        chosen, left_out = set(self.subset.positions) if self.subset else None, set(self.left_out)
        return lambda position: position not in left_out and (chosen is None or position in chosen)

    @property
    def candidates(self) -> range:
        return range(BASELINE + 1, len(self.arms))

    @property
    def cache_key(self) -> str:
        """A fingerprint of all that a baseline replay's scores depend on, except the case and the served model."""
        kept_apart = self.mode is not Mode.PAIRED  # stored on purpose, so later runs never overwrite them
        judge = self.judge and replace(self.judge, flex=UNSET)  # The tier changes no ruling.
        checks = [judge, self.tool_rules, self.assertions, self.embedder]
        return codec.fingerprint(
            [self.arms[BASELINE].fingerprint, checks, self.unrecorded, self.live_tools, kept_apart]
        )


class Run(Struct):
    id: int
    suite_id: int
    status: Status
    round: int | None  # the latest that was planned
    priority: int  # lower goes first
    on_cluster: bool
    max_calls: int
    max_cost: float | None
    verdict: str | None
    reason: str | None  # why it ended early, or while it runs, which provider's failure holds it up
    created_at: datetime
    is_pruned: bool

    @property
    def outage(self) -> str | None:
        return self.reason if self.status is Status.RUNNING else None

    def require_replays(self, purpose: str) -> None:
        """Refuse what needs the replays of a run that was pruned."""
        if self.is_pruned:
            raise UsageError(f"the replays of run {self.id} were pruned; run it again to {purpose}")


class Progress(Struct):
    round: int
    finished: int  # replays of this round
    planned: int
    calls: int = 0  # of the whole run so far
    cost: float | None = None  # of those calls, unless a price is unknown


class Spend(Struct, gc=False):
    """The calls that a provider may have billed for one arm, or for the judge."""

    calls: int = 0
    unpriced_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0


class RunRequest(Budget):
    suite: Name
    models: tuple[Name, ...] = Field(default=(), max_length=MAX_CANDIDATES)
    system_prompt: str | None = None
    append_prompt: str | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)
    tools: list[dict[str, Any]] | None = None
    template: str | None = None
    old_template: str | None = None
    earlier_templates: tuple[str, ...] = Field(default=(), max_length=200)
    variables: dict[str, str] = Field(default_factory=dict)
    candidates: tuple[Name, ...] = ()
    agent: Name | None = None
    unrecorded: Unrecorded | None = None
    live: tuple[Name, ...] = ()
    baseline: Name | None = None
    baseline_agent: Name | None = None
    baseline_ref: Name | None = None
    baseline_folder: Path | None = None
    baseline_model: Name | None = None
    expect: tuple[Intent, ...] = Field(default=(), max_length=MAX_INTENTS)
    no_baseline: bool = False
    drift: bool = False
    early_stop: bool = False
    strict: bool = False
    preset: Preset | None = None
    smoke: bool = False
    strata: tuple[Name, ...] = ()
    cases: tuple[Name, ...] = ()
    tags: tuple[Name, ...] = ()
    failed: bool = False
    budget: float | None = Field(default=None, gt=0)
    seed: int | None = Field(default=None, ge=0, lt=2**63)
    typed: tuple[Name, ...] = Field(default=(), max_length=100)  # the command line, from the suite on
    commit: str | None = Field(default=None, pattern=r"^[\w.+-]{1,80}$")

    @field_validator("tools")
    @classmethod
    def _well_formed_tools(cls, tools: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
        return None if tools is None else read_tools(tools)

    @field_validator("system_prompt", "append_prompt")
    @classmethod
    def _not_blank(cls, text: str | None) -> str | None:
        if text is not None and not text.strip():
            raise ValueError("is empty, so it would test nothing; check the file or variable that it comes from")
        return text

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if reserved := {"model", "messages", "tools"} & self.parameters.keys():
            raise ValueError(f"{reserved.pop()} is not a decoding parameter; it has an option of its own")
        if max(1, len(self.models)) * max(1, len(self.candidates)) > MAX_CANDIDATES:
            raise ValueError(f"a run compares at most {MAX_CANDIDATES} candidates; name fewer")
        if self.template is not None and self.system_prompt is not None:
            raise ValueError("--template and --system-prompt both replace the prompt; drop one")
        if self.no_baseline and (self.baseline_model or self.early_stop or self.strict):
            raise ValueError(
                "--no-baseline cannot be combined with --baseline-model, --early-stop or --strict; drop one"
            )
        if self.budget and (self.max_cost or self.strict or self.early_stop):
            raise ValueError(
                "--budget plans the run itself, so it cannot be combined with --max-cost, --strict or --early-stop"
            )
        if self.drift and (others := self.model_dump(exclude_defaults=True, exclude=DRIFT_FIELDS)):
            raise ValueError(f"a drift check replays production as it is, so it takes no {min(others)}; drop that")
        return self

    @property
    def caps(self) -> Budget:
        return Budget(max_calls=self.max_calls, max_cost=self.budget or self.max_cost)

    def baseline_change(self) -> Change:
        return Change(model=self.baseline_model, template=template_of(self.old_template))

    def candidate_change(self, model: str | None) -> Change:
        template = template_of(self.template)
        return Change(None, model, self.system_prompt, self.append_prompt, self.parameters, self.tools, template)
