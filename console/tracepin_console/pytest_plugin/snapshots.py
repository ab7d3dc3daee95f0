"""The `snapshot` fixture. Every pytest run loads this module, so it imports the rest only when a test asks."""

from typing import TYPE_CHECKING

import pytest

from tracepin_console.pytest_plugin import PRUNE_FLAG, UPDATE_FLAG, WRITTEN
from tracepin_console.pytest_plugin.unused_snapshots import UnusedSnapshots

if TYPE_CHECKING:
    from tracepin_console.pytest_plugin.snapshot_fixture import Snapshot


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tracepin")
    group.addoption(
        UPDATE_FLAG, action="store_true", help="Write tracepin's missing snapshots, and replace those that differ."
    )
    group.addoption(PRUNE_FLAG, action="store_true", help="Delete the snapshots that tracepin lists as unused.")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(UnusedSnapshots(config), "tracepin-snapshot-unused")
    if config.getoption(UPDATE_FLAG):
        config.pluginmanager.register(_Summary(), "tracepin-snapshot-summary")


@pytest.hookimpl(trylast=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Add the fixture name `snapshot` if it is free. A conftest, or a plugin that loads later, can override it."""
    if _is_free("snapshot", session):
        session.config.pluginmanager.register(_ShortName(), "tracepin-snapshot-name")


def _is_free(fixture: str, session: pytest.Session) -> bool:
    try:
        return not session._fixturemanager.getfixturedefs(fixture, session)
    except (AttributeError, TypeError):  # pytest has no public way to ask, and a change to this one must break no run
        return False


@pytest.fixture
def tracepin_snapshot(request: pytest.FixtureRequest) -> "Snapshot":
    """`tracepin_snapshot.check(result)` compares a result with its stored one, and model text by meaning."""
    from tracepin_console.pytest_plugin.snapshot_fixture import Snapshot

    return Snapshot(request.node)


class _ShortName:
    @pytest.fixture
    def snapshot(self, tracepin_snapshot: "Snapshot") -> "Snapshot":
        """`snapshot.check(result)` compares a result with its stored one, and model text by meaning."""
        return tracepin_snapshot


class _Summary:
    """Lists the snapshots that were written. It reads them from test reports, which xdist's workers send back too."""

    def __init__(self) -> None:
        self._written: set[str] = set()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._written.update(line for title, line in report.sections if WRITTEN in title)

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        terminalreporter.section(f"tracepin snapshots: {len(self._written)} written")
        for line in sorted(self._written):
            terminalreporter.line(line)
