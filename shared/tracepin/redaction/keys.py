"""Redact only the keys in a text, for uses where its other details must stay as they are."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from tracepin.redaction.detect import find_keys
from tracepin.redaction.pseudonyms import Pseudonyms
from tracepin.redaction.walk import mapped

T = TypeVar("T")


def with_keys_replaced(text: str, replacement: Callable[[str], str]) -> str:
    for key in sorted({text[found.start : found.end] for found in find_keys(text)}, key=len, reverse=True):
        text = text.replace(key, replacement(key))
    return text


def without_keys(text: str) -> str:
    return with_keys_replaced(text, lambda _: "[key]")


def with_keys_pseudonymised(value: T, kind: type[T], secret: str) -> T:
    """Copy a value with its keys replaced by the same pseudonyms that recordings get."""
    pseudonym = Pseudonyms(secret.encode()).key
    plain = mapped(msgspec.to_builtins(value), "", lambda text, _: with_keys_replaced(text, pseudonym))
    return msgspec.convert(plain, kind)
