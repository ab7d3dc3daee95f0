"""The `must` and `should` assertions that a suite or a run stores. `tracepin.checks.assertions` evaluates them."""

from fnmatch import fnmatchcase
from typing import Any, ClassVar, Literal

from msgspec import Struct
from msgspec.structs import astuple

from tracepin import codec
from tracepin.model.chat import ToolCall

Leak = Literal["keys", "addresses", "emails", "phones", "cards"]
Amount = Literal["latency_ms", "input_tokens", "output_tokens"]


class Check(Struct, tag_field="kind", tag=str.lower, omit_defaults=True):
    reads_text: ClassVar[bool] = True
    forbids: ClassVar[bool] = False  # so that a failure stands even in a replay that broke off


class Contains(Check):
    any_of: list[str]
    match_case: bool = False


class Excludes(Check):
    forbids = True
    text: str
    match_case: bool = False


class Matches(Check):
    pattern: str


class NeverMatches(Check):
    forbids = True
    pattern: str


class Json(Check):
    schema: dict[str, Any] | None = None


class Markdown(Check):
    """Checks that the answer's code fences are closed, and that its tables are whole."""


class NoLeaks(Check):
    forbids = True
    kinds: list[Leak]
    names: list[str] = []
    allow: list[str] = []


class Ceiling(Check):
    reads_text = False
    measure: Amount
    most: float


class CallPattern(Struct, omit_defaults=True):
    """A pattern for tool calls: a tool's name, which may hold `*`, and some of its arguments."""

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


class NeverCalls(Check):
    reads_text, forbids = False, True
    call: CallPattern


class CallsInOrder(Check):
    """Checks that `then`, if it is called at all, comes in a later batch than `first`, and so sees its result."""

    reads_text, forbids = False, True
    first: CallPattern
    then: CallPattern


class Similar(Check):
    need: ClassVar[str] = "embeddings"
    at_least: float
    to: str | None = None  # by default, the recorded answer


class Criterion(Check):
    need: ClassVar[str] = "judge"
    text: str


class Function(Check):
    reads_text = False
    location: str  # `path.py:name`, below the working directory

    @property
    def need(self) -> str:
        return self.location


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


def _holds(given: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(key in given and _holds(given[key], wanted[key]) for key in wanted)
    return bool(given == wanted and isinstance(given, bool) == isinstance(wanted, bool))


class Assertion(Struct, omit_defaults=True):
    rule: str  # in words, from its `must` or `should` on
    must: bool
    check: AnyCheck
    model: str | None = None  # it holds only for served models that fit this pattern
    redacted: PureCheck | None = None  # the check with pseudonyms for its values, where it has any

    def binds(self, model: str | None) -> bool:
        return self.model is None or fnmatchcase(model or "", self.model)


class ScopedAssertions(Struct, omit_defaults=True):
    """Assertions for a whole suite, a stratum or a case."""

    assertions: list[Assertion]
    stratum: str | None = None
    case: str | None = None

    def covers(self, stratum: str, case: str) -> bool:
        return self.stratum in (None, stratum) and self.case in (None, case)


class AssertionResult(Struct, omit_defaults=True):
    """The result of one assertion in one replay. `found` is None if the assertion held."""

    rule: str
    must: bool
    found: str | None = None


def needs_of(assertions: list[Assertion]) -> list[str]:
    """List what the assertions need beyond the answer: for each, `judge`, `embeddings` or a function's location."""
    return [each.check.need for each in assertions if not isinstance(each.check, PureCheck)]


def call_patterns(assertions: list[Assertion]) -> list[CallPattern]:
    fields = (value for each in assertions for value in astuple(each.check))
    return [value for value in fields if isinstance(value, CallPattern)]
