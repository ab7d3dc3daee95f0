"""List the snapshot files that no test used. Every pytest run loads this module, so it imports nothing heavy."""

import json
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from tracepin_console.pytest_plugin import FOLDER, PRUNE_FLAG, USED_FILES, name_in_module, shown_path, snapshot_folder

KEY = "tracepin_snapshots"  # names what xdist's workers send back, on each report and when they end


@dataclass
class _Usage:
    """What the tests of one module did with its folder of snapshots."""

    files: set[str] = field(default_factory=set)
    functions: dict[str, str] = field(default_factory=dict)  # of the tests that ended, by their id
    passed: set[str] = field(default_factory=set)
    cut_short: set[str] = field(default_factory=set)  # skipped or failed, in any phase or subtest

    def unused_in(self, folder: Path) -> Iterator[Path]:
        """Give the unused files, except those of a function that may have stopped before it came to them."""
        finished = self.passed - self.cut_short
        unfinished = {function for test, function in self.functions.items() if test not in finished}
        for path in sorted(folder.glob("*.json")):
            if path.name not in self.files and (test := _test_of(path)) and _function_of(test) not in unfinished:
                yield path


class UnusedSnapshots:
    """Looks into a module's folder of snapshots only if every test of that module had its turn."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._expected: dict[Path, set[str]] = defaultdict(set)  # the ids of each folder's tests, selected or not
        self._test_counts: dict[str, int] = {}
        self._usage: dict[str, _Usage] = defaultdict(_Usage)
        self._lines: list[str] = []

    # As the innermost wrapper, this sees a module's tests before --last-failed filters them.
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        if outcome.excinfo or not (report := outcome.get_result()).passed:
            return
        if collector.path.parent.name == FOLDER and not _has_module(collector.path):
            self._test_counts[str(collector.path)] = 0
        elif isinstance(collector, pytest.File | pytest.Class) and (folder := snapshot_folder(collector.path)).is_dir():
            # A class counts as a test that never runs, until its own tests take its place.
            self._expected[folder].discard(collector.nodeid)
            self._expected[folder].update(node.nodeid for node in report.result)

    def pytest_collection_finish(self) -> None:
        # A module that --last-failed passes over looks as if it had no tests.
        self._test_counts |= {str(folder): len(tests) for folder, tests in self._expected.items() if tests}
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput[KEY] = self._test_counts

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._test_counts |= getattr(node, "workeroutput", {}).get(KEY, {})

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        if self._expected and not outcome.excinfo and (folder := snapshot_folder(item.path)) in self._expected:
            used = [str(folder), _function_of(name_in_module(item)), item.stash.get(USED_FILES, [])]
            setattr(outcome.get_result(), KEY, used)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not hasattr(report, KEY):
            return
        folder, function, files = getattr(report, KEY)
        usage = self._usage[folder]
        usage.files.update(files)
        if not report.passed:
            usage.cut_short.add(report.nodeid)
        elif report.when == "call":
            usage.passed.add(report.nodeid)
        if report.when == "teardown":
            usage.functions[report.nodeid] = function

    def pytest_sessionfinish(self) -> None:
        if hasattr(self._config, "workeroutput"):  # One of xdist's workers sees only some of the tests.
            return
        for folder, test_count in sorted(self._test_counts.items()):
            usage = self._usage[folder]
            if len(usage.functions) == test_count:
                self._lines += map(self._handle, usage.unused_in(Path(folder)))

    def _handle(self, path: Path) -> str:
        """Delete an unused file if that was asked for, and give its line of the summary."""
        shown = shown_path(path, self._config)
        if not self._config.getoption(PRUNE_FLAG):
            return shown
        try:
            path.unlink()
        except OSError as error:
            return f"could not delete {shown} ({error.strerror})"
        with suppress(OSError):  # Only an empty folder goes.
            path.parent.rmdir()
        return f"deleted {shown}"

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        is_pruning = self._config.getoption(PRUNE_FLAG)
        if self._lines or is_pruning:
            terminalreporter.section(f"tracepin snapshots: {len(self._lines)} unused", yellow=bool(self._lines))
        for line in self._lines:
            terminalreporter.line(line)
        if self._lines and not is_pruning:
            terminalreporter.line(f"If their tests were renamed or removed, delete them with pytest {PRUNE_FLAG}.")


def _has_module(folder: Path) -> bool:
    """Say whether a folder of snapshots still has its test module, even where the file system ignores case."""
    return any(path.stem.lower() == folder.name.lower() and path.is_file() for path in folder.parents[1].iterdir())


def _test_of(path: Path) -> str | None:
    """Give the name of the test that wrote a file. What cannot be read as a snapshot has none, and is left alone."""
    with suppress(OSError, ValueError, RecursionError):
        match json.loads(path.read_bytes()):
            case {"tracepin_snapshot": _, "test": str(test)}:
                return test
    return None


def _function_of(test: str) -> str:
    return test.partition("[")[0]
