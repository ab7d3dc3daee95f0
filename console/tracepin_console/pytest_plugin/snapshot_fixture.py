"""The object that the `snapshot` fixture gives, and its failures."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import pytest
from rapidfuzz.distance import Prefix

from tracepin import codec
from tracepin.checks.assertions.excerpts import window
from tracepin.checks.json_diff import ABSENT
from tracepin.checks.snapshots.diff import Comparer, Patterns, SnapshotDifference
from tracepin.checks.snapshots.values import WRAPPERS, named, plain, tag_of
from tracepin.errors import OperationalError, TracepinError, UsageError
from tracepin.model.judge import Judgement
from tracepin_console.pytest_plugin import UPDATE_FLAG, USED_FILES, WRITTEN, name_in_module, shown_path, snapshot_folder
from tracepin_console.pytest_plugin.snapshot_files import (
    Damaged,
    Secrets,
    file_part,
    read_snapshot,
    write_snapshot,
)

SHOWN_CHARS, LEAD_CHARS, PATHS_IN_HEADLINE, MAX_IN_FULL = 600, 100, 3, 20


class Snapshot:
    """The snapshots of one test."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._test = name_in_module(item)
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
        try:
            _require_text(name=name, question=question, context=context)
            path = self._next_path(name, secrets)
            self._item.stash.setdefault(USED_FILES, []).append(path.name)
            subject = shown_path(path, self._item.config)
            found = secrets.hidden(plain(result))
            check = _Check(self._item, path, Comparer(exact, meaning, ignore), secrets, question, context)
            check.run(self._test, found)
        except TracepinError as error:
            raise SnapshotError(secrets.hidden_in(f"Could not check {subject}\n{error}")) from None

    def __eq__(self, other: object) -> NoReturn:
        """Refuse `==`, which is how other plugins check a snapshot, and must never pass here unchecked."""
        raise SnapshotError(
            "This `snapshot` is tracepin's: call snapshot.check(result), or install the plugin that this test expects"
        )

    def __repr__(self) -> str:
        return "<tracepin snapshot>"

    def _next_path(self, name: str | None, secrets: Secrets) -> Path:
        if name is None:
            self._unnamed += 1
            suffix = f".{self._unnamed}" if self._unnamed > 1 else ""
        elif name in self._names:
            raise UsageError(f"this test already has a check named {name!r}; give each its own name")
        else:
            self._names.add(name)
            suffix = f".{file_part(name, secrets.hidden_in(name))}"
        test = file_part(self._test, secrets.hidden_in(self._test))
        return snapshot_folder(self._item.path) / f"{test}{suffix}.json"


@dataclass
class _Check:
    """One call of `Snapshot.check`."""

    item: pytest.Item
    path: Path
    comparer: Comparer
    secrets: Secrets
    question: str | None
    context: str | None

    def run(self, test: str, found: Any) -> None:
        is_updating, shown = self.item.config.getoption(UPDATE_FLAG), shown_path(self.path, self.item.config)
        try:
            mismatch = self._mismatch(found, shown)
        except Damaged as error:
            if not is_updating:
                raise UsageError(f"{error}, or replace the file with {UPDATE_FLAG}") from None
            mismatch = str(error)
        if mismatch and not is_updating:
            raise SnapshotMismatch(mismatch)
        if mismatch:
            self.comparer.require_fit(found)
            action = "updated" if self.path.exists() else "created"
            write_snapshot(self.path, self.secrets.hidden_in(test), self.comparer.kept(found))
            self.item.add_report_section("call", WRITTEN, f"{action} {shown}")

    def _mismatch(self, found: Any, shown: str) -> str | None:
        if not os.path.lexists(self.path):
            return f"No snapshot yet: run pytest {UPDATE_FLAG} to write {shown}, then read and commit it."
        differences = self.comparer.differences(self.secrets.hidden(read_snapshot(self.path)), found)
        failing = [difference for difference in differences if not difference.by_meaning]
        unjudged = [difference for difference in differences if difference.by_meaning]
        judgements = {}
        if not failing:
            self.comparer.require_fit(found)
            judgements, unjudged = self._changed_meanings(unjudged), []
            failing = [difference for difference in differences if difference.path in judgements]
        if not failing:
            return None
        parts = [f"Snapshot differs at {_headline(failing)}", _described(failing, judgements)]
        if unjudged:
            parts.append(f"Not judged, since the rest already differs: the new text at {_headline(unjudged)}.")
        return "\n\n".join([*parts, f"If the change is right, run pytest {UPDATE_FLAG} to update {shown}"])

    def _changed_meanings(self, texts: list[SnapshotDifference]) -> dict[str, Judgement]:
        if not texts:
            return {}
        from tracepin_console.pytest_plugin.snapshot_judge import changed_meanings  # slow to import

        paths = _headline(texts)
        try:
            return changed_meanings(self.item, texts, self.question, self.context, self.secrets)
        except UsageError as error:
            raise UsageError(f"the text at {paths} is new, and needs the judge: {error}") from None
        except OperationalError as error:
            raise OperationalError(f"the judge could not be asked about {paths}, so try again: {error}") from None


def _require_text(**options: object) -> None:
    for option, value in options.items():
        if not isinstance(value, str | None):
            raise UsageError(f"{option} is of type {type(value).__name__}; give a string")


class _Failure(pytest.fail.Exception):  # type: ignore[misc,name-defined]
    """pytest shows these without a traceback, whose arguments and locals could hold keys."""

    def __init__(self, message: str) -> None:
        super().__init__(message, pytrace=False)


class SnapshotMismatch(_Failure):
    """The result is not the stored one, or none is stored."""

    __module__ = "builtins"  # so that pytest's one-line summary has room for the message


class SnapshotError(_Failure):
    """The check could not be made, which says nothing about the result."""

    __module__ = "builtins"


def _headline(differences: Sequence[SnapshotDifference]) -> str:
    paths = ", ".join(named(difference.path) for difference in differences[:PATHS_IN_HEADLINE])
    more = len(differences) - PATHS_IN_HEADLINE
    return f"{paths} and {more} more" if more > 0 else paths


def _described(differences: Sequence[SnapshotDifference], judgements: Mapping[str, Judgement]) -> str:
    blocks = [_block(difference, judgements.get(difference.path)) for difference in differences[:MAX_IN_FULL]]
    if rest := differences[MAX_IN_FULL:]:
        blocks.append("Also at: " + ", ".join(named(difference.path) for difference in rest))
    return "\n\n".join(blocks)


def _block(difference: SnapshotDifference, judgement: Judgement | None) -> str:
    stored, found = _shown(difference.stored), _shown(difference.found)
    is_long = max(len(stored), len(found)) > SHOWN_CHARS
    start = max(0, Prefix.similarity(stored, found) - LEAD_CHARS) if is_long else 0
    stored, found = (window(text, start, start + SHOWN_CHARS) for text in (stored, found))
    lines = [named(difference.path), f"  stored: {stored}", f"  found:  {found}"]
    if judgement:
        reason = codec.as_name(judgement.reason)
        lines.append(f"  judge:  {judgement.outcome} (the found text is {judgement.shown_as}). {reason}")
    elif isinstance(difference.stored, str) and isinstance(difference.found, str):
        lines[0] += " (compared exactly)"
    return "\n".join(lines)


def _shown(node: Any) -> str:
    if node is ABSENT:
        return "nothing"
    if tag := tag_of(node):
        return f"{_shown(node[tag])} ({WRAPPERS.get(tag, tag[1:])})"
    return codec.as_name(json.dumps(node, ensure_ascii=False))
