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
HALF_OF_BATCH = (
    "this is half of a batch job; join each request to its response by custom_id or key, "
    'and write them on one line as "request" and "response"'
)


def read_known_records(source: Source) -> Iterator[Record | Unreadable]:
    """Yield a source's records. Faults are held back until a record in a known format shows them to be exceptions."""
    records = read_records(source)
    held: list[Unreadable] = []
    found = None  # the first JSON value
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
            found = found or record
            held.append(Unreadable(record.line, f"the record is {what}, which is in no known format; remove it"))
    if found:
        yield Unreadable(found.line, _unknown(found.value, len(held) - 1), is_whole_file=True)
    elif held:
        yield Unreadable(held[0].line, _summary(held), is_whole_file=True)


def _unknown(first: Any, other_count: int) -> str:
    """Give one message for a file of JSON in no known format."""
    match first:
        case {"custom_id": _} | {"key": _, "response": _}:
            return HALF_OF_BATCH
    others = f", and none of the {other_count:,} other records is known either" if other_count else ""
    return f"the format is not recognised: this is {described(first)}{others}; {FORMATS}"


def _is_known(value: Any) -> bool:
    return bool(cloud_logs.entries_in(value) is not None or spans_in(value) is not None or reader_of(value))


def _entries(record: Record | Unreadable) -> list[Record | Unreadable]:
    if isinstance(record, Unreadable) or (entries := cloud_logs.entries_in(record.value)) is None:
        return [record]
    return [Record(record.line, entry, record.size // len(entries)) for entry in entries]


def _summary(faults: list[Unreadable]) -> str:
    """Give one message for a file of which nothing could be parsed."""
    first = faults[0].problem
    if len(faults) > 1:
        return f"{first}. None of its {len(faults):,} records could be read; {FORMATS}"
    return f"{first}; {FORMATS}" if first == NO_HEADER else first
