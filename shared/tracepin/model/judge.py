"""The judge that a run uses, and the rulings that it gives."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

CONTEXT_TOKENS = 40_000


Preference = Literal["equivalent", "a_better", "b_better", "different"]
Side = Literal["A", "B"]
Aspect = Literal["none", "claims", "facts", "safety", "format"]

BYTES_A_TOKEN = 3  # on the safe side of what JSON takes
MAX_REPLY_TOKENS = 2000


class Rubric(Struct):
    name: str
    version: int
    text: str  # the criteria alone

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"


class Judge(Struct):
    provider: str
    model: str
    parameters: dict[str, Any]
    rubric: Rubric
    context_tokens: int = CONTEXT_TOKENS

    @property
    def room_bytes(self) -> int:
        """The number of bytes of the judge's context that a question's messages may fill."""
        return BYTES_A_TOKEN * (self.context_tokens - min(MAX_REPLY_TOKENS, self.context_tokens // 4))


class Ruling(Struct):
    """The judge's decision on whether a replay meets a criterion."""

    holds: bool
    reason: str = ""


class Judgement(Struct, omit_defaults=True):
    """How one answer, or one list of tool calls, compares with another. `undecided` is no ruling at all."""

    outcome: Literal["better", "equivalent", "worse", "different", "undecided"]
    reason: str = ""
    aspect: str = "none"
    shown_as: Side | None = None  # What the reason calls this side. None if no judge was needed.

    @property
    def rank(self) -> int:
        return {"better": -1, "worse": 1, "different": 1}.get(self.outcome, 0)


def in_both_orders(first: Judgement, swapped: Judgement) -> Judgement:
    """Combine a judge's rulings on the two orders of one pair. A ruling counts only as far as both support it."""
    outcomes = {first.outcome, swapped.outcome}
    if len(outcomes) == 1:
        return first if first.aspect == swapped.aspect else replace(first, aspect="none")
    if "equivalent" in outcomes:
        return first if first.outcome == "equivalent" else swapped
    if "different" in outcomes:
        return first if first.outcome == "different" else swapped
    return Judgement("undecided", "The judge's preference followed the order of the two sides.", "none", first.shown_as)


def judgement_of(verdict: Preference, shown_as: Side) -> Judgement:
    if verdict == "equivalent" or verdict == "different":
        return Judgement(verdict, shown_as=shown_as)
    return Judgement("better" if verdict == f"{shown_as.lower()}_better" else "worse", shown_as=shown_as)
