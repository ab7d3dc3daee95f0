"""What the recorder adds to a call.

The real OpenAI client talks to a transport in memory, so that no network noise hides the difference. Plain and
recorded calls take turns, and the figure is the median of their differences.
"""

import json
import statistics
import tempfile
import time
from collections.abc import Callable

import httpx2
import openai

import tracepin
from benchmarks.bench import header, row

CALLS = 1000
STREAM_CHUNKS = 50
MESSAGES = [{"role": role, "content": "Where is my order? " * 60} for role in ["user", "assistant"] * 5 + ["user"]]
COMPLETION = {"choices": [{"message": {"role": "assistant", "content": "On its way."}, "finish_reason": "stop"}]}
DELTAS = [{"delta": {"content": "word "}}] * STREAM_CHUNKS + [{"delta": {}, "finish_reason": "stop"}]
EVENTS = [f"data: {json.dumps({'choices': [delta]})}\n\n".encode() for delta in DELTAS]


def new_client(*, stream: bool) -> openai.OpenAI:
    def answer(_: httpx2.Request) -> httpx2.Response:
        return httpx2.Response(200, content=iter(EVENTS)) if stream else httpx2.Response(200, json=COMPLETION)

    transport = httpx2.MockTransport(answer)
    return openai.OpenAI(
        api_key="unused", base_url="http://localhost/v1", http_client=httpx2.Client(transport=transport)
    )


def ask(client: openai.OpenAI, *, stream: bool) -> None:
    reply = client.chat.completions.create(model="desk", messages=MESSAGES, stream=stream)
    if stream:
        list(reply)


def timed_ms(work: Callable[[], None]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def measure(folder: str, *, stream: bool) -> None:
    plain, recorded = new_client(stream=stream), tracepin.record(new_client(stream=stream), folder)

    def ask_recorded() -> None:
        with tracepin.session(tags=["benchmark"]):
            ask(recorded, stream=stream)

    whole_s, own_s = time.process_time(), time.thread_time()
    added = [timed_ms(ask_recorded) - timed_ms(lambda: ask(plain, stream=stream)) for _ in range(CALLS)]
    tracepin.flush(60)
    background_ms = (time.process_time() - whole_s - (time.thread_time() - own_s)) * 1000 / CALLS
    name = f"Streamed in {STREAM_CHUNKS} chunks" if stream else "Not streamed"
    row(name, f"{statistics.median(added):.3f}", f"{background_ms:.2f}")


def table() -> None:
    header("Call", "Added ms", "CPU ms in the background")
    with tempfile.TemporaryDirectory() as scratch:
        for stream in (False, True):
            measure(scratch, stream=stream)
