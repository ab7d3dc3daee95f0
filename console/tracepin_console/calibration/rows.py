"""The rows of a file of pairs: JSON or CSV, plain or gzip."""

import io
import re
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tracepin.errors import UsageError
from tracepin.sheets import SHEET_SUFFIXES, IsHeader, Sheet
from tracepin.traces.formats.table import NO_HEADER
from tracepin.traces.records import INFLATES, NOT_UTF8, Unreadable, read_records
from tracepin.traces.sources import InflatesTooFar, Source, unpacked

Fields = list[tuple[str, Any]]


def plain_name(heading: str) -> str:
    """Normalise a heading, so that `Output 1`, `output_1` and `output1` are one name."""
    return re.sub(r"[\W_]+", "", heading).lower()


def read_rows(path: Path, is_header: IsHeader) -> Iterator[tuple[int, Fields]]:
    """Give each row's first line number, and its fields with their names."""
    if not path.name.lower().removesuffix(".gz").endswith(SHEET_SUFFIXES):
        yield from _json_rows(path)
        return
    try:
        with path.open("rb") as file:
            yield from _csv_rows(path, Sheet(io.TextIOWrapper(unpacked(file), "utf-8-sig"), is_header))
    except UnicodeError:
        raise UsageError(f"{path}: {NOT_UTF8}") from None
    except InflatesTooFar:
        raise UsageError(f"{path}: {INFLATES}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', None) or error}; check the file") from None


def _json_rows(path: Path) -> Iterator[tuple[int, Fields]]:
    for record in read_records(Source(str(path), partial(io.FileIO, path))):
        if isinstance(record, Unreadable) and record.problem == NO_HEADER:
            raise UsageError(f"{path} is not JSON; if it is CSV, give it a name that ends in .csv")
        if isinstance(record, Unreadable):
            raise UsageError(f"{path}, line {record.line}: {record.problem}")
        if not isinstance(record.value, dict):
            raise UsageError(f"{path}, line {record.line}: it is no JSON object; write one pair a line")
        yield record.line, list(record.value.items())


def _csv_rows(path: Path, sheet: Sheet) -> Iterator[tuple[int, Fields]]:
    if not sheet.headings:
        raise UsageError(f"{path}: no row names the columns; head them input, output_1, output_2 and label")
    for line, row in sheet.rows():
        if isinstance(row, str):
            raise UsageError(f"{path}, line {line}: {row}")
        yield line, list(zip(sheet.headings, row, strict=False))
