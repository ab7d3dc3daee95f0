"""A gate is one suite under one name, with its own comment, cache and artifact. This names it and its results."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tracepin import codec
from tracepin.errors import Exit
from tracepin_console.github import workflow


class GateInputs(Struct):
    suite: str
    name: str
    working_directory: str

    @property
    def id(self) -> str:
        return codec.fingerprint(self)[:16]

    @property
    def label(self) -> str:
        return codec.as_name(f"{self.suite} ({self.name})" if self.name else self.suite)

    @property
    def folder(self) -> Path:
        """Give a folder that is the same in every job, since a cache is restored only to the path it was saved from."""
        return Path(os.environ["RUNNER_TEMP"], "tracepin", self.id)

    @property
    def reports(self) -> Path:
        return self.folder / "reports"

    @property
    def markdown(self) -> Path:
        return self.reports / "report.md"

    @property
    def cache_file(self) -> Path:
        return self.folder / "baselines.json"

    @property
    def cache_prefix(self) -> str:
        return f"tracepin-{self.id}-"


def current() -> GateInputs:
    return codec.decode(os.environ["GATE"], GateInputs)


def _matrix_name() -> str:
    values = (codec.decode(workflow.text_input("matrix") or "null") or {}).values()
    return ", ".join(value if isinstance(value, str) else codec.encode_text(value) for value in values)


def main() -> None:
    """Name the gate and make its folder. This is the Action's first step."""
    name = workflow.text_input("name") or _matrix_name()
    gate = GateInputs(workflow.text_input("suite"), name, os.path.normpath(workflow.text_input("working-directory")))
    shutil.rmtree(gate.folder, ignore_errors=True)  # an earlier step's verdict must not be taken for this one's
    gate.reports.mkdir(parents=True)
    words = "-".join(re.findall(r"\w+", gate.label))[:80]
    workflow.set_outputs(
        {
            "gate": codec.encode_text(gate),
            "artifact": f"tracepin-{words}-{gate.id[:6]}",
            "cache-file": gate.cache_file,
            "cache-prefix": gate.cache_prefix,
        }
    )


class ResultStyle(NamedTuple):
    verdict: str
    exit_code: Exit
    level: workflow.Level
    title: str
    advice: str


PASS = ResultStyle("pass", Exit.PASS, "notice", "Pass", "No regression was found.")
SKIPPED = ResultStyle("skipped", Exit.PASS, "notice", "Skipped", "Nothing was replayed.")
REGRESSION = ResultStyle("regression", Exit.REGRESSION, "error", "Regression", "The job summary has the evidence.")
MISCONFIGURED = ResultStyle(
    "misconfigured", Exit.USAGE, "error", "Wrong set-up, not a regression", "Running it again will not help."
)
INCONCLUSIVE = ResultStyle(
    "inconclusive",
    Exit.INCONCLUSIVE,
    "error",
    "Inconclusive",
    "A regression was neither shown nor ruled out; see the summary.",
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
