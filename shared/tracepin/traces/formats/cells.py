"""Read numbers and times as spreadsheets write them. A cell that could mean two things is refused."""

import re
from contextlib import suppress
from datetime import datetime

from tracepin.model.chat import ShapeError, read_number
from tracepin.times import in_utc
from tracepin.traces.formats.fields import start_of

GROUPING = re.compile(r"(?<=\d)[\s'’](?=\d{3})")
GROUPED = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,])\d{3}(?P<more>(?:(?P=mark)\d{3})*)(?P<fraction>(?!(?P=mark))[.,]\d+)?")
DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d\d)\b")
DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y", "%d-%b-%y")
CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z")


def number_in(cell: str, *, is_count: bool, delimiter: str) -> float:
    text = GROUPING.sub("", cell.strip()).removeprefix("+")
    if grouped := GROUPED.fullmatch(text):
        if is_count or grouped["more"] or grouped["fraction"]:
            text = text.replace(grouped["mark"], "")
        elif (grouped["mark"], delimiter) != (".", ","):
            raise ShapeError("could be a decimal or thousands; save the column with no thousands separator")
    if (number := read_number(text.replace(",", "."))) is None:
        raise ShapeError("is not a number; write it in digits alone")
    return int(number) if number == int(number) else number


def time_in(cell: str) -> str:
    """Read the time in a cell, and give it as ISO 8601."""
    text = cell.removesuffix(" UTC")
    if time := start_of({"timestamp": text})[1]:
        return time.isoformat()
    if found := DAY_AND_MONTH.match(text):
        day, month, year = int(found[1]), int(found[3]), found[4].rjust(4, "x").replace("xx", "20")
        if found[2] != "." and day != month and max(day, month) <= 12:
            raise ShapeError("could be day first or month first; format the column as 2026-12-31 09:30")
        day, month = (month, day) if month > 12 else (day, month)
        text = f"{year}-{month}-{day}{text[found.end() :]}"
    for layout in (date + clock for date in DATES for clock in CLOCKS):
        with suppress(ValueError, OverflowError):
            return in_utc(datetime.strptime(text.replace(",", ""), layout)).isoformat()  # noqa: DTZ007
    raise ShapeError("is not a time; format the column as 2026-12-31 09:30")
