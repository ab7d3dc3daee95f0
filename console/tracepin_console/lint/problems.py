"""The problems found so far. One that many cases share is kept once."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.redaction.keys import with_keys_replaced
from tracepin_console.lint.locations import Location

NAMED_CASES = 3
HIDDEN = "[hidden]"


@dataclass
class Problem:
    file: str
    line: int
    message: str
    is_error: bool
    cases: dict[str, None] = field(default_factory=dict)

    def __str__(self) -> str:
        level = "error" if self.is_error else "warning"
        cases = f"{self._named_cases()}: " if self.cases else ""
        return f"{self.file}:{self.line}: {level}: {cases}{self.message}"

    def _named_cases(self) -> str:
        named, more = ", ".join(map(repr, list(self.cases)[:NAMED_CASES])), len(self.cases) - NAMED_CASES
        if more > 0:
            return f"cases {named} and {more:,} more"
        return f"cases {named}" if len(self.cases) > 1 else f"case {named}"


class Problems:
    def __init__(self, max_tokens: int | None) -> None:
        self.max_tokens = max_tokens
        self.files: set[Path] = set()
        self.cases = 0
        self.secrets: set[str] = set()
        self._found: dict[tuple[str, int | None, str, str], Problem] = {}

    def add(self, spot: Location, message: str, *, is_error: bool = True, about: str = "") -> None:
        """Add a problem. Cases with the same message share one line, unless they are `about` different things."""
        key = (spot.source.name, None if spot.case else spot.line, message, about)
        if key not in self._found:
            self._found[key] = Problem(spot.source.name, spot.line, message, is_error)
        self._found[key].is_error |= is_error
        if spot.case:
            self._found[key].cases[spot.case] = None

    @contextmanager
    def catching(self, spot: Location) -> Iterator[None]:
        """Turn a `UsageError` in the block into a problem at `spot`, without the place that starts its message."""
        try:
            yield
        except UsageError as error:
            path, case = re.escape(str(spot.source.path)), re.escape(spot.case or "")
            start = re.match(rf".+?: case {case}:? |{path}(?:, line (\d+))?: ", str(error))
            spot = Location(spot.source, row=int(start[1])) if start and start[1] else spot
            self.add(spot, str(error)[start.end() if start else 0 :])

    @property
    def errors(self) -> int:
        return sum(problem.is_error for problem in self._found.values())

    @property
    def warnings(self) -> int:
        return len(self._found) - self.errors

    def lines(self) -> Iterator[str]:
        for problem in sorted(self._found.values(), key=lambda each: (each.file, each.line)):
            yield codec.as_name(self.without_secrets(str(problem)))

    def without_secrets(self, text: str) -> str:
        for secret in sorted((each for each in self.secrets if each in text), key=len, reverse=True):
            text = text.replace(secret, HIDDEN)
        return with_keys_replaced(text, lambda _: HIDDEN)
