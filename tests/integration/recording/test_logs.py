import copy
import json
import random
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from tests.support import bodies
from tests.support.bodies import CHAT_REQUEST, CHAT_RESPONSE, EXCHANGES, QUESTION, SAID, TOOLS
from tests.unit.test_apis import RICH_ANTHROPIC, RICH_RESPONSES
from tracepin import codec
from tracepin.model.chat import Usage
from tracepin.model.trace import turns_of
from tracepin.traces.audit import mark_gaps
from tracepin.traces.formats import exported, read_trace

ANSWER = {"role": "assistant", "content": "Both are sent."}
ENVELOPES = {
    "bare": lambda request, response, _: {"request": request, "response": response},
    "nested": lambda request, response, _: {
        "request": {"body": request},
        "response": {"status_code": 200, "body": response},
    },
    "text": lambda request, response, _: {"request_body": json.dumps(request), "response_body": json.dumps(response)},
    "chunks": lambda request, _, events: {"request": request, "chunks": events},
    "event text": lambda request, _, events: {"request": request, "response": {"body": bodies.as_event_text(events)}},
}
RECORDING = {
    "session_id": "s1",
    "timestamp": "2026-12-01T09:30:00Z",
    "request": {
        "input": QUESTION["content"],
        "context": ["Parcels take two days."],
        "config": {"model": "desk", "temperature": 0.2, "system_prompt": "Be brief.", "tools": TOOLS, "plan": "pro"},
    },
    "response": {
        "output": ANSWER["content"],
        "tool_calls": [{"name": "track", "arguments": {"order": 12}, "result": {"sent": True}}],
        "tokens_used": {"input": 90, "output": 8},
        "latency_ms": 840,
    },
    "metadata": {"intent": "status"},
}


def audited(record):
    mark_gaps(trace := read_trace(record))
    return trace


@pytest.mark.parametrize("envelope", ENVELOPES)
@pytest.mark.parametrize("api", EXCHANGES)
def test_a_logged_exchange_is_one_whole_call_in_any_envelope(api, envelope):
    trace = audited(ENVELOPES[envelope](*EXCHANGES[api]) | {"duration_ms": 840, "intent": "status"})
    [call] = trace.calls
    assert (call.request["messages"], call.response, call.usage) == ([QUESTION], SAID, Usage(100, 9, 60, 0, 10))
    assert (call.latency_ms, trace.metadata, trace.partial, trace.gaps) == (840, {"intent": "status"}, True, [])


def test_a_gateway_log_with_the_request_at_the_top_keeps_its_response():
    [call] = read_trace(CHAT_REQUEST | {"messages": [QUESTION, ANSWER, QUESTION], "response": CHAT_RESPONSE}).calls
    assert (len(call.request["messages"]), call.response) == (3, SAID)


def test_two_sendings_of_one_request_have_two_ids_which_a_second_reading_repeats():
    ids = [read_trace({"request": CHAT_REQUEST, "response": CHAT_RESPONSE | {"id": name}}).id for name in "aba"]
    assert ids[0] == ids[2] != ids[1]
    assert read_trace({"response": json.dumps(CHAT_RESPONSE | {"id": "a"}), "request": CHAT_REQUEST}).id == ids[0]


@pytest.mark.parametrize(
    ("outcome", "error"),
    [
        (
            {"status": 429, "response": {"error": {"message": "Slow down", "type": "rate"}}},
            "HTTP 429: Slow down [rate]",
        ),
        ({"response": {"status_code": 502, "body": "<html>"}}, "HTTP 502"),
        ({"response": None, "error": "timed out"}, "timed out"),
        ({"response": [*bodies.ANTHROPIC_EVENTS[:2], {"type": "error", "error": {"message": "Busy"}}]}, "Busy"),
    ],
)
def test_a_failed_call_is_kept_with_its_error(outcome, error):
    [call] = audited({"request": CHAT_REQUEST} | outcome).calls
    assert (call.response, call.error, call.gaps) == (None, error, [])


