"""Stream sources into the store, in batches, losing nothing to a bad record."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tracepin.codec import as_name
from tracepin.redaction.redactor import Redactor
from tracepin.services.assemble import AssembledTrace
from tracepin.services.intake import Intake
from tracepin.store.database import Database
from tracepin.store.traces import SaveResult
from tracepin.traces.records import Unreadable, read_records
from tracepin.traces.sources import Source, find_sources

TRACES_REMEMBERED = 100_000


@dataclass
class Imported:
    stored: Counter[SaveResult] = field(default_factory=Counter)
    gaps: Counter[str] = field(default_factory=Counter)  # traces, by their first gap
    skipped: int = 0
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
        for record in read_records(source):
            if isinstance(record, Unreadable):
                skip(source, record.line, record.problem)
                continue
            intake.add(record.value, record.size, partial(skip, source, record.line))
            if intake.is_full:
                store()
    store()
    imported.stored, imported.spans = +imported.stored, intake.spans
    return imported
