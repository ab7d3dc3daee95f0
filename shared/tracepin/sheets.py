"""CSV as spreadsheets save it: any usual delimiter, a title above the header, and blank rows."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import TextIO

SHEET_SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t|"
HEADER_WITHIN_LINES = 20
MAX_CELL_CHARS = 64 * 2**20
UNDECODED_BYTE = re.compile("[\udc80-\udcff]")

IsHeader = Callable[[set[str]], bool]  # takes the names of a line's cells
Row = tuple[int, list[str] | str]  # its first line, and its cells or its problem in words


def column_name(heading: str) -> str:
    """Normalise a heading, so that `Latency (ms)` and `latencyMs` are both `latency_ms`."""
    return re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", heading)).strip("_").lower()


def delimiter_of_header(line: str, is_header: IsHeader) -> str | None:
    fitting = [mark for mark in DELIMITERS if is_header(set(map(column_name, line[:10_000].split(mark))))]
    return max(fitting, key=line.count, default=None)


class Sheet:
    """A CSV file's header and rows. `headings` is empty if no line near the top is a header."""

    def __init__(self, text: TextIO, is_header: IsHeader) -> None:
        csv.field_size_limit(MAX_CELL_CHARS)
        self._lines: Iterator[str] = iter(lambda: text.readline(MAX_CELL_CHARS), "")
        self.headings: list[str] = []
        for number, line in enumerate(islice(self._lines, HEADER_WITHIN_LINES), 1):
            if delimiter := delimiter_of_header(line, is_header):
                self.header_line, self.delimiter, self._lines = number, delimiter, chain([line], self._lines)
                self.headings = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
                return

    def rows(self) -> Iterator[Row]:
        reader = csv.reader(self._lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line = self.header_line
        try:
            for row in reader:
                if any(map(str.strip, row)) and row != self.headings:
                    yield line, self._problem(row) or [cell.strip() for cell in row]
                line = self.header_line + reader.line_num
        except csv.Error as error:
            yield line, f"the row is not valid CSV ({error}), so nothing from here on was read; check its quotes"

    def _problem(self, row: list[str]) -> str | None:
        if any(map(UNDECODED_BYTE.search, row)):
            return "the text is not UTF-8; save the file as CSV UTF-8"
        if any(map(str.strip, row[(columns := len(self.headings)) :])):
            return f"the row has {len(row)} cells under {columns} columns; quote the cells that hold {self.delimiter!r}"
        return None
