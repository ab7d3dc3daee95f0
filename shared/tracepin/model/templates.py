"""Prompt templates: recover the values that a recorded prompt was filled in with, and fill in another. Pure."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from tracepin.errors import UsageError
from tracepin.model.chat import INSTRUCTION_ROLES, Message, text_of

# A filter or a format is part of the name, since the recorded value has been through it.
NAME = r"[A-Za-z_][\w.]*(?:\[\w+\][\w.]*)*"
STYLES = {
    "single": re.compile(rf"(?<!\{{)\{{({NAME}(?:![rsa])?(?::[^{{}}\s\"']*)?)\}}"),
    "double": re.compile(rf"\{{\{{\{{?\s*({NAME}(?:\s*\|[^{{}}]*?)?)\s*\}}\}}\}}?"),
    "dollar": re.compile(rf"\$\{{({NAME})\}}"),
    "percent": re.compile(rf"%\(({NAME})\)s"),
}
PLAINLY_DOUBLE = re.compile(rf"\{{\{{\s+{NAME}\s*(?:\|[^{{}}]*)?\}}\}}")  # `str.format` has no reason for the spaces
LOGIC = re.compile(r"\{%|\{\{\s*[#^/]")


class Parsed(NamedTuple):
    literals: list[str]  # one more than the names, which stand between them
    names: list[str]

    def filled(self, values: dict[str, str]) -> str | None:
        if not values.keys() >= set(self.names):
            return None
        return self.literals[0] + "".join(
            values[n] + text for n, text in zip(self.names, self.literals[1:], strict=True)
        )


def style_of(templates: Iterable[str]) -> str:
    """Choose one placeholder style for all versions: `{name}`, `{{ name }}`, `${name}` or `%(name)s`."""
    text = "\n".join(templates)
    if PLAINLY_DOUBLE.search(text):
        return "double"
    if STYLES["single"].search(STYLES["dollar"].sub("", text)):  # then `${limit}` is an amount in dollars
        return "single"
    return next((style for style in ("dollar", "percent") if STYLES[style].search(text)), "double")


@lru_cache(maxsize=256)
def parse(template: str, style: str) -> Parsed:
    parts = STYLES[style].split(template.strip())
    literals = parts[::2]
    if style == "single" and not any(re.search(r"[{}]", re.sub(r"\{\{|\}\}", "", text)) for text in literals):
        literals = [text.replace("{{", "{").replace("}}", "}") for text in literals]  # as `str.format` reads them
    return Parsed(literals, parts[1::2])


def is_usable(template: str) -> bool:
    return not LOGIC.search(template) and bool("".join(parse(template, style_of([template])).literals).strip())


def check(template: str) -> None:
    if not is_usable(template):
        raise UsageError("a template must be text and placeholders, with no condition or loop; or else use --agent")


def template_of(text: str | None, values: dict[str, str] | None = None) -> "Template | None":
    if text is None:
        return None
    check(text)
    return Template(text, [], values or {})


def readings(template: Parsed, prompt: str) -> list[dict[str, str]]:
    """Recover a prompt's values, matching literals earliest and then latest. The two differ if a value holds one."""
    first, *middle, last = template.literals if template.names else (*template.literals, "")
    fits = prompt.startswith(first) and prompt.endswith(last) and len(prompt) >= len(first) + len(last)
    if not template.names or not fits:
        return [{}] if prompt == first and not template.names else []
    inside = prompt[len(first) : len(prompt) - len(last)]
    early, late = _split(inside, middle), _split(inside[::-1], [text[::-1] for text in reversed(middle)])
    splits = [early, [value[::-1] for value in reversed(late)]] if early and late else []
    found = [dict(zip(template.names, values, strict=True)) for values in splits]
    return [values for values in found if template.filled(values) == prompt]  # a repeated name has one value


def _split(text: str, separators: list[str]) -> list[str] | None:
    values, position = [], 0
    for separator in separators:
        if (found := text.find(separator, position)) < 0:
            return None
        values.append(text[position:found])
        position = found + len(separator)
    return [*values, text[position:]]


class Template(Struct):
    text: str
    known: list[str]  # every version that a recording may have been made with
    values: dict[str, str] = {}  # for placeholders that a recording's version lacks
    style: str = "single"

    @property
    def parsed(self) -> Parsed:
        return parse(self.text, self.style)

    def refill(self, prompt: str) -> str | None:
        """Rebuild a prompt with this template. Give None unless a known version fits it, and in only one way."""
        core = prompt.strip()
        # A version with less text of its own can fit too, by taking the rest for a value.
        for version in sorted(
            (parse(text, self.style) for text in self.known), key=lambda each: -sum(map(len, each.literals))
        ):
            if found := readings(version, core):
                filled = {self.parsed.filled(self.values | values) for values in found}
                refilled = filled.pop() if len(filled) == 1 else None
                return refilled and prompt.replace(core, refilled, 1)
        return None

    def lacking(self, prompt: str) -> list[str]:
        """List the placeholders that a prompt has no value for, though some version fits it."""
        found = (values for text in self.known for values in readings(parse(text, self.style), prompt.strip()))
        lacks = ([name for name in self.parsed.names if name not in self.values | values] for values in found)
        return min(lacks, key=len, default=[])

    def refill_messages(self, messages: list[Message]) -> list[Message] | None:
        """Rebuild the prompts that fit, or give None if none does. Others, such as another agent's, are kept."""
        prompts = [(place, text_of(each)) for place, each in enumerate(messages) if _is_plain_prompt(each)]
        refilled = {place: new for place, text in prompts if (new := self.refill(text)) is not None}
        if not refilled:
            return None
        return [
            each | {"content": refilled[place]} if place in refilled else each for place, each in enumerate(messages)
        ]


def _is_plain_prompt(message: Message) -> bool:
    parts = message["content"] if isinstance(message.get("content"), list) else []
    return message["role"] in (*INSTRUCTION_ROLES, "user") and all(part["type"] == "text" for part in parts)