@pytest.mark.parametrize(
    ("record", "gap"),
    [
        (
            {
                "request": bodies.RESPONSES_REQUEST | {"previous_response_id": "resp_0"},
                "response": bodies.RESPONSES_RESPONSE,
            },
            "previous_response_id",
        ),
        ({"request": CHAT_REQUEST, "response": json.dumps(CHAT_RESPONSE)[:80]}, "cut short"),
        ({"request": CHAT_REQUEST, "response": bodies.CHAT_EVENTS[:2]}, "cut short"),
        (RECORDING | {"response": {"output": "Sent", "tool_calls": [{"name": "track"}]}}, "has no result"),
    ],
)
def test_a_loss_is_a_gap(record, gap):
    assert gap in audited(record).gaps[0]


def test_logged_headers_and_addresses_are_not_kept():
    secret = {"headers": {"Authorization": "opensesame"}, "url": "/chat?key=opensesame"}
    trace = read_trace({"request": secret | {"body": CHAT_REQUEST}, "response": CHAT_RESPONSE} | secret)
    assert b"opensesame" not in exported.write(trace)


@pytest.mark.parametrize(
    "record",
    [
        RICH_ANTHROPIC | {"messages": [*RICH_ANTHROPIC["messages"], ANSWER]},
        {"instructions": "Be brief.", "tools": RICH_RESPONSES["tools"], "messages": [*RICH_RESPONSES["input"], ANSWER]},
    ],
)
def test_a_conversation_in_another_shape_keeps_its_prompt_and_tool_calls(record):
    trace = audited(record)
    assert [call.response.get("tool_calls") for call in trace.calls] == [bodies.CALLS, None]
    assert trace.calls[0].request["messages"][0] == {"role": "system", "content": "Be brief."}
    assert (trace.gaps, trace.metadata) == ([], {})


@pytest.mark.parametrize(
    "example",
    [
        {"messages": [QUESTION, ANSWER | {"weight": 1}]},
        {"input": {"messages": [QUESTION]}, "preferred_output": [ANSWER], "non_preferred_output": [SAID]},
        {"prompt": QUESTION["content"], "completion": ANSWER["content"]},
    ],
)
def test_a_training_example_is_a_conversation(example):
    [call] = read_trace(example).calls
    assert (call.request["messages"], call.response) == ([QUESTION], ANSWER)


def test_a_plain_recording_is_one_turn_with_its_tools_and_totals():
    trace = audited(RECORDING)
    [turn] = turns_of(trace)
    asked = turn.calls[-1].request
    texts = ["Be brief.", "Parcels take two days.", QUESTION["content"], None, '{"sent":true}']
    assert [message["content"] for message in asked["messages"]] == texts
    assert (asked["temperature"], turn.responses[-1], turn.gaps) == (0.2, ANSWER, [])
    assert (turn.usage, turn.latency_ms) == (Usage(90, 8), 840)
    assert trace.metadata == {"session_id": "s1", "intent": "status", "plan": "pro"}
    assert trace.started_at == datetime(2026, 12, 1, 9, 30, tzinfo=UTC)


def test_messages_in_a_recordings_context_are_history_and_not_calls():
    [call] = read_trace(
        {"request": {"input": "And 14?", "context": [QUESTION, ANSWER]}, "response": {"output": "No"}}
    ).calls
    assert call.request["messages"] == [QUESTION, ANSWER, {"role": "user", "content": "And 14?"}]


def places_in(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places_in(value[key])


def test_a_damaged_record_is_read_or_refused_and_what_is_read_can_be_imported_again():
    rng = random.Random(0)
    samples = [ENVELOPES[name](*each) for name in ("nested", "chunks") for each in EXCHANGES.values()]
    samples += [
        RECORDING,
        RICH_ANTHROPIC,
        *({"request": each, "response": "Sent"} for each in (RICH_ANTHROPIC, RICH_RESPONSES)),
    ]
    oddities = [None, True, -1, 1e308, 10**30, "", "x", "{", "\ud83d", [], [[]], [None], ["x"], {}, {"type": []}, [{}]]
    for _ in range(6000):
        record, trace = json.loads(json.dumps(rng.choice(samples))), None
        holder, key = rng.choice(list(places_in(record)))
        holder[key] = copy.deepcopy(rng.choice(oddities))
        if rng.random() < 0.2:
            del holder[key]
        with suppress(ValueError):
            trace = read_trace(record)
        if trace:
            mark_gaps(trace)
            turns_of(trace)
            written = exported.write(trace)
            assert exported.write(read_trace(codec.decode(written))) == written
