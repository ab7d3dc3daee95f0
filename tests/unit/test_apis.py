import copy

import anthropic.types
import openai.types.chat
import openai.types.responses
import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming as AnthropicParams
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming as ChatParams
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming as ResponsesParams
from pydantic import TypeAdapter

from tests.support import bodies
from tests.support.bodies import EXCHANGES, QUESTION, SAID, SCHEMA, TOOLS
from tracepin.apis.exchange import gaps_of, read_request, read_response
from tracepin.apis.openai_chat import without_provider_extras
from tracepin.model.chat import Reply, ShapeError, Usage

SDK_TYPES = {
    "chat": (openai.types.chat.ChatCompletion, openai.types.chat.ChatCompletionChunk),
    "responses": (openai.types.responses.Response, openai.types.responses.ResponseStreamEvent),
    "anthropic": (anthropic.types.Message, anthropic.types.RawMessageStreamEvent),
}
REPLY = Reply(SAID, "tool_calls", "desk-1", Usage(100, 9, 60, cache_write_tokens=10))
PICTURE = "data:image/png;base64,AAAA"
THINKING = {"type": "thinking", "thinking": "Two orders.", "signature": "c2ln"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}
CACHED = {"cache_control": {"type": "ephemeral"}}
IN_CHAT_SHAPE = {
    "model": "desk",
    "messages": [
        {"role": "system", "content": "Be brief."},
        {
            "role": "user",
            "content": [{"type": "text", "text": "These?"}, {"type": "image_url", "image_url": {"url": PICTURE}}],
        },
        SAID,
        {"role": "tool", "tool_call_id": "call_0", "content": "Sent"},
        {"role": "tool", "tool_call_id": "call_1", "content": "No such order"},
        {"role": "user", "content": "Thanks"},
    ],
    "tools": TOOLS,
    "tool_choice": {"type": "function", "function": {"name": "track"}},
    "parallel_tool_calls": False,
    "reasoning_effort": "low",
    "response_format": {"type": "json_schema", "json_schema": {"name": "output", "schema": SCHEMA}},
}
RICH_ANTHROPIC = bodies.ANTHROPIC_REQUEST | {
    "system": [{"type": "text", "text": "Be brief."} | CACHED],
    "messages": [
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "These?"},
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
            ],
        },
        {"role": "assistant", "content": [THINKING, *bodies.ANTHROPIC_RESPONSE["content"]]},
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "call_0", "content": [{"type": "text", "text": "Sent"}]},
                {"type": "tool_result", "tool_use_id": "call_1", "content": "No such order", "is_error": True},
                {"type": "text", "text": "Thanks"},
            ],
        },
    ],
    "tools": [bodies.ANTHROPIC_REQUEST["tools"][0] | CACHED],
    "tool_choice": {"type": "tool", "name": "track", "disable_parallel_tool_use": True},
    "stop_sequences": ["END"],
    "thinking": {"type": "adaptive"},
    "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": SCHEMA}},
}
RICH_RESPONSES = bodies.RESPONSES_REQUEST | {
    "instructions": "Be brief.",
    "input": [
        {
            "role": "user",
            "content": [
                {"type": "input_text", "text": "These?"},
                {"type": "input_image", "image_url": PICTURE, "detail": "low"},
            ],
        },
        REASONING,
        *bodies.OUTPUT,
        {"type": "function_call_output", "call_id": "call_0", "output": [{"type": "input_text", "text": "Sent"}]},
        {"type": "function_call_output", "call_id": "call_1", "output": "No such order"},
        {"role": "user", "content": "Thanks"},
    ],
    "tool_choice": {"type": "function", "name": "track"},
    "parallel_tool_calls": False,
    "max_output_tokens": 50,
    "reasoning": {"effort": "low", "summary": "auto"},
    "text": {"format": {"type": "json_schema", "name": "output", "schema": SCHEMA}},
}


def assert_valid(kind, body):
    """Pydantic checks an Iterable only as it is read, and drops keys that it does not know."""

    def unrolled(value):
        if isinstance(value, dict):
            return {key: unrolled(inner) for key, inner in value.items()}
        return [*map(unrolled, value)] if hasattr(value, "__iter__") and not isinstance(value, str) else value

    adapter = TypeAdapter(kind)
    assert unrolled(adapter.validate_python(body)) == body


