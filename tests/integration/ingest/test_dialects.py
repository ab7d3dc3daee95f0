import json
from pathlib import Path

import pytest

from tests.support.chats import calls, result, says, user
from tests.support.spans import (
    BARE,
    DEFINED,
    LOOP,
    PRODUCERS,
    SCHEMA,
    STEPS,
    TOOL,
    body,
    events,
    genai,
    loop_from,
    openinference,
    otlp,
    raw,
    span,
)
from tracepin.model.trace import turns_of

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("producer", PRODUCERS)
def test_every_producer_gives_the_calls_that_were_made(store, producer):
    [trace] = store.add(*loop_from(producer))
    assert [(call.request, call.response) for call in trace.calls] == [(body(h), response) for h, response in STEPS]
    assert (trace.gaps, trace.source, len(turns_of(trace)), store.faults) == ([], producer.split()[0], 1, [])


@pytest.mark.parametrize(
    ("producer", "is_whole"),
    [("openinference-anthropic", True), ("langfuse-openai", True), ("otel-openai-v2-logs", False)],
)
def test_real_instrumentation_gives_each_call_once_in_protobuf(sqlite_store, producer, is_whole):
    traces = sqlite_store.add_files(*sorted(FIXTURES.glob(f"{producer}.*")))
    made = [call for trace in traces for call in trace.calls]
    assert (len(traces), len(made), sum(bool(call.error) for call in made)) == (5, 12, 1)
    assert all(call.request["messages"] and call.request["temperature"] == 0.2 for call in made)
    undefined = {f"the tool {name} is called but not defined" for name in ("search_db", "fetch_doc")}
    assert {gap for trace in traces for gap in trace.gaps} == (set() if is_whole else undefined)


def cut(attributes, length):
    return {key: value[:length] if isinstance(value, str) else value for key, value in attributes.items()}


LONG = [LOOP[0], user("Well, " * 200)], says()
NAMED = BARE | {"gen_ai.tool.definitions": '[{"type": "function", "name": "find"}]'}
PICTURE = json.dumps([{"role": "user", "parts": [{"type": "file", "file_id": "f1"}]}])
LOSSES = [
    ("the history is missing", span(1, BARE)),
    ("the history is cut short", span(1, cut(genai(*LONG), 700))),
    ("the history is cut short", span(1, cut(openinference(*LONG) | raw(*LONG), 700))),
    ("the history is cut short", span(1, openinference(*STEPS[0]), droppedAttributesCount=2)),
    ("the history is cut short", span(1, DEFINED, events=events(*STEPS[0])[1:], droppedEventsCount=1)),
    ("the history is cut short", span(1, openinference([user("__REDACTED__")], says()))),
    ("the response is cut short", span(1, cut(genai(LOOP[:2], says("So, " * 300)), 700))),
    ("the tool find is called but not defined", span(1, genai(*STEPS[1], base=BARE))),
    ("the tool find is defined without its parameters", span(1, genai(*STEPS[0], base=NAMED))),
    ("an attachment in the history was not recorded", span(1, genai(*STEPS[0]) | {"gen_ai.input.messages": PICTURE})),
]


@pytest.mark.parametrize(("gap", "lossy"), LOSSES, ids=[gap for gap, _ in LOSSES])
def test_what_stays_lost_is_a_gap(sqlite_store, gap, lossy):
    [trace] = sqlite_store.add(otlp(lossy))
    assert gap in trace.gaps


def test_raw_values_make_up_for_dropped_attributes(sqlite_store):
    attributes = raw(*STEPS[1]) | openinference(LOOP[:1], says("On"))
    [trace] = sqlite_store.add(otlp(span(1, attributes, droppedAttributesCount=9)))
    assert (trace.calls[0].request, trace.calls[0].response, trace.gaps) == (body(LOOP[:4]), LOOP[4], [])


def test_tool_spans_give_the_definitions_and_results_that_calls_lack(sqlite_store):
    tool = {"operation.name": "execute_tool", "tool.name": "find", "tool.description": "Finds an order."}
    tool |= {"tool.json_schema": json.dumps(SCHEMA), "tool.call.id": "find", "tool.call.result": "Shipped"}
    steps = span(1, genai(*STEPS[0], base=BARE)), span(3, genai([*LOOP[:3], result("find", "")], LOOP[4], base=BARE))
    [trace] = sqlite_store.add(otlp(*steps, span(2, {f"gen_ai.{key}": value for key, value in tool.items()})))
    assert (trace.calls[1].request, trace.gaps) == (body(LOOP[:4]), [])
    assert "taken from tool spans" in trace.notes[0]


