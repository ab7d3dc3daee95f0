"""Redact and batch finished traces, and hold them through an outage for as long as there is room."""

import gzip
from collections import deque

from tracepin.model.trace import Trace
from tracepin.sdk.destinations import BatchRejected, Destination
from tracepin.sdk.warning import warn
from tracepin.traces.formats import exported
from tracepin.traces.redaction import Redactor

BATCH_BYTES = 4 * 2**20
HELD_BYTES = 16 * 2**20  # compressed


class Outbox:
    def __init__(self, destination: Destination, redactor: Redactor | None) -> None:
        self._destination, self._redactor = destination, redactor
        self._lines = bytearray()
        self._batches: deque[bytes] = deque()

    def add(self, trace: Trace) -> None:
        try:
            if self._redactor:
                self._redactor.trace(trace)
        except Exception as error:  # the user's own detector runs in there
            warn("a trace was dropped", f"redacting it raised {type(error).__name__}; check the detector")
            return
        self._lines += exported.write(trace) + b"\n"
        if len(self._lines) >= BATCH_BYTES:
            self._close_batch()

    def send(self) -> bool:
        """Send the batches, and say whether all arrived. They go in order, as a later one may replace a trace."""
        self._close_batch()
        complete = True
        while self._batches:
            try:
                self._destination.write(self._batches[0])
            except BatchRejected as error:
                warn("traces were dropped", error)
                complete = False
            except Exception as error:  # each kind of storage has errors of its own
                warn("traces could not be written, and will be tried again", error)
                return False
            self._batches.popleft()
        return complete

    def _close_batch(self) -> None:
        if self._lines:
            self._batches.append(gzip.compress(self._lines, compresslevel=1))
            self._lines = bytearray()
        while len(self._batches) > 1 and sum(map(len, self._batches)) > HELD_BYTES:
            self._batches.popleft()
            warn("the oldest traces were dropped", "too many are waiting to be written; check the destination")
