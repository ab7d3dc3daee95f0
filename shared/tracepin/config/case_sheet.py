"""Written cases as CSV: a row a case, and a column for each variable and each assertion."""

import io
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tracepin.config.case_file import MAX_CASES, WrittenCase
from tracepin.config.expectations import CEILINGS, OPTIONS, SWITCHES, Rule
from tracepin.errors import UsageError
from tracepin.files import FileError, read_bytes
from tracepin.model.chat import ShapeError
from tracepin.model.settings import describe
from tracepin.sheets import Sheet, column_name
from tracepin.traces.formats.cells import number_in

FIELDS = ("name", "input", "tags", "stratum", "smoke")
REMARKS = ("note", "notes", "remarks", "comment", "comments", "description")
CHECKS = {name: name for name in Rule.model_fields if name not in OPTIONS} | {
    "contain": "contains",
    "exclude": "excludes",
    "not_contain": "excludes",
    "match": "matches",
    "never_match": "never_matches",
    "call": "calls",
    "never_call": "never_calls",
    "meet": "criterion",
}
LISTS = ("tags", "contains_any", "calls", "never_calls", "calls_in_order")
SWITCH_WORDS = dict.fromkeys(("yes", "y", "true", "1", "x"), True) | dict.fromkeys(("no", "n", "false", "0"), False)
ASSERTING = re.compile(r"(must|should)_(.+)")

Column = tuple[str, str]  # a field, `variables`, `must` or `should`; and which


def read_sheet(path: Path, placeholders: Collection[str]) -> Iterator[tuple[int, WrittenCase]]:
    """Read a sheet's cases, each with its line number."""
    data = read_bytes(path)
    try:
        text = io.StringIO(data.decode(json.detect_encoding(data)), newline=None)
    except UnicodeDecodeError:
        raise FileError(path, "the text is not UTF-8; save the file as CSV UTF-8") from None
    known = {*FIELDS, *map(column_name, placeholders)}
    sheet = Sheet(text, lambda names: any(name in known or _is_check(name) for name in names))
    if not sheet.headings:
        raise FileError(
            path, "there is no header row; name the columns name, input and an assertion such as `must contain`"
        )
    line, number = sheet.header_line, 0
    try:
        columns = _columns(sheet.headings, placeholders)
        for number, (line, row) in enumerate(sheet.rows(), 1):
            if isinstance(row, str):
                raise ShapeError(row)
            if number > MAX_CASES:
                raise ShapeError(f"it has over {MAX_CASES:,} cases; split it")
            yield line, WrittenCase.model_validate({"name": f"case {number}"} | _case(columns, row, sheet.delimiter))
    except ValueError as error:
        problem = describe(error) if isinstance(error, ValidationError) else str(error)
        raise FileError(path, problem, line) from None
    if not number:
        raise UsageError(f"{path} has no case under its header; add a row")


def _is_check(name: str) -> bool:
    return bool((asserting := ASSERTING.fullmatch(name)) and asserting[2] in CHECKS)


def _columns(headings: list[str], placeholders: Collection[str]) -> list[Column | None]:
    variables = {column_name(name): name for name in placeholders}
    columns: list[Column | None] = []
    for heading in map(str.strip, headings):
        name = column_name(heading)
        level, _, check = name.partition("_")
        if _is_check(name):
            columns.append((level, CHECKS[check]))
        elif name and [*map(column_name, headings)].count(name) > 1:
            raise ShapeError(f"two columns are headed {heading!r}; rename or remove one")
        elif name in FIELDS or name in variables:
            is_variable = name in variables and name != "input"
            columns.append(("variables", variables[name]) if is_variable else (name, name))
        elif name in REMARKS:
            columns.append(None)
        elif not name:
            columns.append(("", ""))
        else:
            raise ShapeError(
                f"the column {heading!r} is not a placeholder of the prompt, one of {', '.join(FIELDS)} and notes, "
                "or an assertion such as `must contain` or `should meet`; rename or remove it"
            )
    return columns


def _case(columns: list[Column | None], row: list[str], delimiter: str) -> dict[str, Any]:
    case: dict[str, Any] = {"variables": {}, "must": [], "should": []}
    for column, cell in zip(columns, row, strict=False):
        if column is None or not cell:
            continue
        part, key = column
        if not part:
            raise ShapeError(f"{cell[:40]!r} is in a column with no heading; give it one")
        if part == "variables":
            case[part][key] = cell
        elif part == key:
            case[key] = _value(key, cell, delimiter)
        elif (value := _value(key, cell, delimiter)) is not False:
            case[part].append({key: value})
    return case


def _value(key: str, cell: str, delimiter: str) -> Any:
    try:
        if key in (*SWITCHES, "smoke"):
            return SWITCH_WORDS[cell.lower()]
        if key in (*CEILINGS, "similar"):
            return number_in(cell, is_count=key in CEILINGS, delimiter=delimiter)
    except (KeyError, ShapeError) as error:
        problem = error if isinstance(error, ShapeError) else "is not yes or no; write one of them"
        raise ShapeError(f"{key} {cell[:40]!r} {problem}") from None
    return [each.strip() for each in re.split(r"[,;|\n]", cell) if each.strip()] if key in LISTS else cell
