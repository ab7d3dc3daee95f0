"""Import, for each reader and for the OTLP server."""

import base64
import csv
import gzip
import time
import urllib.request
from itertools import islice

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks.bench import (
    TIMED_COLUMNS,
    Cost,
    conversations,
    cpu_s_of,
    header,
    new_bench,
    peak_mb_of,
    timed_row,
    write_lines,
)
from tests.support import spans
from tests.support.servers import free_port, wait_for

SMALL, LARGE, SPANS_A_BATCH = 100, 5000, 50


def calls_of(count):
    """Each model call: its trace's number, its own, its history and its response."""
    for trace, record in enumerate(conversations(count), 1):
        for place, message in enumerate(messages := record["messages"]):
            for call in message.get("tool_calls", ()):
                call["function"]["name"] = spans.TOOL["function"]["name"]  # the one that these spans define
            if message["role"] == "assistant":
                yield trace, 100 * trace + place, messages[:place], message


def in_batches(dialect, count):
    made = (spans.span(number, dialect(*step), trace=trace) for trace, number, *step in calls_of(count))
    while batch := list(islice(made, SPANS_A_BATCH)):
        yield spans.otlp(*batch)


def as_protobuf(batch):
    for span in batch["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span |= {key: base64.b64encode(bytes.fromhex(span[key])).decode() for key in ("traceId", "spanId")}
    return ParseDict(batch, ExportTraceServiceRequest()).SerializeToString()


def jaeger(trace, number, *step):
    record = spans.jaeger(number, spans.openllmetry(*step))
    for holder in (record["data"][0], record["data"][0]["spans"][0]):
        holder["traceID"] = f"{trace:x}"
    return record


def mlflow(trace, number, *step):
    record = spans.mlflow(number, *step)
    record["data"]["spans"][0]["trace_id"] = base64.b64encode(trace.to_bytes(16)).decode()
    return record


def langsmith(trace, number, *step):
    patch, post = spans.langsmith(number % 100 // 2, *step)
    return patch | post | {"id": f"run-{number}", "trace_id": f"t{trace}"}


def langfuse(trace, number, *step):
    return spans.langfuse_row(number % 100 // 2, *step) | {"id": f"o{number}", "traceId": f"t{trace}"}


def request_log(_, number, history, response):
    return {"request": spans.body(history), "response": spans.completion(response) | {"id": f"r{number}"}}


def lines_of(make):
    return lambda path, count: write_lines(path, (make(*call) for call in calls_of(count)))


def write_protobuf(path, count):
    with path.open("wb") as file:
        for data in map(as_protobuf, in_batches(spans.openinference, count)):
            file.write(len(data).to_bytes(4) + data)


def write_csv(path, count):
    with path.open("w", newline="") as file:
        rows = ([record["messages"][n]["content"] for n in (0, 1, -1)] for record in conversations(count))
        csv.writer(file).writerows([("system_prompt", "input", "output"), *rows])


WRITERS = {
    "Chat log": lambda path, count: write_lines(path, conversations(count)),
    "CSV": write_csv,
    "Request log": lines_of(request_log),
    "OTLP JSON, OpenInference": lambda path, count: write_lines(path, in_batches(spans.openinference, count)),
    "OTLP JSON, GenAI": lambda path, count: write_lines(path, in_batches(spans.genai, count)),
    "OTLP protobuf": write_protobuf,
    "Jaeger, OpenLLMetry": lines_of(jaeger),
    "Langfuse": lines_of(langfuse),
    "LangSmith": lines_of(langsmith),
    "MLflow": lines_of(mlflow),
}


def _imported(write, count, traces=None):
    with new_bench() as bench:
        write(path := bench.folder / "input", count)
        cost = bench.cost("import", path)
        assert bench.query("SELECT count(*) FROM turns WHERE gaps IS NULL") == [(traces or count,)]
    return cost


def _served(count):
    """As an exporter sends them: gzipped protobuf, one batch after another."""
    bodies = [gzip.compress(as_protobuf(batch), 1) for batch in in_batches(spans.openinference, count)]
    headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
    with new_bench() as bench:
        server = bench.start("serve", "--port", port := free_port())
        wait_for(lambda: "taking traces" in server.output, "the server")
        began, cpu_s = time.perf_counter(), cpu_s_of(pid := server.process.pid)
        for body in bodies:
            urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:{port}/v1/traces", body, headers)).close()
        cost = Cost(time.perf_counter() - began, cpu_s_of(pid) - cpu_s, peak_mb_of(pid))
        assert bench.query("SELECT count(*) FROM turns") == [(count,)]
    return cost


def table():
    header("Reader", f"Seconds for {SMALL}", *TIMED_COLUMNS)
    for name, write in WRITERS.items():
        timed_row(f"{name} | {_imported(write, SMALL).wall_s:.2f}", LARGE, _imported(write, LARGE))
    timed_row(f"The OTLP server | {_served(SMALL).wall_s:.2f}", LARGE, _served(LARGE))

    def long_chats(path, count):
        write_lines(path, conversations(count, turns=40))

    timed_row("Chat log of 40 turns; an item is a turn | ", 20_000, _imported(long_chats, 500, 20_000))
