"""The queue between the app and the thread that does all of the recorder's work."""

import os
import secrets
import sys
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

from tracepin.errors import UsageError
from tracepin.redaction.names import names_detector
from tracepin.sdk.destinations import Destination, Server
from tracepin.sdk.events import Answered, Exchange, Flush, Rating
from tracepin.sdk.outbox import Outbox
from tracepin.sdk.sessions import Sessions
from tracepin.sdk.warning import warn
from tracepin.traces.redaction import SECRET_VARIABLE, Redactor

QUEUE_BYTES = 64 * 2**20
TAKE_EVERY_S = 0.25
SEND_EVERY_S = 10
EXIT_WAIT_S = 5


def chosen_redactor(redact: bool | str | Redactor | None, destination: Destination) -> Redactor | None:
    """Choose the redactor, if any. With no secret set, use a random one that is never stored.

    That is just as safe, but each process then has its own pseudonyms.
    """
    if isinstance(redact, Redactor):
        return redact
    if redact is False or (redact is None and isinstance(destination, Server)):
        return None
    if isinstance(redact, str) and redact != "names":
        raise UsageError(f"redact is {redact!r}; give True, False, 'names' or a Redactor")
    secret = os.environ.get(SECRET_VARIABLE, "").encode() or secrets.token_bytes(32)
    return Redactor(secret, detector=names_detector() if redact == "names" else None)


class Recorder:
    def __init__(self, destination: Destination, sample_rate: float, redactor: Redactor | None) -> None:
        self._destination, self._sample_rate, self._redactor = destination, sample_rate, redactor
        self.start_afresh()

    def start_afresh(self) -> None:
        """Reset all state: a forked child has no thread, may find locks held, and must not write its parent's calls."""
        self._events: SimpleQueue[Exchange | Rating | Answered] = SimpleQueue()
        self._flushes: SimpleQueue[Flush] = SimpleQueue()
        self._lock = threading.RLock()  # collecting a dropped stream can submit in the middle of a submit
        self._queued_bytes = 0
        self._is_running = False
        self._outbox = Outbox(self._destination, self._redactor)
        self._sessions = Sessions(self._sample_rate, self._outbox.add)

    def submit(self, event: Exchange | Rating | Answered) -> None:
        """Queue an event without waiting. The thread is not woken, as it would compete with the call's parsing."""
        with self._lock:
            if has_room := self._queued_bytes < QUEUE_BYTES:
                self._queued_bytes += event.size
                self._events.put(event)
            must_start, self._is_running = not self._is_running, True
        if must_start:
            self._start()
        if not has_room:
            warn("calls were dropped", "they come faster than they can be written; lower sample_rate")

    def start_flush(self) -> Flush:
        flush = Flush()
        if self._is_running:
            self._flushes.put(flush)
        else:
            flush.done.set()
        return flush

    def _start(self) -> None:
        try:
            threading.Thread(target=self._run, name="tracepin-recorder", daemon=True).start()
        except RuntimeError as error:
            self._is_running = False
            warn("the recorder could not start", error)
        if processes := sys.modules.get("multiprocessing.util"):  # its children exit without running atexit
            processes.Finalize(None, self._flush_in_child, exitpriority=0)

    def _flush_in_child(self) -> None:
        if sys.modules["multiprocessing"].parent_process():
            self.start_flush().done.wait(EXIT_WAIT_S)

    def _run(self) -> None:
        send_at_s = time.monotonic() + SEND_EVERY_S
        while True:
            flush = None
            with suppress(Empty):
                flush = self._flushes.get(timeout=TAKE_EVERY_S)
            try:
                self._take_events()
                if flush:
                    flush.complete = False
                    self._sessions.write_all()
                    flush.complete = self._outbox.send()
                elif time.monotonic() >= send_at_s:
                    self._sessions.write_paused(time.monotonic())
                    self._outbox.send()
                    send_at_s = time.monotonic() + SEND_EVERY_S
            except Exception as error:  # one odd call must not end the recording
                warn("a trace was dropped", type(error).__name__)
            if flush:
                flush.done.set()

    def _take_events(self) -> None:
        for _ in range(self._events.qsize()):
            event = self._events.get()
            with self._lock:
                self._queued_bytes -= event.size
            if isinstance(event, Rating):
                self._sessions.rate(event, time.monotonic())
            elif isinstance(event, Answered):
                self._sessions.answer(event, time.monotonic())
            else:
                self._sessions.add(event, time.monotonic())
