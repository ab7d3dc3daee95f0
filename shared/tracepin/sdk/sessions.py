"""Decide which sessions are kept, and when they are written. Only the recorder's thread runs this code.

The calls of a session make a trace once it pauses. They stay in memory afterwards, sampled or not, for as long as
there is room: late feedback writes them again under the same id, which replaces the trace on import.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import reduce
from uuid import uuid4

from tracepin import codec
from tracepin.model.trace import VARIABLES_KEY, AgentRun, Call, Trace
from tracepin.sdk.calls import call_of, has_failed
from tracepin.sdk.events import AGENT_RUN_LABEL, OVERHEAD_BYTES, Answered, Exchange, Labels, Rating
from tracepin.sdk.labels import merged
from tracepin.sdk.warning import warn

MEMORY_BYTES = 64 * 2**20
TRACE_BYTES = 4 * 2**20
PAUSE_S = 60
SOURCE = "recorder"


@dataclass
class _Stretch:
    """The part of a session's calls that makes one trace."""

    id: str = field(default_factory=lambda: uuid4().hex[:16])
    exchanges: list[Exchange] = field(default_factory=list)
    size: int = 0
    is_written: bool = False
    agent_runs: dict[int, AgentRun] = field(default_factory=dict)  # by the place of each one's last call


@dataclass
class _Session:
    is_kept: bool
    stretches: list[_Stretch] = field(default_factory=list)
    ratings: Labels = field(default_factory=dict)
    size: int = OVERHEAD_BYTES
    active_at_s: float = 0.0


def is_sampled(name: str, rate: float) -> bool:
    """Say whether a session is sampled. A hash decides, so that every process and machine keeps the same ones."""
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:6]) < rate * 2**48


class Sessions:
    def __init__(self, sample_rate: float, write: Callable[[Trace], None], memory_bytes: int = MEMORY_BYTES) -> None:
        self._sample_rate, self._write, self._memory_bytes = sample_rate, write, memory_bytes
        self._sessions: OrderedDict[str, _Session] = OrderedDict()  # the longest idle first
        self._due: dict[str, _Session] = {}  # kept, with something still to write
        self._size = 0

    def add(self, exchange: Exchange, now_s: float) -> None:
        if (name := exchange.labels.get("session_id")) is None:
            self._add_alone(exchange)
            return
        session = self._touch(name, now_s)
        last = session.stretches[-1] if session.stretches else None
        if last and last.size >= TRACE_BYTES:
            self._write_session(name)
        if last is None or last.is_written or last.size >= TRACE_BYTES:
            session.stretches.append(last := _Stretch())
        last.exchanges.append(exchange)
        last.size += exchange.size
        session.size += exchange.size
        self._size += exchange.size
        self._settle(name, session, must_keep=not session.is_kept and has_failed(exchange))

    def rate(self, rating: Rating, now_s: float) -> None:
        session = self._touch(rating.session_id, now_s)
        session.ratings = session.ratings | rating.labels
        for stretch in session.stretches:
            stretch.is_written = False
        self._settle(rating.session_id, session, must_keep=rating.labels.get("feedback") == "bad")

    def answer(self, answered: Answered, now_s: float) -> None:
        session = self._sessions.get(answered.session_id)
        for stretch in reversed(session.stretches) if session else ():
            own = [n for n, each in enumerate(stretch.exchanges) if each.labels.get(AGENT_RUN_LABEL) == answered.run_id]
            if session and own:
                stretch.agent_runs[own[-1]], stretch.is_written = answered.run, False
                session.size, self._size = session.size + answered.size, self._size + answered.size
                self._settle(answered.session_id, self._touch(answered.session_id, now_s), must_keep=False)
                return

    def write_paused(self, now_s: float) -> None:
        for name in [name for name, session in self._due.items() if now_s - session.active_at_s >= PAUSE_S]:
            self._write_session(name)

    def write_all(self) -> None:
        for name in list(self._due):
            self._write_session(name)

    def _touch(self, name: str, now_s: float) -> _Session:
        if name not in self._sessions:
            self._sessions[name] = _Session(is_sampled(name, self._sample_rate))
            self._size += OVERHEAD_BYTES
        self._sessions.move_to_end(name)
        self._sessions[name].active_at_s = now_s
        return self._sessions[name]

    def _settle(self, name: str, session: _Session, *, must_keep: bool) -> None:
        session.is_kept |= must_keep
        if session.is_kept:
            self._due[name] = session
        while self._size > self._memory_bytes:
            oldest = next(iter(self._sessions))
            self._write_session(oldest)
            self._size -= self._sessions.pop(oldest).size

    def _write_session(self, name: str) -> None:
        if (session := self._due.pop(name, None)) is None:
            return
        everything = [exchange for stretch in session.stretches for exchange in stretch.exchanges]
        for stretch in session.stretches:
            if not stretch.is_written and (trace := _trace(stretch, session.ratings, everything)):
                self._write(trace)
            stretch.is_written = True

    def _add_alone(self, exchange: Exchange) -> None:
        """Handle a call with no session. Calls that open alike are sampled together, and import chains them."""
        trace = _trace(_Stretch(exchanges=[exchange]), {}, ())
        if trace is None:
            return
        opening = next((each for each in trace.calls[0].request["messages"] if each["role"] == "user"), None)
        if trace.calls[0].error or is_sampled(codec.fingerprint(opening), self._sample_rate):
            trace.partial = True
            self._write(trace)


def _trace(stretch: _Stretch, ratings: Labels, session: Sequence[Exchange]) -> Trace | None:
    calls: list[Call] = []
    for place, exchange in enumerate(stretch.exchanges):
        try:
            calls.append(call := call_of(exchange, session))
            call.inner, call.agent_run = AGENT_RUN_LABEL in exchange.labels, stretch.agent_runs.get(place)
            call.variables = exchange.labels.get(VARIABLES_KEY, {})
        except (ValueError, RecursionError) as error:
            warn("a call was not recorded", error)
    if not calls:
        return None
    labels = reduce(merged, (exchange.labels for exchange in stretch.exchanges))
    started_at = datetime.fromtimestamp(stretch.exchanges[0].started_at_s, UTC)
    metadata = {key: value for key, value in (labels | ratings).items() if key not in (AGENT_RUN_LABEL, VARIABLES_KEY)}
    return Trace(stretch.id, calls, started_at, metadata, source=SOURCE)
