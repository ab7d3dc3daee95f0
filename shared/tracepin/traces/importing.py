"""Stream files into the store, in batches, losing nothing to a bad record."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tracepin.codec import as_name
from tracepin.store import traces
from tracepin.store.database import Database
from tracepin.traces.audit import mark_gaps
from tracepin.traces.formats import read_trace
from tracepin.traces.records import Unreadable, find_files, read_records
from tracepin.traces.redaction import Redactor
from tracepin.traces.schema import Trace

BATCH_TRACES, BATCH_CHARS = 500, 4 * 2**20


@dataclass
class Imported:
    stored: Counter[traces.Stored] = field(default_factory=Counter)
    with_gaps: int = 0
    first_gap: str | None = None
    skipped: int = 0


def import_files(
    database: Database, paths: Iterable[Path], on_bad_record: Callable[[str], None], redactor: Redactor | None = None
) -> Imported:
    imported = Imported()

    def skip(path: Path, fault: Unreadable) -> None:
        imported.skipped += 1
        on_bad_record(f"{path}, line {fault.line}: {fault.problem}")

    for batch in _batches(find_files(paths), skip):
        if redactor:
            for trace in batch:
                redactor.trace(trace)
        with database.write() as connection:
            imported.stored.update(traces.add(connection, batch))
        for gaps in filter(None, (trace.gaps for trace in batch)):
            imported.with_gaps += 1
            imported.first_gap = imported.first_gap or as_name(gaps[0])
    return imported


def _batches(files: list[Path], skip: Callable[[Path, Unreadable], None]) -> Iterator[list[Trace]]:
    batch: list[Trace] = []
    size = 0
    for path in files:
        for record in read_records(path):
            if isinstance(record, Unreadable):
                skip(path, record)
                continue
            try:
                trace = read_trace(record.value)
            except (ValueError, OverflowError) as error:
                skip(path, Unreadable(record.line, f"{error}; correct or remove the record"))
                continue
            mark_gaps(trace)
            batch.append(trace)
            size += record.size
            if len(batch) >= BATCH_TRACES or size >= BATCH_CHARS:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch
