"""Prompt templates: recover the values that a recorded prompt was filled in with, and fill in another. Pure."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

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

Variables = dict[str, Any]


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
    if PLAINLY_DOUBLE.search(text) or is_jinja(text):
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


def is_jinja(template: str) -> bool:
    """Say whether a template has Jinja's statements, so that only recorded variables can fill it in."""
    return "{%" in template


def is_usable(template: str) -> bool:
    """Say whether a template is only text and placeholders, whose values can be recovered from a prompt."""
    return not LOGIC.search(template) and bool("".join(parse(template, style_of([template])).literals).strip())


def check(template: str) -> None:
    if is_jinja(template):
        from tracepin.model import jinja

        if fault := jinja.fault_in(template):
            raise UsageError(f"{fault.rstrip('.')}; change that, or else use --agent")
    elif not is_usable(template):
        raise UsageError(
            "a template must have some fixed text, and use Jinja for any condition or loop; correct it, or use --agent"
        )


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

    def filled(self, values: dict[str, str]) -> str | None:
        """Fill in a written case's values. They are all text, so they cannot steer a condition or a loop."""
        return None if is_jinja(self.text) else self.parsed.filled(values)

    def refill(self, prompt: str, variables: Variables | None = None) -> str | None:
        """Rebuild a prompt with this template. Give None unless a known version fits it, and in only one way."""
        core = prompt.strip()
        if variables and self.style == "double" and (rendered := self._rendered(core, variables)):
            return prompt.replace(core, rendered, 1)
        if is_jinja(self.text):
            return None
        # A version with less text of its own can fit too, by taking the rest for a value.
        for version in sorted(self._plain_versions(), key=lambda each: -sum(map(len, each.literals))):
            if found := readings(version, core):
                filled = {self.parsed.filled(self.values | values) for values in found}
                refilled = filled.pop() if len(filled) == 1 else None
                return refilled and prompt.replace(core, refilled, 1)
        return None

    def _plain_versions(self) -> list[Parsed]:
        return [parse(text, self.style) for text in self.known if not is_jinja(text)]

    def _rendered(self, prompt: str, variables: Variables) -> str | None:
        """Render this template as Jinja, once a known version has given the recorded prompt from the same variables."""
        from tracepin.model import jinja

        values = self.values | variables
        for dialect, version in product(jinja.DIALECTS, self.known):
            if jinja.render(version, variables, dialect) == prompt:
                # A name that the app never passed would silently be false.
                lacks = jinja.names_in(self.text) - jinja.names_in(version) - values.keys()
                return None if lacks else jinja.render(self.text, values, dialect)
        return None

    def lacking(self, prompt: str, variables: Variables | None = None) -> list[str]:
        """List the placeholders that a prompt has no value for, though some version fits it."""
        if is_jinja(self.text):
            from tracepin.model import jinja

            known = (self.values | variables).keys() | jinja.names_in(self.known[0]) if variables else None
            return sorted(jinja.names_in(self.text) - known) if known else []
        found = (values for version in self._plain_versions() for values in readings(version, prompt.strip()))
        lacks = ([name for name in self.parsed.names if name not in self.values | values] for values in found)
        return min(lacks, key=len, default=[])

    def refill_messages(self, messages: list[Message], variables: Variables | None = None) -> list[Message] | None:
        """Rebuild the prompts that fit, or give None if none does. Others, such as another agent's, are kept."""
        prompts = [(place, text_of(each)) for place, each in enumerate(messages) if _is_plain_prompt(each)]
        refilled = {place: new for place, text in prompts if (new := self.refill(text, variables)) is not None}
        if not refilled:
            return None
        return [
            each | {"content": refilled[place]} if place in refilled else each for place, each in enumerate(messages)
        ]


def _is_plain_prompt(message: Message) -> bool:
    parts = message["content"] if isinstance(message.get("content"), list) else []
    return message["role"] in (*INSTRUCTION_ROLES, "user") and all(part["type"] == "text" for part in parts)
