"""Name, read and write snapshot files, and keep secrets out of them."""

import json
import os
import re
from pathlib import Path
from typing import Any

from tracepin import codec
from tracepin.checks.json_diff import shape_of
from tracepin.checks.snapshots.values import MAX_DEPTH, SECRET, tag_of
from tracepin.errors import UsageError
from tracepin.files import read_text
from tracepin.redaction.detect import find, is_secret_field

FORMAT_KEY, FORMAT = "tracepin_snapshot", 1
MAX_NAME_CHARS, DIGEST_CHARS = 60, 10
PLAIN_NAME = re.compile(rf"[a-z][a-z0-9_]{{0,{MAX_NAME_CHARS}}}")
CONFLICT = re.compile(r"^(?:<{7}|>{7})(?: |$)", re.MULTILINE)
KEY_LIKE = re.compile(r"(?=\S*\d)\S{16,}")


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
        raise Damaged("it is nested too deeply to be a snapshot; restore it")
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
    parts = shape_of(node).parts or {}
    return levels < 0 or any(_is_deeper(part, levels - 1) for part in parts.values())


class Secrets:
    """Hides the secrets that redaction knows by their shape or their field, and the keys in the environment."""

    def __init__(self) -> None:
        held = (value for name, value in os.environ.items() if is_secret_field(name) or name.endswith("_KEY"))
        self._keys = sorted(filter(KEY_LIKE.fullmatch, held), key=len, reverse=True)

    def hidden(self, node: Any, field: str = "") -> Any:
        if isinstance(node, str):
            return self.hidden_in(node, field)
        if isinstance(node, list):
            return [self.hidden(item, field) for item in node]
        if tag := tag_of(node):
            return {tag: self.hidden(node[tag], field)}
        if not isinstance(node, dict):
            return node
        made: dict[str, Any] = {}
        for key, value in node.items():
            name = self.hidden_in(key)
            made[f"{name} {len(made)}" if name in made else name] = self.hidden(value, key)
        return made

    def hidden_in(self, text: str, field: str = "") -> str:
        for key in self._keys:
            text = text.replace(key, SECRET)
        pieces: list[str] = []
        position = 0
        for start, end, kind in sorted(find(text, field)):
            if kind in ("key", "secret"):
                pieces += (text[position:start], SECRET) if start >= position else ()
                position = max(position, end)
        return "".join((*pieces, text[position:]))
