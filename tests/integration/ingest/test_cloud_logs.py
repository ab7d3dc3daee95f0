import json

import pytest

from tests.support.chats import says, system, trace_of, user
from tracepin.model.chat import Usage

CONVERSE = {"system": [{"text": "Be brief."}], "messages": [{"role": "user", "content": [{"text": "Hello"}]}]}
CONVERSED = {"output": {"message": {"content": [{"text": "Done."}]}}, "stopReason": "end_turn"}
CLAUDE = {"anthropic_version": "bedrock-2023-05-31", "system": "Be brief.", "messages": [user()], "max_tokens": 9}
CLAUDE_EVENTS = [
    {"type": "message_start", "message": {}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Done."}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
]
LLAMA = "<|begin_of_text|>" + "<|eot_id|>".join(
    f"<|start_header_id|>{role}<|end_header_id|>\n\n{text}"
    for role, text in (("system", "Be brief."), ("user", "Hello"), ("assistant", ""))
)
GEMINI = {"system_instruction": {"parts": [{"text": "Be brief."}]}, "contents": [{"parts": [{"text": "Hello"}]}]}
GENERATED = {"candidates": [{"content": {"role": "model", "parts": [{"text": "Done."}]}, "finish_reason": "STOP"}]}


def invocation(body, response, **fields):
    return {
        "schemaType": "ModelInvocationLog",
        "timestamp": "2026-10-01T10:00:00Z",
        "modelId": "arn:aws:bedrock:us-east-1::foundation-model/desk",
        "requestMetadata": {"plan": "pro"},
        "input": {"inputBodyJson": body, "inputTokenCount": 9},
        "output": {"outputBodyJson": response, "outputTokenCount": 2},
    } | fields


@pytest.mark.parametrize(
    ("body", "response"),
    [
        (CONVERSE | {"inferenceConfig": {"maxTokens": 9}}, CONVERSED),
        (CONVERSE | {"schemaVersion": "messages-v1", "inferenceConfig": {"max_new_tokens": 9}}, CONVERSED),
        (CLAUDE, CLAUDE_EVENTS),
        ({"prompt": LLAMA, "max_gen_len": 9}, [{"generation": "Do"}, {"generation": "ne.", "stop_reason": "stop"}]),
        (
            {"prompt": "<s>[INST] <<SYS>>\nBe brief.\n<</SYS>>\n\nHello [/INST]", "max_tokens": 9},
            {"outputs": [{"text": "Done.", "stop_reason": "stop"}]},
        ),
        (
            {"prompt": "Be brief.\n\nHuman: Hello\n\nAssistant:", "max_tokens_to_sample": 9},
            {"completion": "Done.", "stop_reason": "stop_sequence"},
        ),
        (
            {"preamble": "Be brief.", "message": "Hello", "max_tokens": 9},
            {"text": "Done.", "finish_reason": "COMPLETE"},
        ),
    ],
)
def test_bedrocks_bodies_give_the_same_call(body, response):
    trace = trace_of(invocation(body, response))
    [call] = trace.calls
    assert call.request == {"model": "desk", "max_tokens": 9, "messages": [system(), user()]}
    assert (call.response, call.finish_reason, call.usage, call.gaps) == (says(), "stop", Usage(9, 2), [])
    assert trace.metadata == {"plan": "pro"}


MOVED_IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "s3://logs/1.png"}}


@pytest.mark.parametrize(
    ("entry", "gap"),
    [
        (invocation(None, CONVERSED, input={"inputBodyS3Path": "s3://logs/1"}), "the history is missing"),
        (invocation(CONVERSE, None, output={"outputBodyS3Path": "s3://logs/2"}), "the response is missing"),
        (invocation(CLAUDE, CLAUDE_EVENTS[:2]), "cut short"),
        (invocation(CLAUDE | {"messages": [user([MOVED_IMAGE])]}, CLAUDE_EVENTS), "only its provider can read"),
        (invocation({"prompt": "<|im_start|>user\nHello"}, {"generation": "Done."}), "the history is missing"),
        (invocation({"prompt": LLAMA + "Do"}, {"generation": "ne."}), "the history is missing"),
        (invocation({"message": "Hello", "documents": [{"a": "b"}]}, {"text": "Done."}), "the history is missing"),
    ],
)
def test_what_bedrocks_log_lacks_is_a_gap(entry, gap):
    assert gap in trace_of(entry).gaps[0]


