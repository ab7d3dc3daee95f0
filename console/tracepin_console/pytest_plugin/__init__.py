"""The pytest plugins. Every pytest run loads `cases` and `snapshots`, so those two import the rest only on use."""

from pathlib import Path

import pytest

UPDATE_FLAG, PRUNE_FLAG = "--tracepin-update", "--tracepin-prune"
WRITTEN = "tracepin snapshot written"  # a section of the test's report
FOLDER = "__tracepin_snapshots__"  # not `__snapshots__`, from which syrupy deletes what it does not know
USED_FILES = pytest.StashKey[list[str]]()  # the names of the snapshot files that a test has checked


def snapshot_folder(module: Path) -> Path:
    return module.parent / FOLDER / module.stem


def name_in_module(item: pytest.Item) -> str:
    """Name a test with its classes. The node's id would change with the rootdir and with xdist's groups."""
    return "::".join([*(node.name for node in item.listchain() if isinstance(node, pytest.Class)), item.name])


def shown_path(path: Path, config: pytest.Config) -> str:
    folder = config.invocation_params.dir
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)
