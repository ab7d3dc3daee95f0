"""CI's side of a trigger: put a request on the stream, and follow its replies. It needs Redis and nothing else."""

import re
import time
from contextlib import suppress
from typing import Any

import redis
from redis.exceptions import NoPermissionError

from tracepin import codec
from tracepin.cluster import queues
from tracepin.cluster.triggers import KEY_PATTERN, MAX_REQUEST_BYTES, REQUESTS, TriggerReply, TriggerRequest, replies
from tracepin.errors import OperationalError, UsageError
from tracepin.model.report import RunResult
from tracepin_console.reports.progress import ProgressDisplay
from tracepin_console.runs.interrupts import stop_gently_on_signals

READ_MS = 1000
SILENCE_S = 4  # the scheduler speaks every second


def trigger(broker: str, key: str, request: TriggerRequest, timeout_s: float) -> RunResult:
    if not re.fullmatch(KEY_PATTERN, key):
        raise UsageError(f"--key must match {KEY_PATTERN}")
    body = codec.encode(request.model_dump(exclude_defaults=True))
    if len(body) > MAX_REQUEST_BYTES:
        raise UsageError("the request is over the limit of 1 MiB; shorten its prompt or its tools")
    stop_gently_on_signals()
    with queues.connect(broker, for_celery=False) as client, ProgressDisplay() as display:
        with queues.explained(broker):
            exchange = _Exchange(client, key, body)
        deadline, why = time.monotonic() + timeout_s, "it was interrupted"
        trouble = ""
        with suppress(KeyboardInterrupt):
            while time.monotonic() < deadline:
                try:
                    with queues.explained(broker):
                        if result := exchange.listen(display):
                            return result
                    trouble = ""
                except OperationalError as error:
                    trouble, exchange.settled_at = f": {error}", time.monotonic() + queues.SETTLING_S
                    display.show_waiting(str(error))
                    time.sleep(READ_MS / 1000)
            why = f"there was no verdict in {timeout_s:g} s{trouble}"
        with suppress(redis.RedisError):
            client.xdel(REQUESTS, exchange.entry_id)  # so that a request which nobody took starts no run later
    fate = f"run {exchange.run} continues" if exchange.run else "no scheduler took the request"
    raise OperationalError(f"stopped waiting, since {why}; {fate}. To wait again, repeat the command with --key {key}")


class _Exchange:
    def __init__(self, client: redis.Redis, key: str, body: bytes) -> None:
        self._client, self._key, self._body = client, key, body
        earlier: Any = client.xrevrange(replies(key), count=1)  # to a job with this key that has gone
        self._read_up_to = earlier[0][0] if earlier else b"0"
        self.run: int | None = None
        self.settled_at = 0.0
        self._send()

    def _send(self) -> None:
        self.entry_id = self._client.xadd(REQUESTS, {"key": self._key, "request": self._body})
        self._heard_at = time.monotonic()

    def listen(self, display: ProgressDisplay) -> RunResult | None:
        streams: Any = self._client.xread({replies(self._key): self._read_up_to}, block=READ_MS)
        for self._read_up_to, fields in streams[0][1] if streams else ():
            reply, self._heard_at = codec.decode(fields[b"reply"], TriggerReply), time.monotonic()
            if reply.result:
                return reply.result
            self.run = reply.run
            display.show_waiting(reply.waiting)
            if reply.notice:
                display.say(reply.notice)
            if reply.run and reply.progress:
                display.show(reply.run, reply.progress)
        if time.monotonic() - self._heard_at > SILENCE_S:
            if not self._client.xrange(REQUESTS, self.entry_id, self.entry_id):
                self._send()  # Redis may have lost the request or the reply; the key finds the run again
            with suppress(NoPermissionError):  # CI's user may be allowed no more than a trigger needs.
                queues.check_usable(self._client)  # If it is not, even a running scheduler is silent.
            if time.monotonic() > self.settled_at and not queues.consumers(self._client, queues.SCHEDULER_QUEUE):
                display.show_waiting("no scheduler is running; start `tracepin scheduler`")
        return None
