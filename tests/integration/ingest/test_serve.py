import asyncio
import gzip
import json
import signal
import urllib.request
from pathlib import Path

import aiohttp
import openai
import pytest
from aiohttp import web
from google.rpc.status_pb2 import Status
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.support.chats import chat
from tests.support.project import KEY
from tests.support.servers import PostgresServer, free_port, wait_for
from tests.support.spans import STEPS, loop_from, otlp, raw, span
from tracepin.store.database import Database
from tracepin_console.demo import rail_desk
from tracepin_console.web import ingest
from tracepin_console.web.guard import Access
from tracepin_console.web.server import make_runner

FIXTURES = Path(__file__).parent / "fixtures"
JSON, PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}
GZIP = {"Content-Encoding": "gzip"}
CALL = json.dumps(otlp(span(1, raw(*STEPS[0])))).encode()


def send(database, path, data=None, headers=JSON, token=None):
    """One request to a server of its own. Gives the status, the body and the headers."""

    async def exchange():
        runner = make_runner(database, None, Access(True, False, token))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        url, method = f"http://127.0.0.1:{runner.addresses[0][1]}{path}", "GET" if data is None else "POST"
        try:
            async with aiohttp.request(method, url, data=data, headers=headers) as response:
                return response.status, await response.read(), response.headers
        finally:
            await runner.cleanup()

    return asyncio.run(exchange())


def test_protobuf_logs_and_their_spans_are_stored_once_answered(store):
    for name in ("logs", "traces", "logs"):
        data = (FIXTURES / f"otel-openai-v2-logs.{name}.pb.gz").read_bytes()
        status, body, headers = send(store.database, f"/v1/{name}", data, PROTOBUF | GZIP)
        assert (status, body, headers["Content-Type"]) == (200, b"", "application/x-protobuf")
    made = [call for trace in store.traces() for call in trace.calls]
    assert (len(made), sum(bool(call.response and call.request["model"]) for call in made)) == (12, 11)


def test_json_is_answered_in_json_and_a_bad_span_is_a_partial_success(store):
    assert send(store.database, "/v1/traces", b"{}")[:2] == (200, b"{}")
    spans = otlp(span(1, raw(*STEPS[0])), span(2, raw(*STEPS[1]), traceId=""))
    status, body, _ = send(store.database, "/v1/traces", json.dumps(spans))
    assert (status, json.loads(body)["partialSuccess"]["rejectedSpans"], len(store.traces())) == (200, "1", 1)


def test_records_are_taken_as_import_takes_them(store):
    lines = "\n".join([json.dumps(chat(id="own")), "{cut", *map(json.dumps, loop_from("langfuse rows"))])
    status, body, _ = send(store.database, "/v1/records", gzip.compress(lines.encode()), GZIP)
    assert (status, json.loads(body)["rejected"], [trace.id for trace in store.traces()]) == (200, 1, ["own", "t"])
    assert send(store.database, "/v1/records", b"{cut")[0] == 400


REQUESTS = {
    "broken JSON": (400, b"{", JSON, None),
    "not an object": (400, b"[1]", JSON, None),
    "cut gzip": (400, gzip.compress(CALL)[:-9], JSON | GZIP, None),
    "plain text": (415, CALL, {"Content-Type": "text/plain"}, None),
    "another encoding": (415, CALL, JSON | {"Content-Encoding": "br"}, None),
    "too large": (413, b" " * 20_000, JSON, None),
    "too large unpacked": (413, gzip.compress(b" " * 20_000), JSON | GZIP, None),
    "another site's page": (403, CALL, JSON | {"Origin": "https://pages.test"}, None),
    "another host name": (403, CALL, JSON | {"Host": "pages.test:4318"}, None),
    "localhost": (200, CALL, JSON | {"Host": "localhost:4318"}, None),
    "no token": (401, CALL, JSON, "sesame"),
    "a wrong token": (401, CALL, JSON | {"Authorization": "Bearer sesam"}, "sesame"),
    "the token": (200, CALL, JSON | {"Authorization": "Bearer sesame", "Host": "traces.test"}, "sesame"),
    "the token as a password": (200, CALL, JSON | {"Authorization": "Basic cGs6c2VzYW1l"}, "sesame"),
}


