"""Read, redact and store records of any kind in batches, for files and the server alike. A bad one loses no other."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tracepin import codec
from tracepin.codec import as_name
from tracepin.model.trace import Trace
from tracepin.services.assemble import AssembledTrace, assemble
from tracepin.store import traces
from tracepin.store.database import ERASURE_LOCK, Database, lock
from tracepin.store.staging import Groups
from tracepin.store.traces import SaveResult
from tracepin.traces.audit import mark_gaps
from tracepin.traces.formats import read_trace
from tracepin.traces.recognition import read_known_records
from tracepin.traces.records import TOO_DEEP, Unreadable
from tracepin.traces.redaction import KnownValues, Redactor
from tracepin.traces.released_gaps import as_released
from tracepin.traces.sources import Source, find_sources
from tracepin.traces.spans.envelopes import spans_in
from tracepin.traces.spans.reading import read_span
from tracepin.traces.spans.span_record import SpanRecord

FULL_COUNT, FULL_CHARS = 500, 4 * 2**20
TRACES_REMEMBERED = 100_000


class Intake:
    """Holds what has been read and redacted, until `store` writes it in one transaction."""

    def __init__(self, database: Database, redactor: Redactor | None) -> None:
        self._database, self._redactor = database, redactor
        self._whole: list[Trace] = []
        self._groups: Groups = defaultdict(list)
        self._chars = 0
        self._learnt = KnownValues()
        self.spans = 0  # read so far, of whatever kind

    @property
    def is_full(self) -> bool:
        return len(self._whole) + len(self._groups) >= FULL_COUNT or self._chars >= FULL_CHARS

    def add(self, record: Any, size: int, on_problem: Callable[[str], None]) -> None:
        """Read and redact one record. A bad span is reported, and the record's other spans are kept."""
        self._chars += size
        with _reporting(on_problem, "the record"):
            if (spans := spans_in(record)) is None:
                self._add_trace(read_trace(record))
            for span in spans or ():
                self.spans += 1
                with _reporting(on_problem, f"the span {span.span_id[:40]}".strip()):
                    if span_record := read_span(span):
                        self._add_span(span_record)

    def store(self) -> list[AssembledTrace]:
        whole, groups = self._whole, self._groups
        self._whole, self._groups, self._chars = [], defaultdict(list), 0
        if not (whole or groups):
            return []
        # What one call of a conversation gave away must go from its other calls too, or they would no longer chain.
        learnt, self._learnt = self._learnt, KnownValues()
        if self._redactor and learnt:
            for span_record in chain.from_iterable(groups.values()):
                _change(span_record, partial(self._redactor.spread, learnt=learnt))
        with self._database.write() as connection:
            lock(connection, ERASURE_LOCK, shared=True)
            assembled = assemble(connection, groups) if groups else []
            return assembled + list(map(AssembledTrace, whole, traces.add(connection, whole) if whole else ()))

    def _add_trace(self, trace: Trace) -> None:
        group_id = _line_id(trace) if trace.partial and len(trace.calls) == 1 else None
        mark_gaps(trace)
        learnt = self._redactor.trace(trace) if self._redactor else KnownValues()
        if group_id:
            self._learnt.update(learnt)
            self._groups[group_id].append(_as_span_record(trace, group_id))
        else:
            self._whole.append(trace)

    def _add_span(self, span_record: SpanRecord) -> None:
        group_id = codec.fingerprint(span_record.trace_id)
        if redactor := self._redactor:
            _change(span_record, lambda trace: self._learnt.update(redactor.trace(trace)))
        self._groups[group_id].append(span_record)


@dataclass
class Imported:
    stored: Counter[SaveResult] = field(default_factory=Counter)
    gaps: Counter[str] = field(default_factory=Counter)  # traces, by their first gap
    skipped: int = 0  # bad records, and files of which nothing could be read
    skipped_files: int = 0
    spans: int = 0
    _counted: dict[str, tuple[SaveResult, str | None]] = field(default_factory=dict)

    @property
    def with_gaps(self) -> int:
        return self.gaps.total()

    @property
    def first_gap(self) -> str | None:
        return next(iter(+self.gaps), None)

    def count(self, outcome: AssembledTrace) -> None:
        """Count a stored trace. One that is assembled over several batches counts once, in its final form."""
        stored, gap = outcome.stored, next(map(as_name, outcome.trace.gaps), None)
        for earlier in filter(None, (self._counted.pop(trace_id, None) for trace_id in outcome.replaces or ())):
            self._tally(*earlier, -1)
            stored = stored if earlier[0] is SaveResult.KNOWN else earlier[0]
        self._tally(stored, gap, 1)
        if outcome.replaces is not None:
            if len(self._counted) >= TRACES_REMEMBERED:
                self._counted.clear()
            self._counted[outcome.trace.id] = stored, gap

    def _tally(self, stored: SaveResult, gap: str | None, step: int) -> None:
        self.stored[stored] += step
        if gap:
            self.gaps[gap] += step


def import_files(
    database: Database,
    places: Iterable[Path | str],
    on_bad_record: Callable[[str], None],
    redactor: Redactor | None = None,
) -> Imported:
    return import_sources(database, find_sources(places), on_bad_record, redactor)


def import_sources(
    database: Database, sources: Iterable[Source], on_bad_record: Callable[[str], None], redactor: Redactor | None
) -> Imported:
    imported, intake = Imported(), Intake(database, redactor)

    def skip(source: Source, line: int, problem: str) -> None:
        imported.skipped += 1
        on_bad_record(f"{source.name}, line {line}: {problem}")

    def store() -> None:
        for outcome in intake.store():
            imported.count(outcome)

    for source in sources:
        for record in read_known_records(source):
            if isinstance(record, Unreadable):
                skip(source, record.line, record.problem)
                imported.skipped_files += record.is_whole_file
                continue
            intake.add(record.value, record.size, partial(skip, source, record.line))
            if intake.is_full:
                store()
    store()
    imported.stored, imported.spans = +imported.stored, intake.spans
    return imported


def _change(record: SpanRecord, change: Callable[[Trace], None]) -> None:
    """Apply a change that works on traces to a span record."""
    trace = Trace(record.trace_id, [record.as_call()], metadata=record.metadata, redacted=record.redacted)
    change(trace)
    record.take_content(trace.calls[0])
    record.trace_id, record.metadata, record.redacted = trace.id, trace.metadata, trace.redacted


def _line_id(line: Trace) -> str:
    """Digest a line of a request log. It must get the same id whenever it is imported, by any version."""
    calls = [replace(call, gaps=list(map(as_released, call.gaps))) for call in line.calls]
    return codec.fingerprint([line.id, line.started_at, calls])


def _as_span_record(line: Trace, key: str) -> SpanRecord:
    [call] = line.calls
    span_record = SpanRecord(
        "logged",
        key,
        line.id,
        start_ns=round(line.started_at.timestamp() * 1e6) * 1000 if line.started_at else 0,
        source=line.source,
        served_model=call.served_model,
        finish_reason=call.finish_reason,
        usage=call.usage or line.usage,
        latency_ms=call.latency_ms or line.latency_ms,
        gaps=call.gaps,
        notes=line.notes,
        metadata=line.metadata,
        redacted=line.redacted,
    )
    span_record.take_content(call)
    return span_record


@contextmanager
def _reporting(on_problem: Callable[[str], None], what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError) as error:
        on_problem(f"{error}; correct or remove {what}")
    except RecursionError:
        on_problem(TOO_DEEP)
