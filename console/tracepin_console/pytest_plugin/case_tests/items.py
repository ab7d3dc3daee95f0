"""A file's tests: one for each written case, one for each stratum of pinned cases, and one for the verdict."""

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
from tracepin.errors import TracepinError
from tracepin.model.report import CandidateResult, Failure, Report, RunResult
from tracepin_console.pytest_plugin.case_tests.running import run_once
from tracepin_console.pytest_plugin.folders import project_folder
from tracepin_console.reports import wording


class MissedShould(UserWarning):
    """A `should` failed, though too seldom to be a regression."""


class SuiteFile(pytest.File):
    def collect(self) -> list["_Part"]:
        try:
            with chdir(project_folder(self.path, self.config)):
                return [*self._items(), VerdictItem.from_parent(self, name="verdict")]
        except TracepinError as error:
            raise self.CollectError(codec.as_name(str(error))) from None

    def _items(self) -> Iterator["_Part"]:
        file = None if self.path.suffix == ".json" else WrittenFile.read(self.path)
        for case in file.cases if file else ():
            name, keywords = codec.as_name(case.name), [*tags_of(case), stratum_of(case)]
            yield CaseItem.from_parent(self, name=f"case[{name}]", own=name, tags=keywords)
        for stratum in self._pinned_strata(file) if file is None or file.settings.pinned else ():
            yield StratumItem.from_parent(self, name=f"stratum[{stratum}]", own=stratum)

    def _pinned_strata(self, file: WrittenFile | None) -> list[str]:
        from tracepin.services import suite_files, written_suites
        from tracepin.store.database import Database

        with Database(load_config().database) as database, database.write() as connection:
            suite = file and written_suites.pinned_suite(connection, file)
            plan = (suite or suite_files.load(connection, self.path, under_own_name=False)).plan
        return [stratum.name for stratum in plan.strata]

    @cached_property
    def ending(self) -> RunResult:
        """Run the tests that `-k` and the like have left, in one run. If the verdict's test is left, run every case."""
        chosen = [item for item in self.session.items if isinstance(item, _Part) and item.path == self.path]
        is_whole = any(isinstance(item, VerdictItem) for item in chosen)
        return run_once(self.path, [] if is_whole else [f"{item.option}={item.own}" for item in chosen], self.config)


class _Part(pytest.Item):
    option = ""

    def __init__(self, *, own: str = "", tags: Iterable[str] = (), **given: Any) -> None:
        super().__init__(**given)
        self.own = own
        self.add_marker("tracepin")
        self.extra_keyword_matches.update(tags)

    def setup(self) -> None:
        """Get the outcome of the file's run. A run with no verdict stops the test here: an error, not a failure."""
        assert isinstance(self.parent, SuiteFile)
        self._ending = self.parent.ending
        if self._ending.report is None:
            pytest.fail(self._ending.message, pytrace=False)

    def runtest(self) -> None:
        report = self._ending.report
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


class CaseItem(_Part):
    option = "--case"

    def problems(self, report: Report, candidate: CandidateResult) -> Iterator[str]:
        blocks = any(finding.signal == "assertions" for finding in candidate.regressions)
        for failure in (each for each in candidate.failures if each.case == self.own):
            if failure.counts and blocks:
                yield from _failure_lines(failure)
            elif candidate.signals["assertions"].verdict == "inconclusive":
                yield f"{self.own}: {failure.rule} failed, and the run did not settle it: {wording.gist(candidate)}"
            else:
                warnings.warn(MissedShould(f"{self.own}: {failure.rule}: {wording.how_often(failure)}"), stacklevel=1)
        if self.own in candidate.unasserted:
            yield f"{self.own} was not checked: {candidate.unasserted[self.own]}"
        yield from (
            f"{e.signal}: {e.problem}"
            for e in candidate.examples
            if e.case == self.own and e.counts and _blocks(candidate, e.signal)
        )
        if candidate.cases_replayed < report.cases and not candidate.unasserted:
            yield f"the run did not reach every case: {wording.gist(candidate)}"


class StratumItem(_Part):
    option = "--stratum"

    def problems(self, report: Report, candidate: CandidateResult) -> Iterator[str]:
        for name, signal in candidate.signals.items():
            own = signal.strata.get(self.own)
            if own and own.verdict != "pass" and signal.action == "block":
                yield f"{own.verdict}: {name} in {self.own}"
        yield from (finding.summary for finding in candidate.regressions if finding.stratum == self.own)
        for example in candidate.examples:
            if example.stratum == self.own and example.counts and _blocks(candidate, example.signal):
                yield f"  {example.case}: {example.problem}"
        if not any(self.own in signal.strata for signal in candidate.signals.values()):
            yield f"nothing was checked in {self.own}"


class VerdictItem(_Part):
    """The test of the whole verdict. It also fails for what no single case or stratum is to blame for."""

    def runtest(self) -> None:
        if self._ending.exit_code:
            pytest.fail(self._ending.message, pytrace=False)


def _blocks(candidate: CandidateResult, signal: str) -> bool:
    return candidate.signals[signal].action == "block"


def _failure_lines(failure: Failure) -> Iterator[str]:
    yield f"{failure.case}: {failure.rule}"
    yield f"  found:  {failure.found}"
    if failure.answer and failure.answer not in (failure.found or ""):
        yield f"  answer: {failure.answer}"
    yield f"  It {wording.how_often(failure)}."
