"""The table of metrics: everything that a run measures, and how each is scored and worded."""

from enum import Enum, IntEnum, auto
from typing import Literal, Self, get_args

Signal = Literal["answer", "tools", "assertions", "errors", "latency", "tokens"]
SIGNALS: tuple[Signal, ...] = get_args(Signal)


class Kind(Enum):
    """How a metric is scored in a pair of replays."""

    QUALITY = auto()  # One replay is better than the other, or neither is. A case can break, or be fixed.
    CHANGE = auto()  # The replays differ, and neither is known to be better.
    MUST = auto()  # One failure is a regression, so the baseline does not matter.
    RATE = auto()  # A share of the replay's calls.
    TAIL = auto()  # Whether an amount is above the baseline's 95th percentile.
    MEDIAN = auto()  # How much an amount grew in this pair.
    TOTAL = auto()  # How much this pair adds to the sum of an amount.


class Metric(IntEnum):
    """One measure of a signal. Its number is its column in a row, and its lower-case name is its key in reports."""

    signal: Signal
    kind: Kind
    label: str  # What its figure counts.
    harm: str  # What happened to a case that it counts against.
    unit: str  # What follows one replay's amount.

    def __new__(cls, signal: Signal, kind: Kind, label: str, harm: str, unit: str = "") -> Self:
        metric = int.__new__(cls, len(cls.__members__))
        metric._value_ = int(metric)
        metric.signal, metric.kind, metric.label, metric.harm, metric.unit = signal, kind, label, harm, unit
        return metric

    ANSWER = "answer", Kind.QUALITY, "answers worse than the recording", "got a worse answer"
    ANSWER_CHANGED = "answer", Kind.CHANGE, "answers unlike the recording", "got a different answer"
    TOOLS = "tools", Kind.QUALITY, "tool calls worse than the recording", "made worse tool calls"
    TOOLS_CHANGED = "tools", Kind.CHANGE, "tool calls unlike the recording", "made different tool calls"
    MUST = "assertions", Kind.MUST, "broken `must` assertions", "broke a `must`"
    ASSERTIONS = "assertions", Kind.QUALITY, "missed `should` assertions", "began to miss a `should`"
    ERRORS = "errors", Kind.QUALITY, "errors", "began to have errors"
    FAILED_ATTEMPTS = "errors", Kind.RATE, "calls that had to be retried", "needed a retry"
    LATENCY_P95 = "latency", Kind.TAIL, "p95 latency", "became slow", "ms"
    LATENCY_P50 = "latency", Kind.MEDIAN, "median latency", "took longer", "ms"
    INPUT_TOKENS = "tokens", Kind.MEDIAN, "input tokens per case", "took more input tokens", "input tokens"
    OUTPUT_TOKENS = "tokens", Kind.MEDIAN, "output tokens per case", "gave more output tokens", "output tokens"
    TOTAL_INPUT_TOKENS = "tokens", Kind.TOTAL, "input tokens in total", "took more input tokens", "input tokens"
    TOTAL_OUTPUT_TOKENS = "tokens", Kind.TOTAL, "output tokens in total", "gave more output tokens", "output tokens"

    @classmethod
    def of_key(cls, key: str) -> "Metric":
        """Find a stored report's metric. Reports of version 0.1.0 have a second one for tools."""
        return cls.TOOLS if key == "read_only_tools" else cls[key.upper()]

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def is_by_case(self) -> bool:
        """Whether single cases are followed up on it, and counted as broken, fixed or changed."""
        return self.kind in (Kind.QUALITY, Kind.CHANGE)

    @property
    def is_amount(self) -> bool:
        """Whether it measures time or tokens. The figure of any other metric is a share."""
        return self.kind in (Kind.TAIL, Kind.MEDIAN, Kind.TOTAL)

    @property
    def is_growth(self) -> bool:
        """Whether harm to it is a relative growth. Harm to any other metric is a share of cases."""
        return self.kind in (Kind.MEDIAN, Kind.TOTAL)

    def show(self, figure: float | None) -> str:
        if figure is None:
            return "unknown"
        if not self.is_amount:
            return f"{figure:.0%}"
        return f"{figure:,.0f} ms" if self.signal == "latency" else f"{figure:,.0f}"


def metrics_of(*kinds: Kind) -> list[Metric]:
    return [metric for metric in Metric if metric.kind in kinds]
