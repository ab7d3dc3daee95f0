"""Measure the provider's time for a call, without the handshake or the time that this process was busy."""

import socket
import struct
import sys
import time
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import aiohttp
from aiohttp.connector import Connection

# In Linux's `tcp_info`: the milliseconds since data was last sent, and since it was last received.
SINCE_SENT_AND_RECEIVED = struct.Struct("44xI4xI")
TICK_MS = 4  # of the kernel's clock, as it is usually built


class _Stopwatch:
    def __init__(self, connection: Connection) -> None:
        self._socket: Any = connection.transport and connection.transport.get_extra_info("socket")
        self._began = time.perf_counter()
        self.elapsed_ms: float | None = None
        connection.add_callback(self.stop)  # as the reply ends, before another call can take the connection

    def stop(self) -> None:
        if self.elapsed_ms is None:
            clock_ms, wire_ms = (time.perf_counter() - self._began) * 1000, self._on_the_wire_ms()
            self.elapsed_ms = wire_ms if clock_ms > wire_ms + TICK_MS else clock_ms

    def _on_the_wire_ms(self) -> float:
        """Give the time from the request's last packet to the reply's, by the kernel, however late they are read."""
        with suppress(OSError, struct.error):
            if sys.platform == "linux" and self._socket:
                info = self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, SINCE_SENT_AND_RECEIVED.size)
                since_sent_ms, since_received_ms = SINCE_SENT_AND_RECEIVED.unpack(info)
                if since_sent_ms > since_received_ms:  # sandboxes that emulate the network leave both at 0
                    return float(since_sent_ms - since_received_ms)
        return float("inf")


_stopwatch: ContextVar[_Stopwatch] = ContextVar("stopwatch")


class TimedRequest(aiohttp.ClientRequest):
    async def send(self, conn: Connection) -> aiohttp.ClientResponse:
        _stopwatch.set(_Stopwatch(conn))
        return await super().send(conn)


def elapsed_ms() -> float:
    """Give the latency of this task's latest request. Call it once the reply has been read."""
    stopwatch = _stopwatch.get()
    stopwatch.stop()
    return stopwatch.elapsed_ms or 0.0
