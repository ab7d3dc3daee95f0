"""Find mistyped placeholders and secrets in a prompt, and estimate its length, without sending it."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tracepin import codec
from tracepin.model import templates
from tracepin.model.chat import CHARACTERS_A_TOKEN, Request, text_of
from tracepin.redaction.detect import Found, find
from tracepin_console.lint.problems import Place

SPELLINGS = {"single": "{%s}", "double": "{{ %s }}", "dollar": "${%s}", "percent": "%%(%s)s"}
WORD = r"[^\W\d][\w.-]{0,60}"
# A quote or a colon inside the braces means JSON or code.
LOOKALIKE = re.compile(
    rf"\$?[{{｛]{{1,3}}(?: {{0,3}}({WORD})(?: ?\|[\w |]{{1,40}})? {{0,3}}|({WORD}(?: {WORD}){{1,2}}))[}}｝]{{1,3}}"
    rf"|%\(({WORD})\)[sdrf]?"
)
OPENED = re.compile(rf"\{{{{1,3}} ?({WORD})(?![\w:])")
CLOSED = re.compile(rf"({WORD}|\0) ?\}}\Z")
MAX_NAME_LENGTH, MAX_MISTYPED = 64, 100
STANDS_FOR_A_SECRET = re.compile(r"[{<]|^\$[A-Z_]+$|^%\(")
TOKENS_A_MESSAGE, OTHER_BYTES_A_TOKEN = 4, 2


class MistypedPlaceholder(NamedTuple):
    """Text that looks like a placeholder, but would not be filled in."""

    offset: int
    text: str
    name: str


def find_mistyped(text: str, style: str | None) -> list[MistypedPlaceholder]:
    """Find the mistyped placeholders. With no `style` the text is never filled in, so any placeholder counts."""
    rest = templates.STYLES[style].sub(_blank, text) if style else text
    whole = [MistypedPlaceholder(each.start(), each[0], each[each.lastindex or 0]) for each in LOOKALIKE.finditer(rest)]
    return sorted([*whole, *_half_open(LOOKALIKE.sub(_blank, rest))])[:MAX_MISTYPED]


def _blank(found: re.Match[str]) -> str:
    return "\0" * len(found[0])


def _half_open(text: str) -> Iterator[MistypedPlaceholder]:
    opened = []
    for brace in re.finditer(r"[{}]", text):
        if brace[0] == "{":
            opened.append(brace.start())
        elif opened:
            opened.pop()
        elif closed := CLOSED.search(text, max(0, brace.start() - MAX_NAME_LENGTH), brace.end()):
            yield MistypedPlaceholder(closed.start(), closed[0].strip("\0"), closed[1].strip("\0"))
    for start in opened:
        if (half := OPENED.match(text, start)) and not text.endswith("{", 0, start):
            yield MistypedPlaceholder(start, half[0].rstrip("."), half[1].rstrip("."))


def spelled(name: str, style: str) -> str:
    name = re.sub(r"[ -]", "_", name)
    return SPELLINGS[style] % (name if re.fullmatch(templates.NAME, name) else "ascii_name")


def texts_in(value: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict | list | tuple):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts_in(inner, (*place, key))


def secrets_in(text: str, field: str = "") -> Iterator[Found]:
    """Find the keys and other secrets in a text. Each is given once, as a key if it has the form of one."""
    taken: list[Found] = []
    for found in sorted(find(text, field), key=lambda each: each.kind != "key"):
        is_secret = found.kind == "secret" and not STANDS_FOR_A_SECRET.search(text[found.start : found.end])
        if found.kind == "key" or (is_secret and not any(found.start < to and at < found.end for at, to, _ in taken)):
            taken.append(found)
            yield found


def estimated_tokens(text: str) -> int:
    """Estimate tokens at four ASCII characters or two other bytes each, so a Chinese character counts 1.5."""
    plain = len(text.encode("ascii", "ignore"))
    other_bytes = len(text.encode(errors="replace")) - plain
    return math.ceil(plain / CHARACTERS_A_TOKEN + other_bytes / OTHER_BYTES_A_TOKEN)


def request_tokens(request: Request) -> int:
    messages = request.get("messages", [])
    structured = [request.get("tools"), *(message.get("tool_calls") for message in messages)]
    texts = [*map(text_of, messages), *(codec.encode_text(part) for part in structured if part)]
    return sum(map(estimated_tokens, texts)) + TOKENS_A_MESSAGE * len(messages)
