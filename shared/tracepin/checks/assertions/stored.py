"""Assertions as a suite or a run stores them, and what they found."""

from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import astuple

from tracepin.checks.assertions.answer import Answer
from tracepin.checks.assertions.kinds import AnyCheck, CallPattern, Criterion, Function, PureCheck


class Assertion(Struct, omit_defaults=True):
    rule: str  # in words, from its `must` or `should` on
    must: bool
    check: AnyCheck
    model: str | None = None  # it holds only for served models that fit this pattern
    redacted: PureCheck | None = None  # the check with stand-ins for its values, where it has any

    def binds(self, model: str | None) -> bool:
        return self.model is None or fnmatchcase(model or "", self.model)

    def fault(self, check: PureCheck, answer: Answer) -> str | None:
        """A value and its stand-in count as one."""
        fault = check.fault(answer)
        return self.redacted.fault(answer) if self.redacted and bool(fault) != check.forbids else fault


class Scoped(Struct, omit_defaults=True):
    """Assertions for a whole suite, a stratum or a case."""

    assertions: list[Assertion]
    stratum: str | None = None
    case: str | None = None

    def covers(self, stratum: str, case: str) -> bool:
        return self.stratum in (None, stratum) and self.case in (None, case)


class Assessed(Struct, omit_defaults=True):
    """What one assertion found in one replay: nothing, if it held."""

    rule: str
    must: bool
    found: str | None = None


def needs_of(assertions: list[Assertion]) -> list[str]:
    """For each that needs more than the answer: `judge`, `embeddings` or a function's location."""
    checks = (each.check for each in assertions if not isinstance(each.check, PureCheck))
    return [
        c.location if isinstance(c, Function) else "judge" if isinstance(c, Criterion) else "embeddings" for c in checks
    ]


def call_patterns(assertions: list[Assertion]) -> list[CallPattern]:
    fields = (value for each in assertions for value in astuple(each.check))
    return [value for value in fields if isinstance(value, CallPattern)]
