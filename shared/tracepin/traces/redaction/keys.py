"""Keys alone, for text whose other details must stay as they are."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from tracepin.traces.redaction.finding import find_keys
from tracepin.traces.redaction.stand_ins import StandIns
from tracepin.traces.redaction.walking import mapped

T = TypeVar("T")


def with_keys_replaced(text: str, replacement: Callable[[str], str]) -> str:
    for key in sorted({text[found.start : found.end] for found in find_keys(text)}, key=len, reverse=True):
        text = text.replace(key, replacement(key))
    return text


def without_keys(text: str) -> str:
    return with_keys_replaced(text, lambda _: "[key]")


def with_stand_in_keys(value: T, kind: type[T], secret: str) -> T:
    """The same stand-ins as recordings get."""
    stand_in = StandIns(secret.encode()).key
    plain = mapped(msgspec.to_builtins(value), "", lambda text, _: with_keys_replaced(text, stand_in))
    return msgspec.convert(plain, kind)
