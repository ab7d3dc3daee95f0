"""What a producer keeps apart from its messages is put back, or is a gap."""

import json

import pytest

from tests.support.chats import calls, result, says, user
from tests.support.spans import (
    BARE,
    DEFINED,
    LOOP,
    SCHEMA,
    STEPS,
    body,
    completion,
    events,
    genai,
    log,
    openllmetry,
    otlp,
    otlp_logs,
    raw,
    span,
    vercel,
)
from tracepin.model.gaps import GapKind
from tracepin.traces.assembly import build
from tracepin.traces.spans.envelopes import spans_in
from tracepin.traces.spans.reading import read_span
from tracepin_console.reports.suites import import_summary

RULES, QUESTION, CALL, RESULT, ANSWER = LOOP
IN_JSON = LOOP[:2], says('{"order": 12}')
FORMAT = {"type": "json_schema", "json_schema": {"name": "output", "schema": SCHEMA}}
OBJECT_CALL = vercel(*IN_JSON) | {"ai.operationId": "ai.generateObject.doGenerate"}
OBJECT_PARENT = {"ai.operationId": "ai.generateObject", "ai.schema": json.dumps(SCHEMA)}


def calls_in(*records):
    return build([[read for record in records for read in map(read_span, spans_in(record)) if read]]).calls


@pytest.mark.parametrize(
    "spans",
    [
        [span(1, openllmetry(*IN_JSON) | {"gen_ai.request.structured_output_schema": json.dumps(SCHEMA)})],
        [span(1, raw(*IN_JSON) | {"gen_ai.request.structured_output_schema": json.dumps(FORMAT)})],
        [span(1, OBJECT_PARENT), span(2, OBJECT_CALL, parent=1)],
        [span(1, OBJECT_PARENT | {"langfuse.observation.type": "generation"}), span(2, OBJECT_CALL, parent=1)],
    ],
)
def test_a_schema_that_is_kept_apart_is_replayed(spans):
    [call] = calls_in(otlp(*spans))
    assert (call.request["response_format"], call.gaps) == (FORMAT, [])


@pytest.mark.parametrize(
    "attributes",
    [
        OBJECT_CALL,
        genai(*IN_JSON) | {"acme.output_schema": json.dumps(SCHEMA)},
        genai(*IN_JSON) | {"acme.request": json.dumps({"config": {"responseSchema": SCHEMA}})},
    ],
)
def test_a_lost_schema_is_a_gap(attributes):
    [call] = calls_in(otlp(span(1, attributes)))
    assert call.gaps == [GapKind.NO_SCHEMA.gap()]


def test_a_span_around_a_whole_tool_loop_is_a_gap():
    tool = span(2, {"gen_ai.operation.name": "execute_tool"}, parent=1)
    rows = [
        {"span_id": "a", "span_attributes": {"type": "llm"}, "input": LOOP[:2], "output": ANSWER},
        {"span_id": "b", "span_attributes": {"type": "tool"}, "span_parents": ["a"]},
    ]
    assert calls_in(otlp(span(1, genai(LOOP[:2], ANSWER)), tool))[0].gaps == [GapKind.HIDDEN_LOOP.gap()]
    assert calls_in(*rows)[0].gaps == [GapKind.HIDDEN_LOOP.gap()]
    assert calls_in(otlp(span(1, genai(LOOP[:2], CALL)), tool))[0].gaps == []


def test_a_system_prompt_on_a_span_joins_the_messages_of_its_logs():
    spans = otlp(span(1, BARE | {"gen_ai.system_instructions": RULES["content"]}))
    [call] = calls_in(spans, otlp_logs(*(log(1, *event) for event in events([QUESTION], ANSWER))))
    assert (call.request["messages"], call.gaps) == (LOOP[:2], [])
    assert GapKind.NO_HISTORY.gap() in calls_in(spans)[0].gaps


def test_calls_under_their_item_ids_are_paired_with_their_results():
    asked = calls("find")
    asked["tool_calls"][0]["id"] = "fc_1"
    [call] = calls_in(otlp(span(1, genai([RULES, QUESTION, asked, result("call_9")], ANSWER, DEFINED))))
    assert (call.request["messages"][2]["tool_calls"][0]["id"], call.gaps) == ("call_9", [])


@pytest.mark.parametrize(
    "record",
    [
        otlp(span(1, openllmetry(*STEPS[1]) | {"gen_ai.prompt.2.role": "unknown"})),
        otlp(span(1, genai(*STEPS[1])))["resourceSpans"][0],
        otlp(
            span(
                1,
                {"framework": "promptflow", "span_type": "LLM"}
                | {"inputs": json.dumps(body(LOOP[:4])), "output": json.dumps(completion(ANSWER))},
            )
        ),
        {
            "input": [
                *LOOP[:2],
                {"type": "function_call", "callId": "find", **CALL["tool_calls"][0]["function"]},
                {"type": "function_call_result", "callId": "find", "output": {"type": "text", "text": "Shipped"}},
            ],
            "output": ANSWER,
            "metadata": {"tools": [{"type": "function", "name": "find", "parameters": SCHEMA}]},
        },
    ],
    ids=["an unknown role", "a lone resource", "Prompt flow", "the Agents SDK's items"],
)
def test_other_spellings_give_the_same_call(record):
    [call] = calls_in(record)
    assert (call.request["messages"], call.response, call.gaps) == (LOOP[:4], ANSWER, [])


def test_each_bare_list_of_messages_is_a_conversation_and_unknown_files_are_counted_as_files(store, tmp_path):
    files = {
        "one": [user("a"), says()],
        "two": [[user("b"), says()], [user("c"), says()]],
        "mixed": [user("d") | {"chat": 1}, says() | {"chat": 2}],
        "batch": [{"custom_id": "1", "body": body(LOOP[:2])}],
    }
    for name, value in files.items():
        (tmp_path / name).write_text(json.dumps(value, indent=1))
    store.add_files(*(tmp_path / name for name in files))
    assert import_summary(store.imported) == "Imported 3 traces; skipped 2 files that could not be read."
    assert "half of a batch job" in store.faults[-1]
