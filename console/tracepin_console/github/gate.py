"""The first step: name the gate, which is one suite under one name, with its own comment, cache and artifact."""

import os
import re
import shutil
from pathlib import Path

from msgspec import Struct

from tracepin import codec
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
