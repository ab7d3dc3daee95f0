"""Collects case files and suite files as tests. Every pytest run loads this module, so it imports the rest on use."""

from pathlib import Path

import pytest

ENDINGS = (".cases.yaml", ".cases.yml", ".suite.json")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tracepin")
    group.addoption(
        "--tracepin",
        default="",
        metavar="OPTIONS",
        help='Options for each `tracepin run`, as in --tracepin="--baseline-ref main".',
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "tracepin: a case, a stratum or the verdict of a tracepin run; it calls a model")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.endswith(ENDINGS):
        return None
    from tracepin_console.pytest_plugin.case_tests import SuiteFile

    return SuiteFile.from_parent(parent, path=file_path)