@pytest.mark.parametrize("api", EXCHANGES)
def test_one_reply_reads_the_same_from_every_api_as_its_sdk_dumps_it(api):
    _, response, events = EXCHANGES[api]
    whole, event = map(TypeAdapter, SDK_TYPES[api])
    dumped = whole.validate_python(response).model_dump(mode="json")
    dumped_events = [event.validate_python(each).model_dump(mode="json") for each in events]
    for body in (response, events, bodies.as_event_text(events), dumped_events):
        assert read_response(body) == REPLY
    assert read_response(dumped).message["tool_calls"] == SAID["tool_calls"]


@pytest.mark.parametrize("api", EXCHANGES)
def test_one_request_reads_the_same_from_every_api(api):
    request = read_request(EXCHANGES[api][0] | {"stream": True})
    request.pop("max_tokens", None)
    assert request.pop("x_responses", None) == ({"recorded": True} if api == "responses" else None)
    assert request == {"model": "desk", "messages": [QUESTION], "tools": TOOLS}


def test_an_anthropic_request_becomes_one_that_chat_completions_takes():
    assert_valid(AnthropicParams, RICH_ANTHROPIC)
    plain = without_provider_extras(read_request(RICH_ANTHROPIC))
    assert plain == IN_CHAT_SHAPE | {"max_tokens": 50, "stop": ["END"]}
    assert_valid(ChatParams, plain)


def test_a_responses_request_becomes_one_that_chat_completions_takes():
    assert_valid(ResponsesParams, RICH_RESPONSES)
    expected = copy.deepcopy(IN_CHAT_SHAPE) | {"max_completion_tokens": 50}
    expected["messages"][1]["content"][1]["image_url"]["detail"] = "low"
    assert without_provider_extras(read_request(RICH_RESPONSES)) == expected


def test_what_anthropic_adds_is_kept_and_survives_being_stripped_from_a_copy():
    request = read_request(RICH_ANTHROPIC)
    without_provider_extras(request)
    assert request["x_anthropic"] == {
        "thinking": {"type": "adaptive"},
        "cache_marks": [{"message": 0, "block": 0} | CACHED],
    }
    assert request["messages"][2]["x_anthropic"] == {"blocks": [{"index": 0, "block": THINKING}]}
    assert request["messages"][4]["x_anthropic"] == {"is_error": True}
    assert request["tools"][0]["x_anthropic"] == CACHED
    assert gaps_of(request) == []


def test_reasoning_items_are_kept_with_the_ids_that_they_must_go_back_with():
    extras = read_request(RICH_RESPONSES)["messages"][2]["x_responses"]
    assert extras == {"items": [{"index": 0, "item": REASONING}], "item_ids": ["rs_1", "msg_1", None, None]}


def test_the_credentials_of_a_remote_tool_are_not_kept():
    remote = {"type": "mcp", "server_label": "crm", "authorization": "opensesame", "headers": {"k": "opensesame"}}
    server = {"type": "url", "name": "crm", "authorization_token": "opensesame"}
    for body in (RICH_RESPONSES | {"tools": [remote]}, RICH_ANTHROPIC | {"mcp_servers": [server]}):
        request = read_request(body)
        assert "opensesame" not in str(request)
        assert "built into the provider" in gaps_of(request)[0]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (bodies.ANTHROPIC_RESPONSE | {"stop_reason": "max_tokens"}, "length"),
        (bodies.ANTHROPIC_RESPONSE | {"stop_reason": "refusal"}, "content_filter"),
        (bodies.ANTHROPIC_RESPONSE | {"stop_reason": "end_turn"}, "stop"),
        (
            bodies.RESPONSES_RESPONSE | {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
            "length",
        ),
        (bodies.RESPONSES_RESPONSE | {"status": "failed"}, "error"),
    ],
)
def test_finish_reasons_take_their_chat_names(body, reason):
    assert read_response(body).finish_reason == reason


@pytest.mark.parametrize("api", EXCHANGES)
def test_a_stream_that_stops_early_is_not_taken_for_an_answer(api):
    with pytest.raises(ShapeError, match="stream ends before"):
        read_response(EXCHANGES[api][2][:-2] or EXCHANGES[api][2][:1])


def test_streamed_calls_with_no_index_stay_apart():
    chunks = [{"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "stop"}]} for call in bodies.CALLS]
    assert read_response(chunks).message["tool_calls"] == bodies.CALLS
