"""A file's tests: one for each written case, one for each stratum of pinned cases, and one for the verdict."""

import fcntl
import shlex
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import chdir
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from tracepin import codec
from tracepin.config.project import load_config
from tracepin.config.written_cases import WrittenFile, stratum_of, tags_of
from tracepin.errors import Exit, TracepinError
from tracepin.model.report import CandidateResult, Example, Failure, Report, RunResult
from tracepin_console.pytest_plugin.folders import project_folder
from tracepin_console.reports import wording

REFUSED_OPTIONS = ("--smoke", "--case", "--stratum", "--tag", "--failed", "--dry-run")


class MissedShould(UserWarning):
    """A `should` failed, though too seldom to be a regression."""


class SuiteFile(pytest.File):
    def collect(self) -> list["_RunItem"]:
        try:
            with chdir(project_folder(self.path, self.config)):
                return [*self._items(), VerdictItem.from_parent(self, name="verdict")]
        except TracepinError as error:
            raise self.CollectError(codec.as_name(str(error))) from None

    def _items(self) -> Iterator["_RunItem"]:
        file = None if self.path.suffix == ".json" else WrittenFile.read(self.path)
        for case in file.cases if file else ():
            name, keywords = codec.as_name(case.name), [*tags_of(case), stratum_of(case)]
            yield CaseItem.from_parent(self, name=f"case[{name}]", subject=name, tags=keywords)
        for stratum in self._pinned_strata(file) if file is None or file.settings.pinned else ():
            yield StratumItem.from_parent(self, name=f"stratum[{stratum}]", subject=stratum)

    def _pinned_strata(self, file: WrittenFile | None) -> list[str]:
        from tracepin.services import suite_files, written_suites
        from tracepin.store.database import Database

        with Database(load_config().database) as database, database.write() as connection:
            suite = file and written_suites.pinned_suite(connection, file)
            plan = (suite or suite_files.load(connection, self.path, under_own_name=False)).plan
        return [stratum.name for stratum in plan.strata]

    @cached_property
    def result(self) -> RunResult:
        """Run the tests that `-k` and the like have left, in one run. If the verdict's test is left, run every case."""
        chosen = [item for item in self.session.items if isinstance(item, _RunItem) and item.path == self.path]
        is_whole = any(isinstance(item, VerdictItem) for item in chosen)
        selection = [] if is_whole else [f"{item.option}={item.subject}" for item in chosen]
        return _run_once(self.path, selection, self.config)


class _RunItem(pytest.Item):
    option = ""

    def __init__(self, *, subject: str = "", tags: Iterable[str] = (), **given: Any) -> None:
        super().__init__(**given)
        self.subject = subject
        self.add_marker("tracepin")
        self.extra_keyword_matches.update(tags)

    def setup(self) -> None:
        """Get the outcome of the file's run. A run with no verdict stops the test here: an error, not a failure."""
        assert isinstance(self.parent, SuiteFile)
        self._result = self.parent.result
        if self._result.report is None:
            pytest.fail(self._result.message, pytrace=False)

    def runtest(self) -> None:
        report = self._result.report
        assert report
        for candidate in report.candidates:
            if problems := list(self.problems(report, candidate)):
                changed = wording.what_changed(candidate)
                lines = [*problems, *filter(None, [changed]), f"({wording.context(report, candidate)})"]
                pytest.fail("\n".join(codec.as_name(line) for line in lines), pytrace=False)

    def problems(self, report: Report, candidate: CandidateResult) -> Iterator[str]:
        raise NotImplementedError

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class CaseItem(_RunItem):
    option = "--case"

    def problems(self, report: Report, candidate: CandidateResult) -> Iterator[str]:
        blocks = any(finding.signal == "assertions" for finding in candidate.regressions)
        for failure in (each for each in candidate.failures if each.case == self.subject):
            if failure.counts and blocks:
                yield from _failure_lines(failure)
            elif candidate.signals["assertions"].verdict == "inconclusive":
                yield (
                    f"{self.subject}: {failure.rule} failed, and the run could not confirm the failure: "
                    f"{wording.gist(candidate)}"
                )
            else:
                message = f"{self.subject}: {failure.rule}: {wording.how_often(failure)}"
                warnings.warn(MissedShould(message), stacklevel=1)
        if self.subject in candidate.unasserted:
            yield f"{self.subject} was not checked: {candidate.unasserted[self.subject]}"
        yield from (f"{each.signal}: {each.problem}" for each in _blocking(candidate) if each.case == self.subject)
        if candidate.cases_replayed < report.cases and not candidate.unasserted:
            yield f"the run did not reach every case: {wording.gist(candidate)}"


class StratumItem(_RunItem):
    option = "--stratum"

    def problems(self, report: Report, candidate: CandidateResult) -> Iterator[str]:
        for name, signal in candidate.signals.items():
            cell = signal.strata.get(self.subject)
            if cell and cell.verdict != "pass" and signal.action == "block":
                yield f"{cell.verdict}: {name} in {self.subject}"
        yield from (finding.summary for finding in candidate.regressions if finding.stratum == self.subject)
        yield from (f"  {each.case}: {each.problem}" for each in _blocking(candidate) if each.stratum == self.subject)
        if not any(self.subject in signal.strata for signal in candidate.signals.values()):
            yield f"nothing was checked in {self.subject}"


class VerdictItem(_RunItem):
    """The test of the whole verdict. It also fails for what no single case or stratum is to blame for."""

    def runtest(self) -> None:
        if self._result.exit_code:
            pytest.fail(self._result.message, pytrace=False)


def _blocking(candidate: CandidateResult) -> list[Example]:
    return [each for each in candidate.examples if each.counts and candidate.signals[each.signal].action == "block"]


def _failure_lines(failure: Failure) -> Iterator[str]:
    yield f"{failure.case}: {failure.rule}"
    yield f"  found:  {failure.found}"
    if failure.answer and failure.answer not in (failure.found or ""):
        yield f"  answer: {failure.answer}"
    yield f"  It {wording.how_often(failure)}."


def _run_once(path: Path, selection: list[str], config: pytest.Config) -> RunResult:
    options = shlex.split(config.getoption("--tracepin"))
    if refused := [word for word in options if word.partition("=")[0] in REFUSED_OPTIONS]:
        return RunResult(Exit.USAGE, f"with {refused[0]}, tests that were not run would pass; choose tests with -k")
    words = [str(path), *selection, *options]
    if not hasattr(config, "workerinput"):
        return _run(words, project_folder(path, config))
    # Under xdist, the first worker to come runs it, and the others read how it ended.
    shared = Path(config.option.basetemp).parent
    with (shared / f"tracepin-{codec.fingerprint([config.workerinput['testrunuid'], words])}").open("a+b") as kept:
        fcntl.flock(kept, fcntl.LOCK_EX)
        kept.seek(0)
        if not (stored := kept.read()):
            stored = codec.encode(_run(words, project_folder(path, config)))
            kept.write(stored)
        return codec.decode(stored, RunResult)


def _run(words: list[str], folder: Path) -> RunResult:
    """Run `tracepin run` in a process of its own, since a run takes over signals and threads."""
    with tempfile.TemporaryDirectory() as scratch:
        written = Path(scratch, "report.json")
        command = [sys.executable, "-m", "tracepin_console", "run", *words, "--json", str(written)]
        done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, check=False)
        said = (done.stdout or done.stderr).decode(errors="replace").strip()
        if written.exists():
            return RunResult(Exit(done.returncode), said, codec.decode(written.read_bytes(), Report))
    return RunResult(Exit.UNFINISHED, said)
