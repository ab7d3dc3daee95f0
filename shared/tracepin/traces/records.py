"""Files in, JSON values out, one at a time."""

import gzip
import io
import json
import re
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
OPENS_DOCUMENT = re.compile(r"\s*(?:\[\s*\{|[\[{]\s*$)")
OPENS_RECORD = re.compile(r"[^\s,\[\]]")
TOO_LARGE = "the JSON is over the limit of 64 MiB; write one conversation a line, as `jq -c '.[]'` does for an array"
NOT_UTF8 = "the text is not UTF-8; save the file as UTF-8"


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
    """JSON Lines are streamed. An array, or objects spread over lines, must fit the limit as a whole."""
    line, is_first = 0, True
    try:
        with _open_text(path) as text:
            while raw := text.readline(MAX_RECORD_CHARS + 1):
                line += 1
                if raw.isspace():
                    continue
                is_document, is_first = is_first and OPENS_DOCUMENT.match(raw), False
                if is_document:
                    raw += text.read(MAX_RECORD_CHARS + 1 - len(raw))
                if len(raw) > MAX_RECORD_CHARS:
                    yield Unreadable(line, TOO_LARGE)
                    return
                yield from _parse_document(line, raw) if is_document else [_parse_line(line, raw)]
    except (EOFError, zlib.error, gzip.BadGzipFile):
        yield Unreadable(line + 1, "the gzip data is cut short or damaged from here on; copy the file again")
    except UnicodeError:
        yield Unreadable(line + 1, NOT_UTF8)
    except OSError as error:
        yield Unreadable(line + 1, f"{error.strerror}; check the file")


def _parse_line(line: int, raw: str) -> Record | Unreadable:
    try:
        return Record(line, codec.decode(raw.rstrip().encode()), len(raw))
    except (ValueError, RecursionError) as error:
        return _explain(line, error, "write one whole JSON object a line")


def _parse_document(line: int, text: str) -> Iterator[Record | Unreadable]:
    decoder, start, end = json.JSONDecoder(), 0, 0
    while opening := OPENS_RECORD.search(text, end):
        line += text.count("\n", start, opening.start())
        start = opening.start()
        try:
            value, end = decoder.raw_decode(text, start)
            yield Record(line, value, len(text[start:end].encode()))  # encoding fails on undecodable bytes
        except (ValueError, RecursionError) as error:
            faulty_line = line + text.count("\n", start, getattr(error, "pos", start))
            if (following := _next_record(text, start)) is None:
                yield _explain(faulty_line, error, "nothing after it was read, so correct it and import again")
                return
            yield _explain(faulty_line, error, "correct or remove the record")
            end = following
    if text.lstrip().startswith("[") and "]" not in text[end:]:
        yield Unreadable(line, "the array is cut short after this record; check that the export finished")


def _next_record(text: str, start: int) -> int | None:
    """Past a broken record, only indentation tells where the next one begins."""
    opening_line = text[text.rfind("\n", 0, start) + 1 : start]
    indent = opening_line.removesuffix(opening_line.lstrip())
    found = re.compile(rf"\n{indent}(?:\}}, ?)?(?=\{{)").search(text, start)
    return found.end() if found else None


def _explain(line: int, error: ValueError | RecursionError, remedy: str) -> Unreadable:
    if isinstance(error, UnicodeError):
        return Unreadable(line, NOT_UTF8)
    if isinstance(error, RecursionError):
        return Unreadable(line, "the JSON is nested too deeply; flatten the record")
    detail = f"{error.msg}: column {error.colno}" if isinstance(error, json.JSONDecodeError) else str(error)
    return Unreadable(line, f"not valid JSON ({detail}); {remedy}")


@contextmanager
def _open_text(path: Path) -> Iterator[TextIO]:
    with cast(io.BufferedReader, sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
        # Undecodable bytes are kept as surrogates, so that they fail their own line and not the file.
        yield io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), errors="surrogateescape")
