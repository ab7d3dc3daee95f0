"""The types of a run: its spec, the jobs that workers are given, and the replays that come back."""

from collections.abc import Callable
from datetime import datetime
from enum import StrEnum
from typing import Literal

from msgspec import Struct, field

from tracepin import codec
from tracepin.model.arm import Arm
from tracepin.model.assertions import Assertion, AssertionResult, ScopedAssertions
from tracepin.model.case import Case, ToolSequence
from tracepin.model.judge import Judge, Judgement
from tracepin.model.money import Price
from tracepin.model.policy import Policy
from tracepin.model.tool_rules import ToolRules

# Arms are numbered: the baseline, then the candidates from 1. The judge's calls are counted beside them.
BASELINE, JUDGE = 0, -1
PROBE_ROUND = 0

Unrecorded = Literal["rejoin", "stop", "error"]
Purpose = Literal["probe", "screen", "refill", "follow-up", "top-up", "retry", "trial", "store"]

# In these, each candidate's replay is compared with the baseline's. In the others, both are with the recording.
PAIRED_PURPOSES: tuple[Purpose, ...] = ("follow-up", "top-up", "trial")

# Checks of these signals may cost a call. A ReplayJob has a switch for each, in this order.
PAID_SIGNALS = ("answer", "assertions", "tools")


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


RESUMABLE = (Status.RUNNING, Status.CAPPED, Status.STOPPED)


class Subset(Struct):
    """The part of a suite that a quick run is limited to."""

    label: str
    positions: list[int]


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
    commit: str | None = None
    unrecorded: Unrecorded = "rejoin"
    live_tools: tuple[str, ...] = ()
    recorded_tools: list[str] = []
    left_out: list[int] = []  # the positions of cases that the change cannot be tried on
    notes: list[str] = []
    doubts: list[str] = []
    command: str | None = None
    app_url: str | None = None
    assertions: list[ScopedAssertions] = []  # beside each case's own
    embedder: tuple[str, str] | None = None  # a provider and a model
    functions: list[str] = []  # every one that an assertion names
    asserted_tools: list[str] = []  # those that no case is offered, so that an agent must have them
    repeated: list[int] = []  # the positions of cases that have a `must` of their own
    incidents: list[int] = []  # the positions of cases that were pinned for good

    def view(self, case: Case) -> Case:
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
        checks = [self.judge, self.tool_rules, self.assertions, self.embedder]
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
    reason: str | None
    created_at: datetime


class Progress(Struct):
    round: int
    finished: int  # replays of this round
    planned: int


class ReplayJob(Struct, array_like=True, gc=False):
    """One case, to be replayed on each of some arms, back to back."""

    slot: int  # its number in the round
    position: int  # the case's, in the suite
    purpose: Purpose
    arms: tuple[int, ...]
    judge_answer: bool  # whether its answers go to the judge
    check_paid_assertions: bool = True  # whether assertions that cost a call are checked too
    judge_tools: bool = True


class PairResult(Struct, omit_defaults=True):
    """How a replay compares with the baseline's in its job: 1 counts against it, -1 for it, and None is uncompared.

    Had the two arms made each other's replays, every number would have the other sign.
    """

    answer: int | None = None
    answer_changed: int | None = None  # 1 if they differ, neither is better, and this arm is the one that moved
    tools: int | None = None
    tools_changed: int | None = None
    is_critical: bool = False  # the difference is one of safety, or the user's own code made it


class Outcome(Struct, omit_defaults=True):
    """The few facts that the verdict needs about a replay. What was not measured is None."""

    rank: int | None = None  # of the answer against the reference: -1 better, 0 equivalent, 1 worse or different
    answer_change: float | None = None  # the answer's distance from the reference, if neither is better
    had_no_answer: bool = False  # there is no answer to compare, by the case's nature or because no judge can
    departure: ToolSequence | None = None  # the tool calls, if they differ from the reference
    tools_rank: int = 0  # of a departure: -1 better, 1 worse
    tools_change: float = 1  # its distance from the reference, or 0 if it is better, worse or equivalent
    needs_pair: bool = False  # new code may have caused its departure, which only the baseline's replay can show
    pair: PairResult | None = None  # in place of the ranks and changes, where the arms were compared directly
    had_no_tools: bool = False  # the candidate could call none and was to call none, so there is nothing to check
    erred: bool = False
    rejoined: bool = False
    stopped: bool = False  # at a call with no recorded result, so it has no answer, time or tokens
    latency_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_length: int | None = None  # in characters, which compare across tokenizers
    output_length: int | None = None
    recorded_length: int | None = None  # the reference's output, which stands in if this replay broke off
    reasoning_tokens: int = 0  # which `output_length` includes
    retried_share: float = 0  # of its calls
    cost: float | None = None
    adaptations: list[str] = []
    served_model: str | None = None
    unchecked: str | None = None  # why the replay could not be had
    unjudged: str | None = None  # why its answer could not be judged
    undecided: bool = False  # the judge's preference followed the order of the two sides
    judged_by: str | None = None  # the served model
    failed_must: list[str] | None = field(default=None, name="broken")  # The name is the stored one.
    failed_should: list[str] | None = field(default=None, name="missed")
    skipped_assertions: bool = False  # some rule needs an answer, and the replay broke off before one
    unbound: bool = False  # some rule is for another model
    unasserted: str | None = None  # why its assertions do not show that it is sound


class Difference(Struct, omit_defaults=True):
    step: int
    problem: str
    field: str | None = None

    def __str__(self) -> str:
        return f"step {self.step}: {self.field} {self.problem}" if self.field else f"step {self.step}: {self.problem}"


class Evidence(Struct, omit_defaults=True):
    """The text that a person needs in order to understand a replay."""

    tools: ToolSequence = []
    answer: str | None = None
    difference: Difference | None = None
    judgement: Judgement | None = None  # of the answer, against the baseline's if the outcome has a `pair`
    tools_judgement: Judgement | None = None
    error: str | None = None
    assertions: list[AssertionResult] = []


class Replay(Struct):
    round: int
    slot: int
    arm: int
    position: int
    purpose: Purpose
    outcome: Outcome
    evidence: Evidence


class Spend(Struct, gc=False):
    """The calls that a provider answered for one arm, or for the judge."""

    calls: int = 0
    unpriced_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
