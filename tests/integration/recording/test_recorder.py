import asyncio
import gzip
import json
import subprocess
import sys
from operator import attrgetter

import anthropic
import fsspec
import openai
import pytest

import tracepin
from tests.support.bodies import CHAT_REQUEST, CHAT_RESPONSE, EXCHANGES, QUESTION, RESPONSES_REQUEST, SAID
from tests.support.stored_traces import all_traces
from tracepin.errors import UsageError
from tracepin.model.chat import Usage
from tracepin.sdk.events import Exchange, Rating
from tracepin.sdk.sessions import PAUSE_S, Sessions
from tracepin.services.import_traces import import_files
from tracepin.store.database import Database
from tracepin.traces.formats import read_trace

KEY = "opensesame-twice"
EMAIL = "someone@example.org"
RESOURCES = {"chat": "chat.completions", "responses": "responses", "anthropic": "messages"}


def client_of(server, api="chat", *, is_async=False):
    kinds = (
        (anthropic.Anthropic, anthropic.AsyncAnthropic) if api == "anthropic" else (openai.OpenAI, openai.AsyncOpenAI)
    )
    return kinds[is_async](base_url=server.url, api_key=KEY, max_retries=0)


def ask(client, session=None, **changes):
    with tracepin.session(session):
        return client.chat.completions.create(**CHAT_REQUEST | changes)


def lines_in(folder):
    assert tracepin.flush(30)
    return [line for file in sorted(folder.glob("*.gz")) for line in gzip.decompress(file.read_bytes()).splitlines()]


def written(folder):
    return [read_trace(json.loads(line)) for line in lines_in(folder)]


def call_sync(resource, request, way):
    if way == "helper":
        with resource.stream(**request) as stream:
            return list(stream)
    return list(resource.create(**request, stream=True)) if way == "stream" else resource.create(**request)


async def call_async(resource, request, way):
    if way == "helper":
        async with resource.stream(**request) as stream:
            return [event async for event in stream]
    if way == "stream":
        return [event async for event in await resource.create(**request, stream=True)]
    return await resource.create(**request)


@pytest.mark.parametrize("way", ["whole", "stream", "helper"])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("api", EXCHANGES)
def test_a_call_is_recorded_however_it_is_made(server, tmp_path, api, is_async, way):
    client = tracepin.record(client_of(server, api, is_async=is_async), tmp_path, tags=["desk"], prompt_version="v3")
    resource, request = attrgetter(RESOURCES[api])(client), dict(EXCHANGES[api][0])
    if api == "chat" and way == "helper":
        del request["tools"]  # the helper takes only strict ones

    async def calling():
        async with client:
            return await call_async(resource, request, way)

    with tracepin.session(17, tags=["web"], plan="pro"):
        assert asyncio.run(calling()) if is_async else call_sync(resource, request, way)
    [trace] = written(tmp_path)
    [call] = trace.calls
    assert (call.request["messages"], call.response, call.usage) == ([QUESTION], SAID, Usage(100, 9, 60, 0, 10))
    assert trace.metadata == {"session_id": "17", "tags": ["desk", "web"], "prompt_version": "v3", "plan": "pro"}


def test_the_app_may_change_its_messages_afterwards(server, tmp_path):
    messages = [dict(QUESTION)]
    ask(tracepin.record(client_of(server), tmp_path), messages=messages)
    messages[0]["content"] = "changed"
    messages.append(SAID)
    assert written(tmp_path)[0].calls[0].request["messages"] == [QUESTION]


def test_a_client_wrapped_twice_and_then_copied_records_each_call_once(server, tmp_path):
    client = tracepin.record(tracepin.record(client_of(server), tmp_path), tmp_path)
    client.with_options(timeout=9).chat.completions.with_raw_response.create(**CHAT_REQUEST)
    [trace] = written(tmp_path)
    assert (len(trace.calls), trace.partial) == (1, True)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"model": "locked"}, "HTTP 401: Wrong: Bearer [key]"),
        ({"model": "locked", "stream": True}, "HTTP 401: Wrong: Bearer [key]"),
        ({"model": "hangs-up"}, "RemoteProtocolError"),
        ({"model": "breaks-off", "stream": True}, "Overloaded"),
    ],
)
def test_an_error_reaches_the_app_and_keeps_its_whole_session(server, tmp_path, changes, error):
    client = tracepin.record(client_of(server), tmp_path, sample_rate=0, redact=False)
    ask(client, "fine")
    ask(client, "unlucky")
    with pytest.raises(openai.APIError):
        list(ask(client, "unlucky", **changes))
    [trace] = written(tmp_path)
    assert [call.error for call in trace.calls] == [None, error]
    assert KEY.encode() not in lines_in(tmp_path)[0]


def test_a_stream_that_the_app_closes_unread_is_a_gap(server, tmp_path):
    ask(tracepin.record(client_of(server), tmp_path), stream=True).close()
    assert written(tmp_path)[0].calls[0].response is None


def test_late_feedback_keeps_a_session_and_a_later_score_updates_it_on_import(server, tmp_path):
    client = tracepin.record(client_of(server), folder := tmp_path / "traces", sample_rate=0)
    for name in ("liked", "disliked"):
        ask(client, name)
    tracepin.feedback("liked", "good")
    assert written(folder) == []
    tracepin.feedback("disliked", "bad")
    tracepin.flush(30)
    tracepin.score("disliked", 0.25)
    assert len(written(folder)) == 2
    with Database(f"sqlite:///{tmp_path}/tracepin.db") as database:
        import_files(database, [folder], pytest.fail)
        with database.write() as connection:
            [trace] = all_traces(connection)
    assert trace.metadata == {"session_id": "disliked", "feedback": "bad", "score": 0.25}


