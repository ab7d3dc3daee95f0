"""Detect where an SDK's limits on the length and the number of attributes cut a span's content short."""

from collections.abc import Collection
from typing import Any

from tracepin.traces.placeholders import is_placeholder
from tracepin.traces.spans.span import Attributes, Span, parsed

USUAL_LENGTH_LIMITS = {
    *(512, 1000, 1024, 1028, 2000, 2048, 4000, 4095, 4096, 5000, 8000, 8192, 10000, 12000),
    *(16000, 16384, 20000, 32000, 32768, 50000, 64000, 65535, 65536, 100000, 131072),
}
MIN_LENGTH_LIMIT = 100
ALWAYS_JSON = ("input.value", "output.value")
CLOSING_MARKS = tuple(".!?。！？\"'`)]}>\n")


def is_cut(value: Any) -> bool:
    """Say whether a value is JSON that a length limit cut short, or a mark that stands for withheld content."""
    if not isinstance(value, str):
        return False
    opens_as_json = value.startswith(('{"', '[{"', '[["', "[[{", "{\n", "[\n"))
    return is_placeholder(value) or (opens_as_json and parsed(value) is value)


def cut_parts(span: Span, **parts: dict[int, Attributes]) -> list[str]:
    """Name the parts that were cut short, of those that are spread over numbered attributes."""
    if span.dropped_attributes:  # The SDK does not say which.
        return list(parts)
    limit, cut = length_limit(span), []
    for name, entries in parts.items():
        skips_a_number = name == "messages" and list(entries) != list(range(len(entries)))
        texts = (value for entry in entries.values() for value in entry.values() if isinstance(value, str))
        if skips_a_number or any(len(text) == limit or is_placeholder(text) for text in texts):
            cut.append(name)
    return cut


def length_limit(span: Span) -> int | None:
    """Guess the length that values were cut to: that of the longest, if it is broken JSON, round or shared."""
    texts = [value for value in span.attributes.values() if isinstance(value, str)]
    longest = max(map(len, texts), default=0)
    raw = (span.attributes.get(key) for key in ALWAYS_JSON)
    if any(isinstance(value, str) and len(value) == longest and _is_broken(value) for value in raw):
        return longest
    has_dots = any(len(text) == longest and text.endswith("...") for text in texts)
    is_round = longest in USUAL_LENGTH_LIMITS or (has_dots and longest - len("...") in USUAL_LENGTH_LIMITS)
    return longest if is_round else shared_length(texts)


def _is_broken(text: str) -> bool:
    return is_cut(text) and not is_placeholder(text)


def shared_length(texts: Collection[str]) -> int | None:
    """Give the length of the longest texts, if different ones share it and one of them stops in mid-sentence."""
    length = max(map(len, texts), default=0)
    longest = {text for text in texts if len(text) == length}
    if length < MIN_LENGTH_LIMIT or len(longest) < 2:
        return None
    return length if any(text.endswith("...") or not text.endswith(CLOSING_MARKS) for text in longest) else None
