"""Name, read and write snapshot files."""

import json
import os
import re
from pathlib import Path
from typing import Any

from tracepin import codec
from tracepin.checks.snapshots.values import MAX_DEPTH
from tracepin.errors import UsageError
from tracepin.files import read_text

FOLDER = "__tracepin_snapshots__"  # not `__snapshots__`, from which syrupy deletes what it does not know
FORMAT_KEY, FORMAT = "tracepin_snapshot", 1
MAX_NAME_CHARS, DIGEST_CHARS = 60, 10
PLAIN_NAME = re.compile(rf"[a-z][a-z0-9_]{{0,{MAX_NAME_CHARS}}}")
CONFLICT = re.compile(r"^(?:<{7}|>{7})(?: |$)", re.MULTILINE)


class Damaged(UsageError):
    """The snapshot file cannot be read, and an update may replace it."""


def file_part(name: str, shown: str) -> str:
    """Turn a name into a part of a file name that no other name gets, even where the file system ignores case."""
    if PLAIN_NAME.fullmatch(name) and name == shown:
        return name
    readable = re.sub(r"[^a-z0-9_]+", "-", shown.lower())[:MAX_NAME_CHARS].strip("-")
    return f"{readable or 'x'}-{codec.fingerprint(name)[:DIGEST_CHARS]}"


def read_snapshot(path: Path) -> Any:
    try:
        text = read_text(path)
    except UsageError as error:
        raise Damaged(str(error)) from None
    if CONFLICT.search(text):
        raise Damaged("it holds a merge conflict; resolve it")
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise Damaged(f"it is not JSON (line {error.lineno}: {error.msg}); correct it") from None
    except (ValueError, RecursionError):
        raise Damaged("it is not readable as JSON; restore it") from None
    version = document.get(FORMAT_KEY) if isinstance(document, dict) else None
    if type(version) is int and version > FORMAT:
        raise UsageError(f"it has format {version}, and this tracepin reads format {FORMAT}; upgrade tracepin")
    if version != FORMAT or "value" not in document:
        raise Damaged(f'it lacks "{FORMAT_KEY}": {FORMAT} or "value"; restore it')
    if _is_deeper(document["value"], 2 * MAX_DEPTH):  # a tag adds a level
        raise Damaged("it is nested deeper than any result; restore it")
    return document["value"]


def write_snapshot(path: Path, test: str, value: Any) -> None:
    text = json.dumps({FORMAT_KEY: FORMAT, "test": test, "value": value}, indent=2, ensure_ascii=False) + "\n"
    draft = path.with_suffix(f".{os.getpid()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(text.encode(errors="backslashreplace"))  # half an emoji becomes its JSON escape
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"it cannot be written ({error.strerror}); check its folder") from None


def _is_deeper(node: Any, levels: int) -> bool:
    parts = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return levels < 0 or any(_is_deeper(part, levels - 1) for part in parts)
