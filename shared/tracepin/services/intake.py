"""Reads, redacts and stores records of any kind, for files and the server alike."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

from msgspec.structs import replace

from tracepin import codec
from tracepin.model.trace import Trace
from tracepin.redaction.redactor import KnownValues, Redactor
from tracepin.services.assemble import AssembledTrace, assemble
from tracepin.store import traces
from tracepin.store.database import Database
from tracepin.store.staging import Groups
from tracepin.traces.audit import mark_gaps
from tracepin.traces.formats import read_trace
from tracepin.traces.records import TOO_DEEP
from tracepin.traces.released_gaps import as_released
from tracepin.traces.spans.envelopes import spans_in
from tracepin.traces.spans.reading import read_span
from tracepin.traces.spans.span_record import SpanRecord

FULL_COUNT, FULL_CHARS = 500, 4 * 2**20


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
                    if seen := read_span(span):
                        self._groups[codec.fingerprint(seen.trace_id)].append(self._redacted(seen))

    def store(self) -> list[AssembledTrace]:
        whole, groups = self._whole, self._groups
        self._whole, self._groups, self._chars = [], defaultdict(list), 0
        if not (whole or groups):
            return []
        # What one call of a conversation gave away must go from its other calls too, or they would no longer chain.
        learnt, self._learnt = self._learnt, KnownValues()
        if self._redactor and learnt:
            for seen in chain.from_iterable(groups.values()):
                _change(seen, partial(self._redactor.spread, learnt=learnt))
        with self._database.write() as connection:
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

    def _redacted(self, seen: SpanRecord) -> SpanRecord:
        if redactor := self._redactor:
            _change(seen, lambda trace: self._learnt.update(redactor.trace(trace)))
        return seen


def _change(seen: SpanRecord, change: Callable[[Trace], None]) -> None:
    change(trace := Trace(seen.trace_id, [seen.as_call()], metadata=seen.metadata, redacted=seen.redacted))
    seen.take_content(trace.calls[0])
    seen.trace_id, seen.metadata, seen.redacted = trace.id, trace.metadata, trace.redacted


def _line_id(line: Trace) -> str:
    """Digest a line of a request log. It must get the same id whenever it is imported, by any version."""
    calls = [replace(call, gaps=list(map(as_released, call.gaps))) for call in line.calls]
    return codec.fingerprint([line.id, line.started_at, calls])


def _as_span_record(line: Trace, key: str) -> SpanRecord:
    [call] = line.calls
    seen = SpanRecord(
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
    seen.take_content(call)
    return seen


@contextmanager
def _reporting(on_problem: Callable[[str], None], what: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OverflowError) as error:
        on_problem(f"{error}; correct or remove {what}")
    except RecursionError:
        on_problem(TOO_DEEP)
