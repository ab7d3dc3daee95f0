"""Each kind of check. Those that need nothing but the answer find their own fault."""

import re
import unicodedata
from fnmatch import fnmatchcase
from typing import Any, ClassVar, Literal

from msgspec import Struct

from tracepin import codec
from tracepin.checks.assertions.answer import Answer, Uncheckable
from tracepin.checks.assertions.excerpts import EXCERPT_CHARS, around, excerpt
from tracepin.checks.assertions.json_text import json_fault
from tracepin.checks.assertions.leaks import Leak, leaks
from tracepin.checks.assertions.markdown import markdown_fault
from tracepin.wire.chat import ToolCall

Amount = Literal["latency_ms", "input_tokens", "output_tokens"]

PLAIN_MARKS = str.maketrans("‘’“”‐‑", "''\"\"--", "\u200b\u00ad\ufeff")


class Check(Struct, tag_field="kind", tag=str.lower, omit_defaults=True):
    reads_text: ClassVar[bool] = True
    forbids: ClassVar[bool] = False  # so that a failure stands even in a replay that broke off


class Contains(Check):
    any_of: list[str]
    match_case: bool = False

    def fault(self, answer: Answer) -> str | None:
        text = folded(answer.text, self.match_case)
        return None if any(folded(each, self.match_case) in text for each in self.any_of) else excerpt(answer.text)


class Excludes(Check):
    forbids = True
    text: str
    match_case: bool = False

    def fault(self, answer: Answer) -> str | None:
        text, part = folded(answer.text, self.match_case), folded(self.text, self.match_case)
        if (start := text.find(part)) < 0:
            return None
        cased = folded(answer.text, match_case=True)
        return around(cased if len(cased) == len(text) else text, start, start + len(part))


class Matches(Check):
    pattern: str

    def fault(self, answer: Answer) -> str | None:
        return None if re.search(self.pattern, answer.text) else excerpt(answer.text)


class NeverMatches(Check):
    forbids = True
    pattern: str

    def fault(self, answer: Answer) -> str | None:
        return around(answer.text, *found.span()) if (found := re.search(self.pattern, answer.text)) else None


class Json(Check):
    schema: dict[str, Any] | None = None

    def fault(self, answer: Answer) -> str | None:
        return json_fault(answer.text, self.schema)


class Markdown(Check):
    def fault(self, answer: Answer) -> str | None:
        return markdown_fault(answer.text)


class NoLeaks(Check):
    forbids = True
    kinds: list[Leak]
    names: list[str] = []
    allow: list[str] = []

    def fault(self, answer: Answer) -> str | None:
        text = folded(answer.text)
        # "Ann" is not in "annual", while Chinese has no spaces to tell by.
        named = (name for name in self.names if re.search(rf"(?<![a-zà-ÿ]){re.escape(folded(name))}(?![a-zà-ÿ])", text))
        return ", ".join([*leaks(answer.text, self.kinds, self.allow), *(f"the name {n}" for n in named)][:5]) or None


class Ceiling(Check):
    reads_text = False
    measure: Amount
    most: float

    def fault(self, answer: Answer) -> str | None:
        if (amount := getattr(answer, self.measure)) is None:
            raise Uncheckable("the provider reports no usage")
        unit = "ms" if self.measure == "latency_ms" else self.measure.replace("_", " ")
        return f"{amount:,.0f} {unit}" if amount > self.most else None


class CallPattern(Struct, omit_defaults=True):
    """A tool's name, which may hold `*`, and some of its arguments."""

    tool: str
    arguments: dict[str, Any] = {}

    def names(self, tool: str) -> bool:
        return fnmatchcase(tool, self.tool)

    def fits(self, call: ToolCall) -> bool:
        return self.names(call.name) and (not self.arguments or _holds(call.arguments, self.arguments))

    def __str__(self) -> str:
        return f"{self.tool} with {codec.encode_text(self.arguments)}" if self.arguments else self.tool


class Calls(Check):
    reads_text = False
    call: CallPattern

    def fault(self, answer: Answer) -> str | None:
        if any(map(self.call.fits, answer.tool_calls)):
            return None
        namesakes = [_spelt(call) for call in answer.tool_calls if self.call.names(call.name)]
        return ", ".join(namesakes[:3]) or tool_names(answer.steps)


class NeverCalls(Check):
    reads_text, forbids = False, True
    call: CallPattern

    def fault(self, answer: Answer) -> str | None:
        return next((_spelt(call) for call in answer.tool_calls if self.call.fits(call)), None)


class CallsInOrder(Check):
    """The second may be left out. In one batch with the first, it has not seen the first's result."""

    reads_text, forbids = False, True
    first: CallPattern
    then: CallPattern

    def fault(self, answer: Answer) -> str | None:
        for batch in answer.steps:
            if any(map(self.then.fits, batch)):
                return tool_names(answer.steps)
            if any(map(self.first.fits, batch)):
                break
        return None


class Similar(Check):
    at_least: float
    to: str | None = None  # by default, the recorded answer


class Criterion(Check):
    text: str


class Function(Check):
    reads_text = False
    location: str  # `path.py:name`, below the working directory


PureCheck = (
    Contains
    | Excludes
    | Matches
    | NeverMatches
    | Json
    | Markdown
    | NoLeaks
    | Ceiling
    | Calls
    | NeverCalls
    | CallsInOrder
)
AnyCheck = PureCheck | Similar | Criterion | Function


def folded(text: str, match_case: bool = False) -> str:
    """Without what a reader would not call a difference: width, spacing, curly quotes and, unless asked, case."""
    plain = re.sub(r"\s+", " ", unicodedata.normalize("NFKC", text).translate(PLAIN_MARKS))
    return plain if match_case else plain.casefold()


def tool_names(steps: list[list[ToolCall]]) -> str:
    return " → ".join(" + ".join(call.name for call in batch) for batch in steps) or "no tool"


def _spelt(call: ToolCall) -> str:
    return f"{call.name}({codec.encode_text(call.arguments)[:EXCERPT_CHARS]})"


def _holds(given: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(key in given and _holds(given[key], wanted[key]) for key in wanted)
    return bool(given == wanted and isinstance(given, bool) == isinstance(wanted, bool))
