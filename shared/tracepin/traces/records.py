"""Files in, JSON values out, one at a time."""

import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO, cast

from tracepin import codec
from tracepin.errors import UsageError

MAX_RECORD_CHARS = 64 * 2**20
GZIP_MAGIC = b"\x1f\x8b"
SUFFIXES = (".jsonl", ".ndjson", ".json")
STANDARD_INPUT = Path("-")


@dataclass(frozen=True, slots=True)
class Record:
    line: int
    value: Any
    size: int


@dataclass(frozen=True, slots=True)
class Unreadable:
    line: int
    problem: str


def find_files(paths: Iterable[Path]) -> list[Path]:
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            found = sorted(
                each for each in path.rglob("*") if each.is_file() and _is_trace_file(each.relative_to(path))
            )
            if not found:
                raise UsageError(f"{path} holds no {', '.join(SUFFIXES)} file; name the files to import")
            files += found
        elif path == STANDARD_INPUT or path.exists():
            files.append(path)
        else:
            raise UsageError(f"{path} does not exist; check the path")
    return files


def _is_trace_file(path: Path) -> bool:
    hidden = any(part.startswith(".") for part in path.parts)
    return not hidden and path.name.lower().removesuffix(".gz").endswith(SUFFIXES)


def read_records(path: Path) -> Iterator[Record | Unreadable]:
    line = 0
    try:
        with _open_text(path) as text:
            while raw := text.readline(MAX_RECORD_CHARS + 1):
                line += 1
                if len(raw) > MAX_RECORD_CHARS:
                    yield Unreadable(line, "the record is over the limit of 64 MiB; write one conversation a line")
                    return
                if not raw.isspace():
                    yield _parse(line, raw)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        yield Unreadable(line + 1, "the gzip data is cut short or damaged from here on; copy the file again")
    except UnicodeError:
        yield Unreadable(line + 1, "the text is not UTF-8; save the file as UTF-8")
    except OSError as error:
        yield Unreadable(line + 1, f"{error.strerror}; check the file")


def _parse(line: int, raw: str) -> Record | Unreadable:
    try:
        return Record(line, codec.decode(raw), len(raw))
    except UnicodeError:
        return Unreadable(line, "the text is not UTF-8; save the file as UTF-8")
    except RecursionError:
        return Unreadable(line, "the JSON is nested too deeply; flatten the record")
    except ValueError as error:
        detail = f"{error.msg}, column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else str(error)
        return Unreadable(line, f"not valid JSON ({detail}); write one whole JSON object a line")


@contextmanager
def _open_text(path: Path) -> Iterator[TextIO]:
    with cast(io.BufferedReader, sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
        # Undecodable bytes are kept as surrogates, so that they fail their own line and not the file.
        yield io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors="surrogateescape")
