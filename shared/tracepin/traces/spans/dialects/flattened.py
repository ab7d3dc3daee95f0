"""Detect losses in messages that are spread over numbered attributes."""

from typing import Any

from tracepin.traces.spans.span import Attributes, Span
from tracepin.traces.spans.values import WITHHELD, is_cut

USUAL_LENGTH_LIMITS = {1000, 1024, 2000, 2048, 4000, 4095, 4096, 5000, 8000, 8192, 10000, 16384, 32768, 65536}
ALWAYS_JSON = ("input.value", "output.value")


def cut_parts(span: Span, **parts: dict[int, Attributes]) -> list[str]:
    """Name the parts that were cut short. If an SDK dropped attributes, all count, as it does not say which."""
    limit = _length_limit(span)
    return [
        name
        for name, entries in parts.items()
        if span.dropped_attributes
        or (name == "messages" and list(entries) != list(range(len(entries))))
        or any(_is_short(value, limit) for entry in entries.values() for value in entry.values())
    ]


def _is_short(value: Any, limit: int | None) -> bool:
    return isinstance(value, str) and (len(value) == limit or value in WITHHELD)


def _length_limit(span: Span) -> int | None:
    """Guess the length that an SDK cut values to: that of the longest, if it is broken JSON or of a round length."""
    longest = max((len(value) for value in span.attributes.values() if isinstance(value, str)), default=0)
    raw = (span.attributes.get(key) for key in ALWAYS_JSON)
    is_broken = any(isinstance(value, str) and len(value) == longest and is_cut(value) for value in raw)
    return longest if is_broken or longest in USUAL_LENGTH_LIMITS else None
