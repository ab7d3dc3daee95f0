"""Checks that Markdown's code fences are closed and its tables whole, as GitHub would read them."""

import re
from collections.abc import Iterator
from itertools import groupby

FENCE = re.compile(r"[\s>]*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}(?=[^`]*$)|~{3,})(.*)")
DELIMITER_ROW = re.compile(r"[ :|-]*")
DELIMITER_CELL = re.compile(r":?-+:?")
PIPE = re.compile(r"(?<!\\)\|")

Line = tuple[int, str]


def markdown_fault(text: str) -> str | None:
    prose: list[Line] = []
    opened: Line | None = None
    for number, line in enumerate(re.split(r"\r?\n", text), 1):
        fence = FENCE.fullmatch(line)
        prose.append((number, "" if fence or opened else line.strip().lstrip("> ")))
        if fence and not opened:
            opened = number, fence[1]
        elif fence and opened and fence[1].startswith(opened[1]) and not fence[2].strip():
            opened = None
    if opened:
        return f"the code fence on line {opened[0]} is never closed"
    return next(_table_faults(prose), None)


def _table_faults(lines: list[Line]) -> Iterator[str]:
    for has_pipes, group in groupby(lines, key=lambda line: bool(PIPE.search(line[1]))):
        rows = list(group) if has_pipes else []
        delimiter = next((place for place, (_, row) in enumerate(rows) if _is_delimiter(row)), None)
        if delimiter is None:
            if len(rows) > 1 and all(row.startswith("|") for _, row in rows):
                yield f"the table on line {rows[0][0]} has no row of dashes under its header"
        elif delimiter == 0:
            yield f"the table on line {rows[0][0]} has no header"
        elif not all(map(DELIMITER_CELL.fullmatch, _cells(rows[delimiter][1]))):
            yield f"the row of dashes on line {rows[delimiter][0]} has a cell with none"
        else:
            columns = len(_cells(rows[delimiter - 1][1]))
            for number, row in rows[delimiter:]:
                if (count := len(_cells(row))) != columns:
                    yield f"the table row on line {number} has {count} cells under {columns} columns"


def _is_delimiter(row: str) -> bool:
    return "-" in row and bool(DELIMITER_ROW.fullmatch(row))


def _cells(row: str) -> list[str]:
    cells = PIPE.split(row.removeprefix("|"))
    return [cell.strip() for cell in (cells if cells[-1] else cells[:-1])]
