"""The object that the `snapshot` fixture gives."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import pytest

from tracepin.checks.snapshots.diff import Comparer, Patterns, SnapshotDifference
from tracepin.checks.snapshots.values import plain
from tracepin.errors import TracepinError, UsageError
from tracepin.model.judge import Judgement
from tracepin_console.pytest_plugin.snapshot_fixture import UPDATE_FLAG, WRITTEN
from tracepin_console.pytest_plugin.snapshot_fixture.failures import (
    SnapshotError,
    SnapshotMismatch,
    described,
    headline,
)
from tracepin_console.pytest_plugin.snapshot_fixture.files import (
    FOLDER,
    Damaged,
    file_part,
    read_snapshot,
    write_snapshot,
)
from tracepin_console.pytest_plugin.snapshot_fixture.secrets import Secrets

Judging = Callable[[list[SnapshotDifference]], dict[str, Judgement]]


class Snapshot:
    """The snapshots of one test."""

    def __init__(self, item: pytest.Item) -> None:
        self._item, self._updating = item, item.config.getoption(UPDATE_FLAG)
        # Not the node's id, which changes with the rootdir and with xdist's groups.
        self._test = "::".join([*(node.name for node in item.listchain() if isinstance(node, pytest.Class)), item.name])
        self._unnamed = 0
        self._names: set[str] = set()

    def check(
        self,
        result: object,
        *,
        name: str | None = None,
        exact: Patterns = (),
        meaning: Patterns = (),
        ignore: Patterns = (),
        question: str | None = None,
        context: str | None = None,
    ) -> None:
        """Fail the test unless `result` is the stored one: structure and scalars exactly, prose by meaning.

        `exact`, `meaning` and `ignore` take paths such as `items.*.id`. The judge is shown `question` and `context`.
        """
        secrets, subject = Secrets(), "snapshot"

        def judging(texts: list[SnapshotDifference]) -> dict[str, Judgement]:
            from tracepin_console.pytest_plugin.snapshot_fixture.judging import (
                changed_meanings,  # equal text needs none of it
            )

            return changed_meanings(self._item, texts, question, context, secrets)

        try:
            _require_text(name=name, question=question, context=context)
            path = self._next_path(name, secrets)
            subject = self._shown(path)
            self._check(path, secrets.hidden(plain(result)), Comparer(exact, meaning, ignore), judging, secrets)
        except TracepinError as error:
            raise SnapshotError(secrets.hidden_in(f"Could not check {subject}\n{error}")) from None

    def __eq__(self, other: object) -> NoReturn:
        """Refuse `==`, which is how other plugins check a snapshot, and must never pass here unchecked."""
        raise SnapshotError(
            "This `snapshot` is tracepin's: call snapshot.check(result), or install the plugin that this test expects"
        )

    def __repr__(self) -> str:
        return "<tracepin snapshot>"

    def _check(self, path: Path, found: Any, comparer: Comparer, judging: Judging, secrets: Secrets) -> None:
        try:
            mismatch = self._mismatch(path, found, comparer, judging, secrets)
        except Damaged as error:
            if not self._updating:
                raise UsageError(f"{error}, or replace the file with {UPDATE_FLAG}") from None
            mismatch = str(error)
        if mismatch and not self._updating:
            raise SnapshotMismatch(mismatch)
        if mismatch:
            comparer.require_fit(found)
            action = "updated" if path.exists() else "created"
            write_snapshot(path, secrets.hidden_in(self._test), comparer.kept(found))
            self._item.add_report_section("call", WRITTEN, f"{action} {self._shown(path)}")

    def _mismatch(self, path: Path, found: Any, comparer: Comparer, judging: Judging, secrets: Secrets) -> str | None:
        if not os.path.lexists(path):
            return f"No snapshot yet: run pytest {UPDATE_FLAG} to write {self._shown(path)}, then read and commit it."
        differences = comparer.differences(secrets.hidden(read_snapshot(path)), found)
        failing = [difference for difference in differences if not difference.by_meaning]
        judgements, unjudged = {}, len(differences) - len(failing)
        if not failing:
            comparer.require_fit(found)
            judgements, unjudged = judging(differences) if differences else {}, 0
            failing = [difference for difference in differences if difference.path in judgements]
        if not failing:
            return None
        parts = [f"Snapshot differs at {headline(failing)}", described(failing, judgements)]
        if unjudged:
            reworded = [difference for difference in differences if difference.by_meaning]
            parts.append(f"Not judged, since the rest already differs: the new text at {headline(reworded)}.")
        return "\n\n".join([*parts, f"If the change is right, run pytest {UPDATE_FLAG} to update {self._shown(path)}"])

    def _next_path(self, name: str | None, secrets: Secrets) -> Path:
        if name is None:
            self._unnamed += 1
            suffix = f".{self._unnamed}" if self._unnamed > 1 else ""
        elif name in self._names:
            raise UsageError(f"this test already has a check named {name!r}; give each its own name")
        else:
            self._names.add(name)
            suffix = f".{file_part(name, secrets.hidden_in(name))}"
        module, test = self._item.path, file_part(self._test, secrets.hidden_in(self._test))
        return module.parent / FOLDER / module.stem / f"{test}{suffix}.json"

    def _shown(self, path: Path) -> str:
        folder = self._item.config.invocation_params.dir
        return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def _require_text(**options: object) -> None:
    for option, value in options.items():
        if not isinstance(value, str | None):
            raise UsageError(f"{option} is of type {type(value).__name__}; give a string")
