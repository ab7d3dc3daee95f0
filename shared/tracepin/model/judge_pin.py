"""The judge that a suite is pinned to, and how another judge differs from it. It does no input or output."""

import json
import shlex
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, Self

from msgspec import Struct

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.judge import Judge

FINGERPRINT_CHARS = 12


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
