"""The judge, its rulings, and the pin that keeps a suite to one judge."""

import json
import shlex
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, Literal, Self

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from tracepin import codec
from tracepin.errors import UsageError

CONTEXT_TOKENS = 40_000


Preference = Literal["equivalent", "a_better", "b_better", "different"]
Side = Literal["A", "B"]
Aspect = Literal["none", "claims", "facts", "safety", "format"]
INTENDED = "intended"  # In a run with intended changes, this is the aspect of a difference that they explain.

BYTES_A_TOKEN = 3  # on the safe side of what JSON takes
MAX_REPLY_TOKENS = 2000

FINGERPRINT_CHARS = 12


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
    flex: bool | UnsetType = UNSET  # Unset, it is not encoded, so the keys of stored baselines stay the same.

    @property
    def room_bytes(self) -> int:
        """The number of bytes of the judge's context that a question's messages may fill."""
        return BYTES_A_TOKEN * (self.context_tokens - min(MAX_REPLY_TOKENS, self.context_tokens // 4))


class Ruling(Struct):
    """The judge's decision on whether a replay meets a criterion."""

    holds: bool
    reason: str = ""
    applies: bool = True  # This is asked only about an intended change.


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


class JudgePin(Struct, forbid_unknown_fields=True):
    model: str | None  # none for the baseline's model, whichever that is
    parameters: dict[str, Any]
    rubric: str  # NAME@VERSION
    rubric_digest: str
    pinned_at: datetime
    reason: str
    served: dict[str, str] = {}  # the model that answered, by the name that was asked for

    @classmethod
    def of(cls, judge: Judge, *, follows_baseline: bool, reason: str = "") -> Self:
        model, now = None if follows_baseline else judge.model, datetime.now(UTC).replace(microsecond=0)
        return cls(model, judge.parameters, judge.rubric.label, codec.fingerprint(judge.rubric.text), now, reason)

    @property
    def fingerprint(self) -> str:
        parts = [self.model, _settings(self.parameters), self.rubric, self.rubric_digest]
        return codec.fingerprint(parts)[:FINGERPRINT_CHARS]

    @property
    def model_in_words(self) -> str:
        return self.model or "the baseline's model"


def differences(pinned: JudgePin, now: JudgePin) -> Iterator[str]:
    if pinned.model != now.model:
        yield f"the model was {pinned.model_in_words} and is {now.model_in_words}"
    old, new = _settings(pinned.parameters), _settings(now.parameters)
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            yield f"{name} was {old.get(name, 'unset')} and is {new.get(name, 'unset')}"
    if pinned.rubric != now.rubric:
        yield f"the rubric was {pinned.rubric} and is {now.rubric}"
    for model, served in now.served.items():
        if pinned.served.get(model, served) != served:
            yield f"{model} was served by {pinned.served[model]} and is served by {served}"


def check_rubric_version(history: Iterable[JudgePin], now: JudgePin) -> None:
    """Refuse a rubric whose text changed while its version did not, since reports name a rubric by version."""
    if any(pin.rubric == now.rubric and pin.rubric_digest != now.rubric_digest for pin in history):
        raise UsageError(
            f"the text of the rubric {now.rubric} has changed since it was pinned; "
            "raise the version in its file, or undo the change"
        )


def accept_command(suite: str) -> str:
    return f'tracepin judge accept {shlex.quote(suite)} --reason "..."'


def _settings(parameters: dict[str, Any]) -> dict[str, str]:
    """Give each parameter as comparable text, in which key order does not matter and 0 equals 0.0."""
    plain = json.loads(json.dumps(parameters), parse_float=lambda text: _whole_if_possible(float(text)))
    return {name: json.dumps(plain[name], sort_keys=True, ensure_ascii=False) for name in sorted(plain)}


def _whole_if_possible(number: float) -> float:
    return int(number) if number.is_integer() else number
