"""Find the attributes of a model call's span that hold some of its request, and that no convention reads."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from tracepin.traces.spans.span import Span, as_object, parsed
from tracepin.traces.spans.span_record import SpanRecord

CONTENT_NAME = re.compile(
    r"((?:[\w.-]{0,60}[._])?(?:system_?(?:prompt|message|instructions?)|instructions?|preamble|prompts?|messages"
    r"|(?:chat)?history|documents|tools|functions))(?:\.\d+(?:\..*)?)?",
    re.IGNORECASE | re.ASCII,
)
# These are read, or describe something other than the request.
NOT_UNREAD = re.compile(
    r"(llm\.(input_messages|prompts|tools|request\.functions)|gen_ai\.(prompt|input\.messages)|ai\.prompt|mlflow\.chat)"
    r"\b|.*(template|metadata|output|response|completion|all_messages|retriev|token)",
    re.IGNORECASE,
)
INPUTS = ("input.value", "langfuse.observation.input", "mlflow.spanInputs")
ATTACHMENTS = ("image", "images", "attachments", "files")
MIN_LENGTH, SAMPLE_LENGTH = 16, 60


def unread_names(span: Span, record: SpanRecord) -> list[str]:
    """Name the attributes, and the keys of the span's input, whose content the record's request does not have."""
    found: dict[str, list[str]] = {}
    for key, value in span.attributes.items():
        if name := _content_name(key):
            found.setdefault(name, []).extend(filter(_is_prose, _texts_in(value)))
    for holder in INPUTS:
        for key, value in as_object(span.attributes.get(holder)).items():
            if key in ATTACHMENTS:
                found[key] = list(_texts_in(value))
            elif key == "context" or (key not in ("messages", "tools") and _content_name(key)):
                found[key] = list(filter(_is_prose, _texts_in(value)))
    samples = {name: _squeezed(max(texts, key=len))[:SAMPLE_LENGTH] for name, texts in found.items() if texts}
    if not samples:
        return []
    recovered = _squeezed("".join(_texts_in([record.messages, record.tools, record.settings, record.response])))
    return [name for name, sample in samples.items() if sample not in recovered]


@lru_cache(maxsize=4096)
def _content_name(key: str) -> str | None:
    """Give a key without its numbering if it names content that no convention reads. Spans repeat their keys."""
    name = CONTENT_NAME.fullmatch(key)
    return name[1] if name and not NOT_UNREAD.match(key) else None


def _texts_in(value: Any) -> Iterator[str]:
    value = parsed(value)
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(inner)


def _is_prose(text: str) -> bool:
    """Tell a prompt from a prompt's name or id."""
    return len(text.encode(errors="replace")) >= MIN_LENGTH and (text.count(" ") > 1 or not text.isascii())


def _squeezed(text: str) -> str:
    return "".join(text.split())
