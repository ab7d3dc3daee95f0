"""What `traces list`, `traces show` and `sql` print."""

import csv
import json
import sys
from itertools import islice
from typing import Any

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.case import case_name
from tracepin.model.chat import text_of
from tracepin.model.trace import Trace, turns_of
from tracepin.services.erase import Filter
from tracepin.store import traces
from tracepin.store.database import Database
from tracepin.store.dataset import Rows
from tracepin.text import counted, truncate
from tracepin_console.reports.text import in_full, inert, message_lines, one_line, print_section, table, terminal

MAX_TABLE_ROWS, OPENING_CHARS = 1000, 50


def show_traces(database: Database, chosen: Filter, limit: int) -> None:
    with database.read() as connection:
        ids = list(chosen.trace_ids(database, connection))
        rows = [_summary(trace) for trace in traces.load(connection, ids[:limit])]
    console, columns = terminal(), ("id", "started (UTC)", "model", "turns", "gaps", "asked")
    if ids:
        console.print(table(columns, rows, numbers=("turns", "gaps")))
    console.print(f"{len(rows):,} of {counted(len(ids), 'trace')}.")


def _summary(trace: Trace) -> list[str]:
    request = trace.calls[0].request
    asked = " ".join(next((text_of(each) for each in request["messages"] if each["role"] == "user"), "").split())
    started = f"{trace.started_at:%Y-%m-%d %H:%M}" if trace.started_at else "-"
    counts = str(len(turns_of(trace))), str(len(trace.gaps) or "")
    return [trace.id, started, request.get("model") or "-", *counts, truncate(asked, OPENING_CHARS)]


def show_trace(database: Database, chosen: Filter) -> None:
    with database.read() as connection:
        found = list(traces.load(connection, map(codec.as_name, chosen.ids)))
    if not found:
        raise UsageError("there is no such trace; `tracepin traces list` shows their ids")
    console, trace = terminal(), found[0]
    console.print(one_line(trace.id, "bold"))
    facts = {
        "started": trace.started_at,
        "source": trace.source,
        "metadata": trace.metadata and codec.encode_text(trace.metadata),
    }
    lines = [f"{name}: {value}" for name, value in facts.items() if value] + [f"note: {note}" for note in trace.notes]
    lines += [f"failed call: {call.error}" for call in trace.calls if call.error]
    console.print(in_full("\n".join(lines)), soft_wrap=True)
    shown: list[Any] = []
    for turn in turns_of(trace):
        request = turn.calls[-1].request
        messages = [*request["messages"], *turn.responses[-1:]]
        new = messages[len(shown) :] if messages[: len(shown)] == shown else messages
        lines = [line for message in new for line in message_lines(message)] + [f"GAP: {gap}" for gap in turn.gaps]
        print_section(
            console, f"{case_name(trace.id, turn.number)}, on {request.get('model') or 'no recorded model'}", lines
        )
        shown = messages


def write_rows(rows: Rows, form: str) -> None:
    if form == "jsonl":
        sys.stdout.writelines(
            json.dumps(dict(zip(rows.columns, row, strict=True)), default=str) + "\n" for row in rows.values
        )
    elif form == "csv":
        writer = csv.writer(sys.stdout)
        writer.writerow(map(inert, rows.columns))
        writer.writerows(map(inert, row) for row in rows.values)
    else:
        shown = [["" if value is None else str(value) for value in row] for row in islice(rows.values, MAX_TABLE_ROWS)]
        terminal().print(table(map(codec.as_name, rows.columns), shown))
        if next(rows.values, None) is not None:
            terminal().print(f"Only the first {MAX_TABLE_ROWS:,} rows are shown; --format csv gives them all.")
