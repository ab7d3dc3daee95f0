"""A snapshot check's failures. pytest shows them without a traceback, whose arguments and locals could hold keys."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pytest
from rapidfuzz.distance import Prefix

from tracepin import codec
from tracepin.checks.json_diff import ABSENT
from tracepin.checks.snapshots.diff import SnapshotDifference
from tracepin.checks.snapshots.values import WRAPPERS, named, tag_of
from tracepin.model.judge import Judgement

SHOWN_CHARS, LEAD_CHARS, PATHS_IN_HEADLINE, MAX_IN_FULL = 600, 100, 3, 20


class _Failure(pytest.fail.Exception):  # type: ignore[misc,name-defined]
    def __init__(self, message: str) -> None:
        super().__init__(message, pytrace=False)


class SnapshotMismatch(_Failure):
    """The result is not the stored one, or none is stored."""

    __module__ = "builtins"  # so that pytest's one-line summary has room for the message


class SnapshotError(_Failure):
    """The check could not be made, which says nothing about the result."""

    __module__ = "builtins"


def headline(differences: Sequence[SnapshotDifference]) -> str:
    paths = ", ".join(named(difference.path) for difference in differences[:PATHS_IN_HEADLINE])
    return paths + (f" and {more} more" if (more := len(differences) - PATHS_IN_HEADLINE) > 0 else "")


def described(differences: Sequence[SnapshotDifference], judgements: Mapping[str, Judgement]) -> str:
    blocks = [_block(difference, judgements.get(difference.path)) for difference in differences[:MAX_IN_FULL]]
    if rest := differences[MAX_IN_FULL:]:
        blocks.append("Also at: " + ", ".join(named(difference.path) for difference in rest))
    return "\n\n".join(blocks)


def _block(difference: SnapshotDifference, judgement: Judgement | None) -> str:
    stored, found = _shown(difference.stored), _shown(difference.found)
    is_long = max(len(stored), len(found)) > SHOWN_CHARS
    start = max(0, Prefix.similarity(stored, found) - LEAD_CHARS) if is_long else 0
    lines = [named(difference.path), f"  stored: {_cut(stored, start)}", f"  found:  {_cut(found, start)}"]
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


def _cut(text: str, start: int) -> str:
    end = start + SHOWN_CHARS
    return ("…" if start else "") + text[start:end] + ("…" if len(text) > end else "")
