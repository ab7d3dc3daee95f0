"""Read numbers and times as spreadsheets write them. A cell that could mean two things is refused."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from dateutil.parser import parse

from tracepin.model.chat import ShapeError, read_number
from tracepin.times import in_utc
from tracepin.traces.formats.fields import start_of

GROUPING = re.compile(r"(?<=\d)[\s'’](?=\d{3})")
GROUPED = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,])\d{3}(?P<more>(?:(?P=mark)\d{3})*)(?P<fraction>(?!(?P=mark))[.,]\d+)?")
HAS_YEAR = re.compile(r"\b\d{4}\b|^(?:[0-2]?\d|3[01])([/.-])\w+\1\d\d\b")
YEAR_FIRST = re.compile(r"\d{4}\b")
DOTTED = re.compile(r"\d\d?\.\d\d?\.")  # wherever dates are written so, the day comes first
NAMED_OFFSET = re.compile(r":\d.*[A-Za-z](?<![AaPp][Mm])[+-]")  # dateutil would read `GMT+2` as two hours behind
# dateutil fills what a date lacks from a default, so only a whole date reads the same under both of these.
DEFAULT_DATES = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 20, tzinfo=UTC))
MAX_TIME_CHARS = 100
TIME_REMEDY = "format the column as 2026-12-31 09:30"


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
    time = _whole_time(text, day_first=not YEAR_FIRST.match(text))
    if not DOTTED.match(text) and time != _whole_time(text, day_first=False):
        raise ShapeError(f"could be day first or month first; {TIME_REMEDY}")
    return time.isoformat()


def _whole_time(text: str, *, day_first: bool) -> datetime:
    """Parse a time with dateutil, and refuse it if dateutil would have to guess any of its date or its zone."""
    if len(text) <= MAX_TIME_CHARS and HAS_YEAR.search(text) and not NAMED_OFFSET.search(text):
        with suppress(ValueError, ArithmeticError):
            one, other = (parse(text, default=date, dayfirst=day_first, tzinfos=_offset) for date in DEFAULT_DATES)
            if one == other:
                return in_utc(one)
    raise ShapeError(f"is not a time; {TIME_REMEDY}")


def _offset(zone_name: str | None, seconds: int | None) -> int:
    if zone_name and seconds is None:
        raise ValueError("a zone's name, such as CST, may stand for several offsets")
    return seconds or 0