@pytest.mark.parametrize("name", REQUESTS)
def test_only_a_sound_and_admitted_request_is_stored(sqlite_store, monkeypatch, name):
    monkeypatch.setattr(ingest, "MAX_BODY_BYTES", 10_000)
    expected, *request = REQUESTS[name]
    status, body, _ = send(sqlite_store.database, "/v1/traces", *request)
    is_taken = expected == 200
    assert (status, bool(sqlite_store.traces()), "message" in json.loads(body)) == (expected, is_taken, not is_taken)


def test_an_outage_asks_for_a_retry_which_then_succeeds():
    postgres = PostgresServer()
    postgres.start()
    try:
        with Database(postgres.new_database()) as database:
            assert "damaged" in Status.FromString(send(database, "/v1/traces", b"\n\x7f", PROTOBUF)[1]).message
            postgres.stop()
            status, _, headers = send(database, "/v1/traces", CALL)
            assert (status, "Retry-After" in headers, send(database, "/healthz")[0]) == (503, True, 503)
            postgres.start()
            assert (send(database, "/v1/traces", CALL)[0], send(database, "/healthz")[0]) == (200, 200)
    finally:
        postgres.remove()


def test_it_does_not_listen_beyond_loopback_without_a_token(project):
    assert "set TRACEPIN_INGEST_TOKEN" in project.tracepin("serve", "--host", "0.0.0.0", expect=2).output


def test_an_instrumented_clients_calls_are_served_pinned_and_replayed(project):
    port = free_port()
    server = project.start("serve", "--port", port, env=project.env | {"TRACEPIN_INGEST_TOKEN": "sesame"})
    wait_for(lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/healthz").read(), "the server")
    exporter = OTLPSpanExporter(f"http://127.0.0.1:{port}/v1/traces", headers={"Authorization": "Bearer sesame"})
    tracing = TracerProvider()
    tracing.add_span_processor(BatchSpanProcessor(exporter, max_export_batch_size=7))
    project.provider.models["desk"].latency_s = 0
    OpenAIInstrumentor().instrument(tracer_provider=tracing)
    try:
        with openai.OpenAI(base_url=project.provider.base_url, api_key=KEY) as client:
            for recorded in rail_desk.conversations(20, topic="refund"):
                converse(client, recorded)
    finally:
        OpenAIInstrumentor().uninstrument()
        tracing.shutdown()
    server.signal(signal.SIGTERM)
    assert server.wait().code == 0

    # With no span around them, the calls of one conversation came under a trace id each.
    assert project.provider.served["desk"] > 40
    assert project.query("SELECT count(*), count(gaps) FROM turns") == [(20, 0)]
    project.tracepin("pin", "served", "--all")
    assert set(project.tracepin("run", "served", "--model", "hasty", expect=1).regressed) == {"tools"}


def converse(client, recorded):
    """Ask the recorded question again, with the tools answering as they did."""
    said = recorded["messages"]
    names = {call["id"]: call["function"]["name"] for message in said for call in message.get("tool_calls") or ()}
    results = {names[message["tool_call_id"]]: message["content"] for message in said if message["role"] == "tool"}
    messages = said[:2]
    while True:
        reply = client.chat.completions.create(model="desk", messages=messages, tools=recorded["tools"]).choices[0]
        if not reply.message.tool_calls:
            return
        messages.append(reply.message.model_dump(exclude_none=True))
        for call in reply.message.tool_calls:
            messages.append({"role": "tool", "tool_call_id": call.id, "content": results.get(call.function.name, "{}")})
