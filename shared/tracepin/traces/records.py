"""Read a source's bytes as JSON values, one record at a time."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any, TextIO

import ijson

from tracepin import codec
from tracepin.model.chat import ShapeError
from tracepin.traces.formats import table
from tracepin.traces.sources import MAX_INFLATION, InflatesTooFar, Source, unpacked
from tracepin.traces.spans import otlp

MAX_RECORD_CHARS = 64 * 2**20
MAX_VALUES = 4_000_000  # a value of two characters takes some sixty bytes once it is parsed
MAX_DEPTH = 200
OPENS_DOCUMENT = re.compile(r"\s*(?:\[\s*\{|[\[{]\s*$)")
OPENS_ARRAY = re.compile(r"\s*\[")
# An array's items are records, unless they are the messages of one conversation.
OPENS_RECORD = re.compile(r'[^\s,\[\]]|\[\s*\{\s*"role":\s*"(?:system|developer|user)",\s*"content":')
PIECE_OF_LINE = re.compile(r"[^\n]{1,65536}\n?|\n")
DEPTH_CHANGES = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
BINARY_FILES = {
    b"PAR1\x15": "a Parquet file",
    b"ARROW1\0": "an Arrow file",
    b"PK\3\4": "a zip archive or an Excel workbook",
    b"SQLite format 3\0": "an SQLite database",
}
NOTHING_AFTER = "nothing after it was read, so correct it and import again"
ONE_A_LINE = "write one conversation per line, as `jq -c '.[]'` does for an array"
TOO_LARGE = f"the JSON is over the limit of 64 MiB; {ONE_A_LINE}"
TOO_MANY = f"the JSON is over the limit of {MAX_VALUES:,} values; {ONE_A_LINE}"
RECORD_TOO_LARGE = f"the record is over the limit of 64 MiB or {MAX_VALUES:,} values"
TOO_DEEP = f"the JSON is nested too deeply, over the limit of {MAX_DEPTH} levels; flatten the record"
INFLATES = f"the gzip data grows over {MAX_INFLATION} times, which is the limit; if you trust the file, unpack it first"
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
    is_whole_file: bool = False


def read_records(source: Source) -> Iterator[Record | Unreadable]:
    line = 0
    try:
        with source.open() as file:
            for record in _read(unpacked(file)):
                line = record.line
                yield record
    except (EOFError, zlib.error, gzip.BadGzipFile):
        yield Unreadable(line + 1, "the gzip data is cut short or damaged from here on; copy the file again")
    except InflatesTooFar:
        yield Unreadable(line + 1, INFLATES)
    except UnicodeError:
        yield Unreadable(line + 1, NOT_UTF8)
    except ShapeError as error:
        yield Unreadable(line + 1, f"{error}; export the file again")
    except OSError as error:
        yield Unreadable(line + 1, f"{error.strerror or error}; check the file")


def _read(stream: io.BufferedReader) -> Iterator[Record | Unreadable]:
    head = stream.peek(1)
    if otlp.is_protobuf(head[: otlp.HEAD_BYTES]):
        return _read_protobuf(stream)
    if kind := next((kind for magic, kind in BINARY_FILES.items() if head.startswith(magic)), None):
        return iter([Unreadable(1, f"this is {kind}, which is not read; save its rows as JSON Lines or CSV")])
    encoding = json.detect_encoding(head[:4])
    opening = head.decode(encoding, "replace").lstrip()
    # Undecodable bytes are kept as surrogates, so that they fail their own line and not the file.
    text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
    if table.looks_like_table(opening):
        text.reconfigure(newline="")
        return _read_table(text)
    return _read_json(text)


def _read_protobuf(stream: IO[bytes]) -> Iterator[Record]:
    """Read OTLP protobuf as records. A batch's number takes the place of a line number."""
    for number, data in enumerate(otlp.split_protobuf(stream, MAX_RECORD_CHARS), 1):
        yield Record(number, otlp.decode_protobuf(data), len(data))


def _read_table(text: TextIO) -> Iterator[Record | Unreadable]:
    for line, row in table.read_rows(text):
        yield Unreadable(line, row) if isinstance(row, str) else _checked(line, row, codec.encode(row))


def _read_json(text: TextIO) -> Iterator[Record | Unreadable]:
    """Read JSON Lines, or a document that its first line shows to be an array or objects spread over lines."""
    line, is_first, has_record = 0, True, False
    while raw := text.readline(MAX_RECORD_CHARS + 1):
        line += 1
        if raw.isspace():
            continue
        # An app may print lines of its own before a console exporter's first span.
        if (is_first and OPENS_DOCUMENT.match(raw)) or (not has_record and raw == "{\n"):
            yield from _read_document(line, raw, text)
            return
        is_first = False
        if len(raw) <= MAX_RECORD_CHARS:
            yield (record := read_value(raw, line))
            has_record = has_record or isinstance(record, Record)
            continue
        yield Unreadable(line, TOO_LARGE)
        while raw and not raw.endswith("\n"):
            raw = text.readline(2**20)


def _read_document(line: int, head: str, rest: TextIO) -> Iterator[Record | Unreadable]:
    """Parse a document whole if it fits the limits, since only that can skip a broken record. Else stream it."""
    head += rest.read(MAX_RECORD_CHARS + 1 - len(head))
    if len(head) <= MAX_RECORD_CHARS and not _has_too_many_values(head):
        return _parse_document(line, head)
    if OPENS_ARRAY.match(head):
        return _ArrayStream(line, chain([head], iter(lambda: rest.read(2**20), ""))).records()
    return iter([Unreadable(line, TOO_LARGE if len(head) > MAX_RECORD_CHARS else TOO_MANY)])


