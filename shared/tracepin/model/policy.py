"""The policy: which signals block or warn, and how much harm a team tolerates."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from tracepin.model.metrics import Signal
from tracepin.model.settings import Settings, Text, one_or_more

Preset = Literal["prompt-edit", "model-migration"]
Action = Annotated[Literal["block", "warn", "off"], BeforeValidator(lambda word: "off" if word is False else word)]
Tolerance = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]

DEFAULT_TOLERANCE: dict[Signal, float] = {"latency": 0.2, "tokens": 0.3}


class SignalPolicy(Settings):
    action: Action = "block"
    tolerance: Tolerance | None = None
    stratum_tolerance: Tolerance | None = None
    strata: dict[str, Tolerance] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _action_alone(cls, value: Any) -> Any:
        return {"action": value} if isinstance(value, str | bool) else value


class Bound(Settings):
    """Absolute limits on the candidate, in one stratum or over the suite."""

    stratum: str | None = None
    p95_latency_ms: float | None = Field(default=None, gt=0)
    tokens_per_case: float | None = Field(default=None, gt=0)
    lowest_quality: Share | None = None


class Thresholds(Settings):
    """The fixed thresholds that a `--no-baseline` run must meet."""

    worse_cases: int = Field(default=5, ge=0)
    worse_share: Share = 0.05
    tool_accuracy: Share = 0.95


class ReviewPolicy(Settings):
    """How many passes are queued for review, and the strata whose queued cases the gate waits for."""

    sample: int = Field(default=20, ge=0, le=10_000)
    hold: Annotated[tuple[Text, ...], one_or_more(Text)] = ()
    hold_sample: int = Field(default=5, ge=1, le=10_000)  # of each


class Policy(Settings):
    preset: Preset | None = None
    strict: bool = False
    repeats: int = Field(default=14, ge=1, le=1000)  # of a case that has a `must` of its own
    signals: dict[Signal, SignalPolicy] = Field(default_factory=dict)
    bounds: tuple[Bound, ...] = ()
    no_baseline: Thresholds = Field(default_factory=Thresholds)
    review: ReviewPolicy = Field(default_factory=ReviewPolicy)

    @model_validator(mode="after")
    def _shares_are_below_one(self) -> Self:
        for signal, rule in self.signals.items():
            tolerances = (rule.tolerance or 0, rule.stratum_tolerance or 0, *rule.strata.values())
            if signal not in DEFAULT_TOLERANCE and max(tolerances) >= 1:
                raise ValueError(f"the tolerance of {signal} must be a share below 1, such as 0.05 for 5 points")
        return self

    def action(self, signal: Signal) -> Action:
        return self.signals[signal].action if signal in self.signals else "block"

    def tolerance(self, signal: Signal, stratum: str | None) -> float:
        """Give the most specific tolerance that is set for a signal. A `stratum` of None means the suite."""
        rule = self.signals.get(signal) or SignalPolicy()
        of_stratum = () if stratum is None else (rule.strata.get(stratum), rule.stratum_tolerance)
        choices = (*of_stratum, rule.tolerance)
        return next((value for value in choices if value is not None), DEFAULT_TOLERANCE.get(signal, 0.0))

    def named_strata(self) -> set[str]:
        """Give the strata that tolerances and bounds name."""
        in_bounds = {bound.stratum for bound in self.bounds if bound.stratum is not None}
        return in_bounds.union(*(signal.strata for signal in self.signals.values()))