def test_history_left_with_the_provider_is_filled_in_from_the_session(server, tmp_path):
    client = tracepin.record(client_of(server), tmp_path)
    results = [{"type": "function_call_output", "call_id": call["id"], "output": "Sent"} for call in SAID["tool_calls"]]
    with tracepin.session():
        first = client.responses.create(**RESPONSES_REQUEST)
        client.responses.create(**RESPONSES_REQUEST | {"input": results, "previous_response_id": first.id})
    [trace] = written(tmp_path)
    assert [message["role"] for message in trace.calls[1].request["messages"]] == ["user", "assistant", "tool", "tool"]
    assert trace.gaps == []


def test_files_are_redacted_and_private_with_nothing_set_up(server, tmp_path, monkeypatch):
    monkeypatch.delenv("TRACEPIN_REDACTION_SECRET", raising=False)
    ask(
        tracepin.record(client_of(server), folder := tmp_path / "new"),
        EMAIL,
        messages=[{"role": "user", "content": EMAIL}],
    )
    assert EMAIL.encode() not in lines_in(folder)[0]
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600]


def test_object_storage_gets_the_same_files(server, tmp_path):
    ask(tracepin.record(client_of(server), url := f"memory://{tmp_path.name}"))
    assert tracepin.flush(30)
    [file] = fsspec.open_files(f"{url}/*.gz", compression="gzip")
    with file as opened:
        assert read_trace(json.load(opened)).calls[0].response == SAID


def test_a_server_that_hangs_and_then_fails_holds_up_no_call_and_loses_none(server, monkeypatch, caplog):
    monkeypatch.setenv("TRACEPIN_INGEST_TOKEN", "letmein")
    client = tracepin.record(client_of(server), server.url)
    server.may_ingest.clear()
    server.ingest_status = 503
    ask(client, "first")
    assert not tracepin.flush(0.05)
    assert ask(client, "second").choices
    server.may_ingest.set()
    assert not tracepin.flush(30)
    assert "answered 503" in caplog.text
    server.ingest_status = 200
    assert tracepin.flush(30)
    assert {token for token, _ in server.batches} == {"Bearer letmein"}
    lines = b"".join(batch for _, batch in server.batches).splitlines()
    assert [json.loads(line)["metadata"]["session_id"] for line in lines] == ["first", "second"]


def test_wrong_set_up_is_refused_but_a_wrong_rating_only_warns(server, tmp_path, caplog):
    with pytest.raises(UsageError, match="from 0 to 1"):
        tracepin.record(client_of(server), tmp_path, sample_rate=10)
    with pytest.raises(UsageError, match="OpenAI, Anthropic"):
        tracepin.record(object(), tmp_path)
    tracepin.feedback("s", "meh")
    tracepin.score("s", float("nan"))
    assert len(caplog.records) == 2


FORKING_APP = """
import multiprocessing, sys, tracepin
tracepin.record
assert not {"sqlalchemy", "numpy", "pydantic"} & sys.modules.keys()
import openai
client = tracepin.record(openai.OpenAI(base_url=sys.argv[1], api_key="x"), sys.argv[2])
def ask(name):
    with tracepin.session(name):
        client.chat.completions.create(model="desk", messages=[{"role": "user", "content": name}])
ask("parent")
child = multiprocessing.get_context("fork").Process(target=ask, args=["child"])
child.start()
child.join()
"""


def test_parent_and_forked_child_each_write_their_own_calls_at_exit(server, tmp_path):
    subprocess.run([sys.executable, "-c", FORKING_APP, server.url, tmp_path], check=True, timeout=120)
    assert sorted(trace.metadata["session_id"] for trace in written(tmp_path)) == ["child", "parent"]


def exchange_in(session):
    return Exchange(
        {"session_id": session}, 0, json.dumps(CHAT_REQUEST).encode(), json.dumps(CHAT_RESPONSE).encode(), 200
    )


def test_a_response_that_only_mentions_an_error_does_not_defeat_sampling():
    sessions, exchange = Sessions(0, (traces := []).append), exchange_in("fine")
    exchange.response = json.dumps(CHAT_RESPONSE | {"tools": [{"properties": {"error": {"type": "string"}}}]}).encode()
    sessions.add(exchange, now_s=0)
    sessions.write_all()
    assert traces == []


def test_sessions_are_sampled_whole_and_written_once_they_pause():
    sessions = Sessions(0.2, (traces := []).append)
    for number in [*range(500)] * 2:
        sessions.add(exchange_in(str(number)), now_s=0)
    sessions.write_paused(PAUSE_S - 1)
    assert traces == []
    sessions.write_paused(PAUSE_S)
    assert 75 < len(traces) < 125
    assert {len(trace.calls) for trace in traces} == {2}


@pytest.mark.parametrize(("rate", "expected"), [(0, {"99"}), (1, set(map(str, range(100))))])
def test_full_memory_forgets_the_oldest_sessions_after_writing_those_it_keeps(rate, expected):
    sessions = Sessions(rate, (traces := []).append, memory_bytes=20_000)
    for number in range(100):
        sessions.add(exchange_in(str(number)), now_s=0)
    for name in ("0", "99"):
        sessions.rate(Rating(name, {"feedback": "bad"}), now_s=0)
    sessions.write_all()
    assert {trace.metadata["session_id"] for trace in traces} == expected