class _ArrayStream:
    """Reads an array of any length with ijson, and holds each of its records to the limits."""

    def __init__(self, line: int, texts: Iterable[str]) -> None:
        self._line, self._texts = line, texts
        self._chars = self._values = 0  # since the last record

    def records(self) -> Iterator[Record | Unreadable]:
        try:
            yield from self._records()
        except ShapeError as error:
            yield Unreadable(self._line, f"{error}; {NOTHING_AFTER}")
        except UnicodeError:
            yield Unreadable(self._line, f"{NOT_UTF8}; {NOTHING_AFTER}")
        except (ijson.JSONError, ValueError):  # ijson's own message may quote a text that is not yet redacted
            yield Unreadable(self._line, f"the array is cut short, or is not valid JSON; {NOTHING_AFTER}")

    def _records(self) -> Iterator[Record | Unreadable]:
        depth = 0
        for event, value in islice(self._events(), 1, None):  # The first event opens the array.
            if depth == 0:
                builder, line, is_too_deep = ijson.ObjectBuilder(), self._line, False
            depth += DEPTH_CHANGES.get(event, 0)
            is_too_deep = is_too_deep or depth > MAX_DEPTH
            if depth >= 0 and not is_too_deep:
                builder.event(event, value)
            if depth == 0:
                yield Unreadable(line, TOO_DEEP) if is_too_deep else Record(line, builder.value, self._chars)
                self._chars = self._values = 0

    def _events(self) -> Iterator[tuple[str, Any]]:
        """Feed ijson no more than a line at a time, since it does not say where a record or a fault is."""
        events = ijson.sendable_list()
        # The C backend is faster, but it turns half an emoji, which real logs hold, into another character.
        parser = ijson.get_backend("python").basic_parse_coro(events, use_float=True)
        pieces = (found[0] for text in self._texts for found in PIECE_OF_LINE.finditer(text))
        try:
            for piece in chain(pieces, " "):  # The space ends the last token.
                self._chars += len(piece)
                self._values += sum(map(piece.count, ",[{"))
                if self._chars > MAX_RECORD_CHARS or self._values > MAX_VALUES:
                    raise ShapeError(RECORD_TOO_LARGE)
                try:
                    parser.send(piece.encode())
                finally:
                    yield from events  # even those before a fault
                events.clear()
                self._line += piece.endswith("\n")
            parser.close()
        finally:
            with suppress(ijson.JSONError, ValueError):  # An unfinished parser would complain when it is collected.
                parser.close()


def _has_too_many_values(text: str) -> bool:
    return len(text) > MAX_VALUES and sum(map(text.count, ",[{")) > MAX_VALUES


def _checked(line: int, value: Any, data: bytes) -> Record | Unreadable:
    """Wrap a value as a record unless it is nested too deeply, so that later code can recurse through it freely."""
    brackets = len(data) - len(data.replace(b"{", b"").replace(b"[", b""))  # ten times as fast as `count`
    level = [value] if brackets > MAX_DEPTH and isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            return Record(line, value, len(data))
        inner = (each for outer in level for each in (outer.values() if isinstance(outer, dict) else outer))
        level = [each for each in inner if type(each) in (dict, list)]
    return Unreadable(line, TOO_DEEP)


def read_value(raw: str, line: int = 1) -> Record | Unreadable:
    if _has_too_many_values(raw):
        return Unreadable(line, TOO_MANY)
    try:
        data = raw.rstrip().encode()
        return _checked(line, codec.decode(data), data)
    except (ValueError, RecursionError) as error:
        return _explain(line, error, "write one whole JSON object per line")


def _parse_document(line: int, text: str) -> Iterator[Record | Unreadable]:
    if _has_too_many_values(text):
        yield Unreadable(line, TOO_MANY)
        return
    decoder, start, end = json.JSONDecoder(), 0, 0
    while opening := OPENS_RECORD.search(text, end):
        line += text.count("\n", start, opening.start())
        start = opening.start()
        try:
            value, end = decoder.raw_decode(text, start)
            yield _checked(line, value, text[start:end].encode())  # encoding fails on undecodable bytes
        except (ValueError, RecursionError) as error:
            faulty_line = line + text.count("\n", start, getattr(error, "pos", start))
            if (following := _next_record(text, start)) is None:
                yield _explain(faulty_line, error, NOTHING_AFTER)
                return
            yield _explain(faulty_line, error, "correct or remove the record")
            end = following
    if OPENS_ARRAY.match(text) and not OPENS_RECORD.match(text.lstrip()) and "]" not in text[end:]:
        yield Unreadable(line, "the array is cut short after this record; check that the export finished")


def _next_record(text: str, start: int) -> int | None:
    """Find where the record after a broken one begins. Only the indentation can tell."""
    opening_line = text[text.rfind("\n", 0, start) + 1 : start]
    indent = opening_line.removesuffix(opening_line.lstrip())
    found = re.compile(rf"\n{indent}(?:\}}, ?)?(?=\{{)").search(text, start)
    return found.end() if found else None


def _explain(line: int, error: ValueError | RecursionError, remedy: str) -> Unreadable:
    if isinstance(error, UnicodeError):
        return Unreadable(line, NOT_UTF8)
    if isinstance(error, RecursionError):
        return Unreadable(line, TOO_DEEP)
    detail = f"{error.msg}: column {error.colno}" if isinstance(error, json.JSONDecodeError) else str(error)
    return Unreadable(line, f"not valid JSON ({detail}); {remedy}")
