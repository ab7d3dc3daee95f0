"""How a gate ended, in words that tell a regression from an outage or a wrong set-up."""

import re
from typing import NamedTuple

from tracepin import codec
from tracepin.errors import Exit
from tracepin_console.github.workflow import Level


class ResultStyle(NamedTuple):
    verdict: str
    exit_code: Exit
    level: Level
    title: str
    advice: str


PASS = ResultStyle("pass", Exit.PASS, "notice", "Pass", "No regression was found.")
SKIPPED = ResultStyle("skipped", Exit.PASS, "notice", "Skipped", "Nothing was replayed.")
REGRESSION = ResultStyle("regression", Exit.REGRESSION, "error", "Regression", "The job summary has the evidence.")
MISCONFIGURED = ResultStyle(
    "misconfigured", Exit.USAGE, "error", "Wrong set-up, not a regression", "Running it again will not help."
)
INCONCLUSIVE = ResultStyle(
    "inconclusive", Exit.INCONCLUSIVE, "error", "Inconclusive", "Harm was neither shown nor ruled out; see the summary."
)
UNFINISHED = ResultStyle(
    "unfinished", Exit.UNFINISHED, "error", "Could not finish, not a regression", "Run the job again to get a verdict."
)
BY_EXIT_CODE = {int(kind.exit_code): kind for kind in (PASS, REGRESSION, MISCONFIGURED, INCONCLUSIVE, UNFINISHED)}


class Result(NamedTuple):
    kind: ResultStyle
    detail: str = ""

    def as_markdown(self) -> str:
        """Give the Markdown that stands in for the report when tracepin wrote none."""
        return "\n\n".join(filter(None, (f"### {self.kind.title}", code(self.detail), self.kind.advice))) + "\n"


def code(text: str) -> str:
    """Put text in a code span, where it cannot become a mention, a link or markup."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return text and f"{fence} {codec.as_name(text)} {fence}"