def test_a_response_and_its_echo_in_the_next_history_mend_each_other(sqlite_store):
    spoken = LOOP[2] | {"content": "Looking."}
    unanswered = span(1, DEFINED, events=events(*STEPS[0])[:-1]), span(2, DEFINED, events=events(*STEPS[1]))
    terse = (
        span(1, DEFINED, events=events(LOOP[:2], spoken), trace=2),
        span(2, DEFINED, events=events(*STEPS[1]), trace=2),
    )
    one, other = sqlite_store.add(otlp(*unanswered, *terse))
    assert (one.calls[0].response, one.gaps) == (LOOP[2], [])
    assert other.calls[1].request["messages"][2] == spoken


def test_a_history_that_the_provider_keeps_is_taken_from_the_call_that_it_names(sqlite_store):
    def step(number, given, item, **more):
        request = {"model": "desk", "input": given, "tools": [{"type": "function", **TOOL["function"]}]} | more
        response = {"id": f"resp_{number}", "object": "response", "output": [item]}
        values = {"input.value": json.dumps(request), "output.value": json.dumps(response)}
        return otlp(span(number, {"openinference.span.kind": "LLM"} | values))

    answer = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Soon."}]}
    output = {"type": "function_call_output", "call_id": "c", "output": "ok"}
    [alone] = sqlite_store.add(step(2, [output], answer, previous_response_id="resp_1"))
    assert "kept by the provider" in alone.gaps[0]
    [trace] = sqlite_store.add(
        step(1, "Hi", {"type": "function_call", "call_id": "c", "name": "find", "arguments": ""})
    )
    assert [message["role"] for message in trace.calls[1].request["messages"]] == ["user", "assistant", "tool"]
    assert (trace.gaps, len(turns_of(trace))) == ([], 1)


USAGE = {"gen_ai.usage.input_tokens": 9, "gen_ai.usage.output_tokens": 2}
OUTER = span(1, raw(*STEPS[0]), seconds=(0, 9))
LAYOUTS = {
    "nested": (1, [OUTER, span(2, genai(*STEPS[0]), parent=1, seconds=(1, 8))]),
    "a sibling with no content": (1, [OUTER, span(2, BARE | USAGE, name="sdk", seconds=(1, 8))]),
    "retries inside": (1, [OUTER, span(2, BARE, parent=1, status={"code": 2}), span(3, BARE, parent=1)]),
    "a loop around two": (2, [OUTER, span(2, genai(*STEPS[0]), parent=1), span(3, genai(*STEPS[1]), parent=1)]),
    "the same request twice at once": (2, [OUTER, span(2, raw(*STEPS[0]), seconds=(1, 8))]),
    "an embedding": (1, [OUTER, span(2, BARE | {"gen_ai.operation.name": "embeddings"})]),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_call_counts_once_however_often_it_was_seen(sqlite_store, layout):
    count, spans = LAYOUTS[layout]
    [trace] = sqlite_store.add(otlp(*spans))
    assert (len(trace.calls), trace.gaps, trace.calls[0].response) == (count, [], calls("find", order=12))


def test_labels_are_kept_from_any_span_of_the_trace(sqlite_store):
    root = span(9, {"session.id": "s1", "intent": "status", "http.method": "POST", "tag.tags": ["beta"]})
    own = {"user.id": "u1", "metadata": json.dumps({"plan": "pro", "langgraph_step": 1})}
    [trace] = sqlite_store.add(otlp(root, span(1, raw(*STEPS[0]) | own, parent=9)))
    labels = {"session_id": "s1", "user_id": "u1", "intent": "status", "plan": "pro", "tags": ["beta"]}
    assert trace.metadata == labels | {"service": "shop"}


def test_a_bad_span_is_named_and_loses_no_other(sqlite_store):
    bad = span(2, BARE | {"gen_ai.input.messages": '[{"role": "oracle", "parts": []}]'})
    [trace] = sqlite_store.add(otlp(bad, span(1, raw(*STEPS[0]))))
    [fault] = sqlite_store.faults
    assert len(trace.calls) == 1
    assert "line 1: message 1 has the role 'oracle'" in fault
    assert fault.endswith("the span 0000000000000002")
