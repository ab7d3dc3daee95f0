"""Read the records of a file that is to be imported. A file in no known format gets one message, not one a line."""

from collections.abc import Iterator
from typing import Any

from tracepin.traces.formats import cloud_logs, described, reader_of
from tracepin.traces.formats.table import NO_HEADER
from tracepin.traces.records import Record, Unreadable, read_records
from tracepin.traces.sources import Source
from tracepin.traces.spans.envelopes import spans_in

FORMATS = (
    "tracepin reads conversation logs (messages), ShareGPT (conversations), request logs (request and response) of "
    "OpenAI, Anthropic, Gemini and Bedrock, Bedrock's invocation logs, Vertex AI's logging rows, "
    "CSV (input and output), OTLP, OpenTelemetry's console output, "
    "and exports of Jaeger, Phoenix, Braintrust, Langfuse, LangSmith and MLflow"
)


def read_known_records(source: Source) -> Iterator[Record | Unreadable]:
    """Yield a source's records. Faults are held back until a record in a known format shows them to be exceptions."""
    records = read_records(source)
    held: list[Unreadable] = []
    found = None  # what the first JSON value was
    for record in records:
        if isinstance(record, Unreadable):
            held.append(record)
        elif _is_known(record.value):
            yield from held
            yield from _entries(record)
            yield from (entry for later in records for entry in _entries(later))
            return
        else:
            what = described(record.value)
            found = found or Unreadable(record.line, what)
            held.append(Unreadable(record.line, f"the record is {what}, which is in no known format; remove it"))
    if found:
        others = f", and none of the {len(held) - 1:,} other records is known either" if len(held) > 1 else ""
        yield Unreadable(found.line, f"the format is not recognised: this is {found.problem}{others}; {FORMATS}")
    elif held:
        yield _summary(held)


def _is_known(value: Any) -> bool:
    return bool(cloud_logs.entries_in(value) is not None or spans_in(value) is not None or reader_of(value))


def _entries(record: Record | Unreadable) -> list[Record | Unreadable]:
    if isinstance(record, Unreadable) or (entries := cloud_logs.entries_in(record.value)) is None:
        return [record]
    return [Record(record.line, entry, record.size // len(entries)) for entry in entries]


def _summary(faults: list[Unreadable]) -> Unreadable:
    """Give one message for a file of which nothing could be parsed."""
    first = faults[0]
    if len(faults) > 1:
        return Unreadable(first.line, f"{first.problem}. None of its {len(faults):,} records could be read; {FORMATS}")
    return Unreadable(first.line, f"{first.problem}; {FORMATS}") if first.problem == NO_HEADER else first
