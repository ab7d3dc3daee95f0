"""Read labelled pairs from JSON or CSV, plain or gzip, with any judges' verdicts that the file records."""

import io
import re
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.calibration import LabelledPair, Verdicts
from tracepin.model.case import Case, Reference
from tracepin.model.chat import Message, ShapeError, read_messages
from tracepin.model.judge import Preference
from tracepin.sheets import SHEET_SUFFIXES, Sheet
from tracepin.traces.formats.table import NO_HEADER
from tracepin.traces.records import INFLATES, NOT_UTF8, Unreadable, read_records
from tracepin.traces.sources import InflatesTooFar, Source, unpacked

MAX_PAIRS = 50_000
SPELLINGS = {
    "id": "id",
    "input": "input prompt question instruction",
    "messages": "messages conversation",
    "system_prompt": "systemprompt system",
    "context": "context",
    "output_1": "output1 outputa answer1 answera response1 responsea first",
    "output_2": "output2 outputb answer2 answerb response2 responseb second",
    "label": "label",
    "recorded_judges": "recordedjudges",
}
FIELDS = {spelling: field for field, spellings in SPELLINGS.items() for spelling in spellings.split()}
LABEL_SPELLINGS: dict[Preference, str] = {
    "a_better": "1|1.0|1,0|a|first|a better|first better",
    "b_better": "2|2.0|2,0|b|second|b better|second better",
    "equivalent": "equivalent|tie|equal|same",
    "different": "different",
}
LABELS = {spelling: label for label, spellings in LABEL_SPELLINGS.items() for spelling in spellings.split("|")}
ORDERS = ("winner", "winner_swapped")
Fields = list[tuple[str, Any]]


def read_pairs(path: Path, recorded: str | None = None) -> tuple[list[LabelledPair], list[Verdicts]]:
    """Read the pairs, and the verdicts of the judge `recorded`. A bad row would skew them, so it refuses the file."""
    pairs: list[LabelledPair] = []
    verdicts, lines = [], dict[str, int]()
    for line, fields in _rows(path):
        if len(pairs) == MAX_PAIRS:
            raise UsageError(f"{path} is over the limit of {MAX_PAIRS:,} pairs; take a sample")
        try:
            row = _known(fields)
            pairs.append(_pair(row, line))
            digest = pairs[-1].digest
            if digest in lines:
                raise ShapeError(f"it repeats the pair on line {lines[digest]}, which would count twice; remove one")
            lines[digest] = line
            if recorded is not None:
                verdicts.append(_recorded(row, fields, recorded))
        except ShapeError as error:
            raise UsageError(f"{path}, line {line}: {error}") from None
    if not pairs:
        raise UsageError(f"{path} holds no pairs; each needs input, output_1, output_2 and label")
    return pairs, verdicts


def _is_header(headings: set[str]) -> bool:
    return {"output_1", "output_2"} <= {FIELDS.get(_plain_name(heading)) for heading in headings}


def _known(fields: Fields) -> dict[str, Any]:
    row: dict[str, Any] = {}
    headings: dict[str, str] = {}
    for heading, value in fields:
        if (field := FIELDS.get(_plain_name(heading))) and value is not None:
            if field in row:
                raise ShapeError(f"{headings[field]!r} and {heading!r} could each be the {field}; rename one")
            row[field], headings[field] = value, heading
    return row


def _pair(row: dict[str, Any], line: int) -> LabelledPair:
    for field in ("output_1", "output_2", "label"):
        if field not in row:
            raise ShapeError(f"it has no {field}; a pair needs input, output_1, output_2 and label")
    name = str(row.get("id", "")).strip() or f"line {line}"
    case = Case(codec.as_name(name), {"messages": _messages(row)}, Reference([], None))
    return LabelledPair(case, _text(row, "output_1"), _text(row, "output_2"), _label(row["label"], "label"))


def _text(row: dict[str, Any], field: str) -> str:
    value = row.get(field, "")
    return value.strip() if isinstance(value, str) else codec.encode_text(value)


def _messages(row: dict[str, Any]) -> list[Message]:
    if isinstance(row.get("input"), list) and "messages" not in row:
        row = row | {"messages": row["input"], "input": ""}
    try:
        said = read_messages(codec.unwrapped(row.get("messages") or []))
    except ShapeError as error:
        raise ShapeError(f"{error}; write the conversation as a JSON list of chat messages") from None
    if asked := _text(row, "input"):
        said.append({"role": "user", "content": asked})
    if not said:
        raise ShapeError("it has no input; give the question that the two outputs answer")
    instructions = filter(None, (_text(row, "system_prompt"), _text(row, "context")))
    return [*({"role": "system", "content": text} for text in instructions), *said]


def _label(given: Any, field: str) -> Preference:
    """Read a label. 0 is refused, since some data sets mean a tie by it, and others the first answer."""
    if (label := LABELS.get(" ".join(str(given).lower().replace("_", " ").split()))) is None:
        raise ShapeError(f"the {field} {str(given)[:40]!r} is not known; write 1, 2, equivalent or different")
    return label


def _recorded(row: dict[str, Any], fields: Fields, judge: str) -> Verdicts:
    """Read a judge's verdicts from `recorded_judges`, or from the columns `NAME winner` and `NAME winner_swapped`."""
    judges = codec.unwrapped(row.get("recorded_judges"))
    judges = judges if isinstance(judges, dict) else {}
    if not isinstance(own := judges.get(judge), dict):
        own = {
            order: value
            for heading, value in fields
            for order in ORDERS
            if _plain_name(heading).removeprefix("recordedjudges") == _plain_name(judge + order)
        }
    if not own.keys() >= set(ORDERS):
        others = ", ".join(sorted(judges.keys() - {judge})[:20])
        remedy = f"the others are {others}" if others else "add both under recorded_judges"
        raise ShapeError(f"it has no winner and winner_swapped of {judge!r}; {remedy}")
    return Verdicts(*(None if own[order] in (None, "") else _label(own[order], order) for order in ORDERS))


def _plain_name(heading: str) -> str:
    """Normalise a heading, so that `Output 1`, `output_1` and `output1` are one name."""
    return re.sub(r"[\W_]+", "", heading).lower()


def _rows(path: Path) -> Iterator[tuple[int, Fields]]:
    """Give each row's first line number, and its fields with their names."""
    if not path.name.lower().removesuffix(".gz").endswith(SHEET_SUFFIXES):
        yield from _json_rows(path)
        return
    try:
        with path.open("rb") as file:
            yield from _csv_rows(path, Sheet(io.TextIOWrapper(unpacked(file), "utf-8-sig"), _is_header))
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
            raise UsageError(f"{path}, line {record.line}: the line is not a JSON object; write one pair per line")
        yield record.line, list(record.value.items())


def _csv_rows(path: Path, sheet: Sheet) -> Iterator[tuple[int, Fields]]:
    if not sheet.headings:
        raise UsageError(f"{path}: there is no header row; name the columns input, output_1, output_2 and label")
    for line, row in sheet.rows():
        if isinstance(row, str):
            raise UsageError(f"{path}, line {line}: {row}")
        yield line, list(zip(sheet.headings, row, strict=False))
