"""Choose stored traces by filter, and erase them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec

from tracepin.model.case import Case, as_text
from tracepin.model.strata import flattened
from tracepin.redaction.pseudonyms import PHONE_DIGITS, digits_of
from tracepin.redaction.walk import STRUCTURE, inner_json
from tracepin.services.prune import delete_outlived_copies
from tracepin.store import dataset, staging, suites, traces
from tracepin.store import erase as erase_queries
from tracepin.store.database import Connection, Database
from tracepin.traces.redaction import Redactor

# No filter can tell whose a span is until it joins a trace, so erasure takes all that have waited longer than this.
STILL_ARRIVING = timedelta(hours=1)
STRUCTURAL_KEYS = {*STRUCTURE, "redacted", "redacted_with", "source", "finish_reason", "usage"}
PHONE_LIKE = re.compile(r"\+?\(?[0-9](?:[ ().-]{0,2}[0-9]){9,14}(?![0-9])")


@dataclass(frozen=True)
class Filter:
    """A filter on stored traces. Every part that is set must hold."""

    ids: frozenset[str] = frozenset()
    metadata: tuple[tuple[str, str], ...] = ()
    contains: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    where: str | None = None
    with_gaps: bool = False
    redactor: Redactor | None = None

    def __bool__(self) -> bool:
        return any((self.ids, self.metadata, self.contains, self.since, self.until, self.where, self.with_gaps))

    def with_pseudonyms(self, redactor: Redactor | None) -> "Filter":
        """Give a filter that matches pseudonyms too, so that an e-mail address finds its redacted traces."""
        if redactor is None:
            return self
        return replace(self, ids=self.ids | {redactor.value(each) for each in self.ids}, redactor=redactor)

    def _spellings(self, text: str, key: str) -> set[str]:
        """Give the forms in which a text may be stored under a key: as it is, and redacted."""
        redacted = self.redactor.value({key: text}).values() if self.redactor else ()
        return {_folded(each) for each in (text, *redacted)}

    def _fits_metadata(self, metadata: dict[str, Any]) -> bool:
        def fits(key: str, wanted: str, found: Any) -> bool:
            texts = {_folded(as_text(each)) for each in (found if isinstance(found, list) else [found])}
            return not texts.isdisjoint(self._spellings(wanted, key.rpartition(".")[2]))

        flat = dict(flattened(metadata)) if self.metadata else {}
        return all(key in flat and fits(key, wanted, flat[key]) for key, wanted in self.metadata)

    def _fits_content(self, content: Any) -> bool:
        if not self.contains:
            return True
        wanted = self._spellings(self.contains, "phone")
        return any(each in text for text in map(_folded, _texts(msgspec.to_builtins(content))) for each in wanted)

    def fits_case(self, case: Case) -> bool:
        """Say whether a case fits, even if its trace is gone. A filter on SQL or gaps needs traces, so fits none."""
        if self.where or self.with_gaps or (self.ids and case.trace_id not in self.ids):
            return False
        time = case.recorded_at
        if self.since and (time is None or time < self.since):
            return False
        if self.until and (time is None or time >= self.until):
            return False
        return self._fits_metadata(case.metadata) and self._fits_content(case)

    def trace_ids(self, database: Database, connection: Connection) -> Iterator[str]:
        """Yield the ids of the traces that fit, newest first."""
        by_sql = {trace_id for trace_id, _ in dataset.turns_where(database, self.where)} if self.where else None
        found = (
            trace_id
            for trace_id, metadata in dataset.summaries(connection, self.since, self.until, self.with_gaps)
            if (not self.ids or trace_id in self.ids)
            and (by_sql is None or trace_id in by_sql)
            and self._fits_metadata(metadata)
        )
        if self.contains:
            found = (trace.id for trace in traces.load(connection, found) if self._fits_content(trace))
        yield from found


def _folded(text: str) -> str:
    """Normalise text for matching: fold its case, and reduce each phone number to its last digits."""
    return PHONE_LIKE.sub(lambda number: digits_of(number[0])[-PHONE_DIGITS:], text).casefold()


def _texts(value: Any) -> Iterator[str]:
    """Yield the texts that people wrote in a value, without its keys and structural fields."""
    if isinstance(value, dict):
        yield from (text for key, inner in value.items() if key not in STRUCTURAL_KEYS for text in _texts(inner))
    elif isinstance(value, list):
        yield from (text for inner in value for text in _texts(inner))
    elif isinstance(value, str) and (inner := inner_json(value)) is not None:
        yield from _texts(inner)
    elif isinstance(value, str) or type(value) is int:
        yield str(value)


class Erased(NamedTuple):
    traces: int
    cases: int


def erase(database: Database, chosen: Filter, *, for_real: bool) -> Erased:
    """Delete traces, the cases that were made of them, and every result that quotes those."""
    with database.write() if for_real else database.read() as connection:
        if for_real:
            erase_queries.lock_out_writers(connection)
        ids = set(chosen.trace_ids(database, connection))
        # A conversation goes whole, also when its trace is gone and only one of its turns fits.
        turns = (turn for _, case in suites.all_cases(connection) for turn in case.with_counterpart)
        fitting = filter(chosen.fits_case, turns)
        origins = ids | {case.trace_id or case.name for case in fitting}
        cases = {
            digest: case.name
            for digest, case in suites.all_cases(connection)
            if any((turn.trace_id or turn.name) in origins for turn in case.with_counterpart)
        }
        if for_real:
            erase_queries.delete_cases(connection, cases)
            erase_queries.delete_traces(connection, ids)
            staging.prune_waiting(connection, datetime.now(UTC) - STILL_ARRIVING)
            erase_queries.delete_unused_parts(connection)
    if for_real:
        erase_queries.scrub(database)
    return Erased(len(ids), len(set(cases.values())))


def prune(database: Database, days: float) -> int:
    """Delete traces by age, with the copies that comparisons made. Pinned cases hold their own copies, and stay."""
    with database.write() as connection:
        erase_queries.lock_out_writers(connection)
        staging.prune_waiting(connection, before := datetime.now(UTC) - timedelta(days=days))
        deleted, copies = erase_queries.delete_traces_before(connection, before), delete_outlived_copies(connection)
        if deleted or copies:
            erase_queries.delete_unused_parts(connection)
    if deleted or copies:
        erase_queries.scrub(database)
    return deleted
