import random
import zlib
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.chats import calls, result, says, system, user
from tests.support.spans import LOOP, STEPS, body, completion, loop_from, otlp, raw, span
from tracepin.model.trace import turns_of
from tracepin.services import import_traces
from tracepin.services.pin import pin
from tracepin.store.staging import prune_waiting
from tracepin.store.traces import SaveResult
from tracepin.traces.redaction import Redactor


def line(name, history, response):
    return {"id": name, "request": body(history), "response": completion(response)}


def three_lines(name, question):
    said = [system(), user(question), calls("find", n=1), result("find"), calls("find", n=2), result("find"), says()]
    return [line(f"{name}{end // 2}", said[:end], said[end]) for end in (2, 4, 6)]


def staged(store):
    return b"".join(zlib.decompress(data) for (data,) in store.query("SELECT sightings FROM sighting_groups"))


@pytest.mark.parametrize("producer", ["genai logs", "langsmith runs", "openinference raw"])
def test_pieces_give_the_same_trace_late_out_of_order_and_twice(store, sqlite_store, producer):
    records = loop_from(producer)
    expected = sqlite_store.add(*records)
    for record in random.Random(1).sample(records * 2, len(records) * 2):
        store.add(record)
    assert store.traces() == expected
    assert store.add(*records) == expected
    assert store.imported.stored == {SaveResult.KNOWN: 1}


@pytest.mark.parametrize("at_once", [True, False])
def test_a_tool_loop_logged_among_others_becomes_one_turn(store, monkeypatch, at_once):
    monkeypatch.setattr(import_traces, "FULL_COUNT", 500 if at_once else 1)
    lines = [*three_lines("a", "Order 1?"), *three_lines("b", "Order 2?")]
    traces = store.add(*(lines[place] for place in (2, 3, 0, 5, 1, 4)))
    assert [[len(turn.calls) for turn in turns_of(trace)] for trace in traces] == [[3], [3]]
    assert (store.imported.stored, store.query("SELECT * FROM open_ends")) == ({SaveResult.NEW: 2}, [])
    assert store.add(*lines) == traces


def test_two_users_with_the_same_conversation_get_a_trace_each(store):
    for records in zip(three_lines("a", "Order 1?"), three_lines("b", "Order 1?"), strict=True):
        traces = store.add(*records)
    assert [len(trace.calls) for trace in traces] == [3, 3]


def test_a_failed_call_and_its_retry_join_the_same_turn(store):
    first, second, _ = three_lines("a", "Order 1?")
    failed = second | {"id": "x", "response": {"error": {"message": "Overloaded"}}}
    for record in (first, failed, second):
        traces = store.add(record)
    assert [[call.error is None for call in trace.calls] for trace in traces] == [[True, False, True]]


def test_a_turn_is_chained_across_trace_ids_and_its_pinned_case_follows(store):
    store.add(otlp(span(2, raw(*STEPS[1]), trace=2)))
    pin(store.database, "early", size=None, axes=[])
    [trace] = store.add(otlp(span(1, raw(*STEPS[0]))))
    assert [len(turn.calls) for turn in turns_of(trace)] == [2]
    assert store.query("SELECT trace_id FROM cases") == [(trace.id,)]


def test_what_the_trace_holds_is_not_staged_again_and_the_rest_goes_with_it(store):
    store.add(otlp(span(1, raw(*STEPS[0]))))
    assert staged(store)
    assert not any(text in staged(store) for text in (b"Be brief", b"order 12", b"Finds an order"))
    store.query("DELETE FROM traces")
    assert (staged(store), store.query("SELECT * FROM open_ends")) == (b"", [])


def test_what_belongs_to_no_trace_is_redacted_and_then_pruned(store):
    redactor, question = Redactor(b"secret"), user("I am buyer@mail.test")
    call = span(1, raw([LOOP[0], question], says()))
    [trace] = store.add(otlp(call, span(2, {"user.id": "buyer@mail.test"}, trace=2)), redactor=redactor)
    assert (trace.calls[0].request["messages"][1], trace.redacted) == (redactor.value(question), redactor.mark)
    assert b"user_id" in staged(store)
    assert b"buyer@" not in staged(store)
    with store.database.write() as connection:
        assert [prune_waiting(connection, datetime.now(UTC) + timedelta(hours=hours)) for hours in (-1, 1)] == [0, 1]
    assert store.query("SELECT trace_id FROM sighting_groups") == [(trace.id,)]


def test_text_survives_whole(store):
    question = user("你好 🌙 \x00 \ud83d")
    store.add(otlp(span(1, raw([question], LOOP[2]) | {"user.id": "\x00\ud83d"})))
    [trace] = store.add(otlp(span(2, raw([question, *LOOP[2:4]], LOOP[4]))))
    assert [call.request["messages"][0] for call in trace.calls] == [question] * 2
