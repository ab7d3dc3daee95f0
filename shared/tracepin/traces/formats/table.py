"""CSV with named columns: each row becomes a record that `read_trace` takes."""

import re
from collections.abc import Iterator
from typing import Any, TextIO

from tracepin.apis import exchange, streams
from tracepin.apis.reading import non_null
from tracepin.codec import unwrapped
from tracepin.model.chat import NUMERIC_PARAMETERS, ShapeError
from tracepin.sheets import DELIMITERS, HEADER_WITHIN_LINES, Sheet, column_name, delimiter_of_header
from tracepin.traces.formats.cells import number_in, time_in

SPELLINGS = {
    "input": "input prompt question query request user_input user_message user_prompt request_body",
    "output": "output response answer completion reply assistant assistant_message assistant_response actual_output"
    " response_body",
    "messages": "messages conversation",
    "system_prompt": "system_prompt system system_message instructions",
    "context": "context contexts retrieved_context retrieved_contexts retrieval_context",
    "model": "model model_name",
    "id": "id",
    "session_id": "session_id conversation_id thread_id session",
    "timestamp": "timestamp created_at start_time started_at datetime date",
    "latency_ms": "latency_ms duration_ms response_time_ms",
    "input_tokens": "input_tokens prompt_tokens",
    "output_tokens": "output_tokens completion_tokens",
    "tokens_used": "tokens_used total_tokens",
}
FIELDS = {spelling: field for field, spellings in SPELLINGS.items() for spelling in spellings.split()}
COUNTS = ("input_tokens", "output_tokens", "tokens_used", "max_tokens", "max_completion_tokens", "seed")
NUMBERS = (*COUNTS, *NUMERIC_PARAMETERS, "latency_ms")
JSON_LISTS = ("messages", "tools", "tool_calls")
ABSENT = ("null", "none", "nan", "n/a", "na", "#n/a", "-", "\\n")
# These columns mark the exports of Phoenix, Braintrust and Vertex AI, whose rows are read as their JSON is.
EXPORT_COLUMNS = {"context.span_id", "span_attributes", "root_span_id", "full_request"}
NO_HEADER = "there is no header row; name the columns input and output, or messages"


def looks_like_table(opening: str) -> bool:
    """Say whether a file's opening looks like CSV. Pass a few lines, since a title may stand above the header."""
    lines = opening.splitlines()[:HEADER_WITHIN_LINES]
    for line in lines:
        if line.lstrip().startswith(("{", "[")) or '":' in line:
            return False
        if delimiter_of_header(line, _is_header):
            return True
    return any(mark in line for line in lines[:1] for mark in DELIMITERS)


def read_rows(text: TextIO) -> Iterator[tuple[int, dict[str, Any] | str]]:
    """Yield the number of each row's first line, with the row's record or a message that says what is wrong."""
    if not (sheet := Sheet(text, _is_header)).headings:
        yield 1, NO_HEADER
        return
    if not EXPORT_COLUMNS.isdisjoint(sheet.headings):
        for line, row in sheet.rows():
            cells = zip(sheet.headings, row, strict=False)
            yield line, row if isinstance(row, str) else {name: cell or None for name, cell in cells}
        return
    try:
        columns = _columns(sheet.headings)
    except ShapeError as error:
        yield sheet.header_line, str(error)
        return
    for line, row in sheet.rows():
        yield line, row if isinstance(row, str) else _record_or_problem(columns, row, sheet.delimiter)


def _is_header(names: set[str]) -> bool:
    fields = {FIELDS.get(name) for name in names}
    is_export = not names.isdisjoint(map(column_name, EXPORT_COLUMNS))
    return is_export or {"input", "output"} <= fields or "messages" in fields


def _columns(header: list[str]) -> list[str]:
    """Map headings to fields. A field's own name wins over its other spellings, which then stay metadata."""
    names = [column_name(heading) for heading in header]
    columns = [name if FIELDS.get(name) in names else FIELDS.get(name, name) for name in names]
    for column in filter(None, columns):
        if columns.count(column) > 1:
            rivals = " and ".join(repr(header[n].strip()) for n, other in enumerate(columns) if other == column)
            raise ShapeError(f"the columns {rivals} could each be the {column}; rename one")
    return columns


def _record_or_problem(columns: list[str], row: list[str], delimiter: str) -> dict[str, Any] | str:
    cells: dict[str, Any] = {}
    for column, cell in zip(columns, row, strict=False):
        try:
            cells[column] = _value(column, cell, delimiter) if column and cell else None
        except ShapeError as error:
            return f"{column} {cell[:40]!r} {error}"
    cells = non_null(dict(sorted(cells.items())))  # a row's id must not depend on the order of the columns
    if "messages" not in cells and "input" not in cells:
        return "the row has no input; fill it in or remove the row"
    if cells.keys().isdisjoint(("messages", "output", "tool_calls", "error")):
        return "the row has no output; fill it in or remove the row"
    return _record(cells)


def _value(column: str, cell: str, delimiter: str) -> Any:
    if column in (*NUMBERS, *JSON_LISTS, "timestamp", "score", "error", "model") and cell.lower() in ABSENT:
        return None
    if column in NUMBERS or (column == "score" and re.fullmatch(r"-?\d+([.,]\d+)?", cell)):
        return number_in(
            cell.removesuffix("ms") if column == "latency_ms" else cell, is_count=column in COUNTS, delimiter=delimiter
        )
    if column == "timestamp":
        return time_in(cell)
    if column in JSON_LISTS and not isinstance(unwrapped(cell), list):
        raise ShapeError("is not a JSON list; write it as JSON, with double quotes, and check that it is whole")
    return unwrapped(cell) if column in (*JSON_LISTS, "context", "metadata", "tags") else cell


def _record(cells: dict[str, Any]) -> dict[str, Any]:
    def take(*columns: str) -> dict[str, Any]:
        return {column: cells.pop(column) for column in columns if column in cells}

    asked, answer = unwrapped(cells.get("input")), unwrapped(cells.get("output"))
    if isinstance(asked, dict) and (exchange.api_of_response(answer) or streams.is_event_text(answer)):
        return non_null(cells, but=("input", "output")) | {"request": asked, "response": answer}
    match asked, answer:
        case [{"role": _}, *_], [{"message": dict()}, *_] | {"role": "assistant"}:  # Braintrust's, without its ids
            return cells
    tokens = take("input_tokens", "output_tokens")
    if "messages" in cells and "input" not in cells and "output" not in cells:
        prompt = {"system": cells.pop("system_prompt")} if "system_prompt" in cells else {}
        return cells | prompt | ({"usage": tokens} if tokens else {})
    request = take("input", "context") | {"config": take("model", "system_prompt", "tools", *NUMERIC_PARAMETERS)}
    if isinstance(asked, list) or (isinstance(asked, dict) and "messages" in asked):
        request["input"] = asked
    if "messages" in cells:
        said = [{"role": "user", "content": request["input"]}] if "input" in request else []
        request["input"] = [*cells.pop("messages"), *said]
    response = take("output", "tool_calls", "latency_ms", "tokens_used") | ({"tokens_used": tokens} if tokens else {})
    return cells | {"request": request, "response": response}