def test_cloudwatchs_events_are_unwrapped_and_each_call_is_kept(sqlite_store):
    moved = {"inputBodyS3Path": "s3://logs/1"}
    entries = [
        invocation(CONVERSE, CONVERSED),
        invocation(CLAUDE, None, errorCode="ThrottlingException", modelId="other"),
        invocation({"inputText": "Hello"}, {"embedding": [1]}, modelId="amazon.titan-embed-text-v2:0"),
        *(invocation(None, CONVERSED, input=moved, requestId=name) for name in "ab"),
    ]
    traces = sqlite_store.add({"events": [{"message": json.dumps(entry)} for entry in entries]})
    outcomes = sorted((call.error or "", len(call.gaps)) for trace in traces for call in trace.calls)
    assert outcomes == [("", 0), ("", 1), ("", 1), ("ThrottlingException", 0)]
    assert sqlite_store.faults == []


@pytest.mark.parametrize(
    "columns",
    [
        {"full_request": GEMINI, "full_response": GENERATED},
        {"full_request": json.dumps(GEMINI), "full_response": json.dumps([GENERATED])},
        {"request_payload": [json.dumps(CLAUDE)], "response_payload": list(map(json.dumps, CLAUDE_EVENTS))},
    ],
)
def test_a_vertex_row_is_one_call(columns):
    about = {"logging_time": "2026-10-01 10:00:00.5 UTC", "metadata": '{"request_latency": 840}'}
    trace = trace_of(columns | about | {"model": "publishers/google/models/desk"})
    [call] = trace.calls
    assert (call.request["model"], call.request["messages"], call.response) == ("desk", [system(), user()], says())
    assert (call.latency_ms, trace.started_at.hour, trace.gaps) == (840, 10, [])


def test_a_gemini_log_takes_its_model_from_the_line_or_else_the_response():
    line = {"request": GEMINI, "response": GENERATED | {"modelVersion": "served"}}
    models = [trace_of(each).calls[0].request["model"] for each in (line, line | {"model": "models/desk"})]
    assert models == ["served", "desk"]


@pytest.mark.parametrize(
    "example",
    [
        GEMINI | {"contents": [*GEMINI["contents"], {"role": "Model", "parts": [{"text": "Done."}]}]},
        CONVERSE | {"messages": [*CONVERSE["messages"], {"role": "Assistant", "content": [{"text": "Done."}]}]},
    ],
)
def test_a_tuning_example_in_gemini_or_converse_shape_is_a_conversation(example):
    trace = trace_of(example)
    assert [(call.request["messages"], call.response) for call in trace.calls] == [([system(), user()], says())]
    assert trace.metadata == {}


ABOUT = {"name": "Returns", "format": "txt", "context": "From 2026"}
TITLED = {"type": "document", "title": "Returns", "context": "From 2026"}
RETURNS = "Returns\n\nFrom 2026\n\nWithin a week."


@pytest.mark.parametrize(
    ("block", "text"),
    [
        ({"document": ABOUT | {"source": {"text": "Within a week."}}}, RETURNS),
        ({"document": ABOUT | {"source": {"content": [{"text": "Within a week."}]}}}, RETURNS),
        (TITLED | {"source": {"type": "text", "data": "Within a week."}}, RETURNS),
        ({"document": ABOUT | {"format": "pdf", "source": {"bytes": "AAAA"}}}, None),
        (TITLED | {"source": {"type": "content", "content": [{"type": "image", "source": {}}]}}, None),
    ],
)
def test_a_document_keeps_its_title_and_context_or_is_a_gap(block, text):
    [call] = trace_of(invocation({"messages": [user([block])]}, CONVERSED)).calls
    [message] = call.request["messages"]
    assert (message["content"], bool(call.gaps)) == (text or "", text is None)


@pytest.mark.parametrize(("data", "text"), [("SGVsbG8=", "Hello"), ("/w==", ""), ("<cut>", "")])
def test_geminis_inline_text_file_is_text_if_it_can_be_decoded(data, text):
    contents = [{"parts": [{"inlineData": {"mimeType": "text/plain", "data": data}}]}]
    [call] = trace_of({"request": {"contents": contents}, "response": GENERATED}).calls
    assert (call.request["messages"][0]["content"], bool(call.gaps)) == (text, not text)


def test_a_stream_with_the_result_of_bedrocks_own_tool_reads_as_its_whole_response():
    result, found = {"toolUseId": "t1", "status": "success"}, [{"text": "Open"}, {"json": {"until": 6}}]
    deltas = [(0, {"toolResult": found[:1]}), (0, {"toolResult": found[1:]}), (1, {"text": "Done."})]
    events = [
        {"messageStart": {"role": "assistant"}},
        {"contentBlockStart": {"contentBlockIndex": 0, "start": {"toolResult": result}}},
        *({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}} for index, delta in deltas),
        {"messageStop": {"stopReason": "end_turn"}},
    ]
    content = [{"toolResult": result | {"content": found}}, {"text": "Done."}]
    whole = CONVERSED | {"output": {"message": {"content": content}}}
    assert trace_of(invocation(CONVERSE, events)).calls == trace_of(invocation(CONVERSE, whole)).calls
