"""The jobs that workers are given, and the replays that come back."""

from typing import Literal

from msgspec import Struct, field

from tracepin.model.assertions import AssertionResult
from tracepin.model.case import ToolSequence
from tracepin.model.intents import Following
from tracepin.model.judge import Judgement

Purpose = Literal["probe", "screen", "refill", "recheck", "follow-up", "top-up", "retry", "trial", "store"]

# In these, each candidate's replay is compared with the baseline's. In the others, both are with the recording.
PAIRED_PURPOSES: tuple[Purpose, ...] = ("follow-up", "top-up", "trial")

# Checks of these signals may cost a call. A ReplayJob has a switch for each, in this order.
PAID_SIGNALS = ("answer", "assertions", "tools")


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


class Isolation(Struct, frozen=True):
    """What kept an agent's replay from touching anything real, and what the user let it touch."""

    guard: Literal["namespace", "hooks", "unknown"]
    allowed: tuple[str, ...] = ()


class Outcome(Struct, omit_defaults=True):
    """The few facts that the verdict needs about a replay. What was not measured is None."""

    rank: int | None = None  # of the answer against the reference: -1 better, 0 equivalent, 1 worse or different
    answer_change: float | None = None  # the answer's distance from the reference, if neither is better
    had_no_answer: bool = False  # there is no answer to compare, by the case's nature or because no judge can
    differing_calls: ToolSequence | None = field(default=None, name="departure")  # if they differ from the reference
    tools_rank: int = 0  # of differing calls: -1 better, 1 worse
    tools_change: float = 1  # its distance from the reference, or 0 if it is better, worse or equivalent
    needs_pair: bool = False  # new code may have caused the difference, which only the baseline's replay can show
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
    isolation: Isolation | None = None
    uncompared: list[str] = []  # the paths of an agent's arguments that vary by themselves
    served_model: str | None = None
    unchecked: str | None = None  # why the replay could not be had
    unjudged: str | None = None  # why its answer could not be judged
    undecided: bool = False  # the judge's preference followed the order of the two sides
    judged_by: str | None = None  # the served model
    failed_must: list[str] | None = field(default=None, name="broken")  # The name is the stored one.
    failed_should: list[str] | None = field(default=None, name="missed")
    skipped_assertions: bool = False  # some rule needs an answer, and the replay broke off before one
    for_other_model: bool = field(default=False, name="unbound")  # some rule was skipped for that reason
    unasserted: str | None = None  # why its assertions do not show that it is sound
    intents: list[Following | None] = []  # one for each intended change, and None where that does not apply
    took_intended_steps: bool = False  # an intended change altered its calls, so its time and tokens do not compare
    gave_intended_answer: bool = False  # its answer differs only by an intended change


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
    interim_text: list[str] = []  # what was said beside each step's calls; empty if nothing was


class Replay(Struct):
    round: int
    slot: int
    arm: int
    position: int
    purpose: Purpose
    outcome: Outcome
    evidence: Evidence
