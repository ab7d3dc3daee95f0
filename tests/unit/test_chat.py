import pytest

from tests.support.chats import TOOLS, calls, chat, result, says, trace_of, user
from tracepin.apis.openai_chat import CHAT
from tracepin.model.chat import (
    ShapeError,
    ToolCall,
    Usage,
    read_messages,
    read_tools,
    read_usage,
    text_of,
    tool_calls_of,
)


def call_with(**fields):
    return {"role": "assistant", "tool_calls": [{"function": {"name": "find"}} | fields]}


def test_the_older_function_spelling_is_brought_up_to_date():
    asked = {"role": "assistant", "function_call": {"name": "find", "arguments": "{}"}}
    made, answered = read_messages([asked, {"role": "function", "name": "find", "content": "ok"}])
    assert (answered["role"], answered["tool_call_id"]) == ("tool", made["tool_calls"][0]["id"])
    assert read_tools([tool["function"] for tool in TOOLS]) == TOOLS


@pytest.mark.parametrize(
    ("messages", "ids"),
    [
        ([call_with(id=0), result(0)], ["0"]),
        ([calls("find", "pay"), result(None), result(None)], ["find", "pay"]),
        ([calls("find", "pay"), result("find"), result(None)], ["find", "pay"]),
        ([calls("find"), result("other")], ["other"]),
    ],
)
def test_results_with_numeric_or_no_ids_are_paired_with_their_calls(messages, ids):
    assert [message["tool_call_id"] for message in read_messages(messages)[1:]] == ids


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ({"a": 1}, '{"a":1}'),
        ([], "[]"),
        ([{"type": "bus"}], '[{"type":"bus"}]'),
        ([{"type": "text", "text": "a"}], "a"),
    ],
)
def test_a_result_logged_as_a_json_value_becomes_its_text(content, text):
    assert text_of(read_messages([result("find", content)])[0]) == text


@pytest.mark.parametrize(
    ("logged", "parsed"),
    [('{"a": 1}', {"a": 1}), ({"a": 1}, {"a": 1}), ("", {}), ('{"a', '{"a'), ('{"a": "\ud83d"}', {"a": "\ud83d"})],
)
def test_arguments_are_parsed_or_else_kept_as_text(logged, parsed):
    [message] = read_messages([call_with(function={"name": "find", "arguments": logged})])
    assert tool_calls_of(message) == [ToolCall("find", parsed)]


@pytest.mark.parametrize(
    ("message", "said"),
    [
        ("hi", "is not an object"),
        ({"role": "bot"}, "has the role 'bot'"),
        (user(5), "has content"),
        (call_with(function={}), "has a tool call with no function.name"),
    ],
)
def test_a_misshapen_message_is_named_by_its_number(message, said):
    with pytest.raises(ShapeError, match=f"message 2 {said}"):
        read_messages([user(), message])


@pytest.mark.parametrize(
    ("logged", "usage"),
    [
        ({"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}, Usage(9, 2, 4)),
        ({"input_tokens": "9", "output_tokens": 2.0}, Usage(9, 2)),
        ({"prompt_tokens": float("nan"), "completion_tokens": 2}, None),
        ({"prompt_tokens": -1, "completion_tokens": -1}, None),
        ({"total_tokens": 11}, None),
    ],
)
def test_usage_is_read_or_else_unknown(logged, usage):
    assert read_usage(logged) == usage


@pytest.mark.parametrize("body", [None, {}, {"choices": []}, {"choices": [{"message": None}]}])
def test_a_completion_without_a_message_is_refused(body):
    with pytest.raises(ShapeError):
        CHAT.read_response(body)


def test_a_number_logged_as_text_is_read_and_an_unreadable_one_is_noted():
    trace = trace_of(chat(user(), says(), tools=None, temperature="0.2", seed="7", max_tokens="inf", latency_ms="90"))
    assert trace.calls[0].request == {"model": "desk", "temperature": 0.2, "seed": 7, "messages": [user()]}
    assert (trace.latency_ms, trace.notes) == (90, ["max_tokens could not be read, and was left out"])


@pytest.mark.parametrize("time", [1741600800, 1741600800000, "2025-03-10T11:00:00+01:00", "2025-03-10 10:00"])
def test_a_time_is_read_in_its_usual_spellings(time):
    assert trace_of(chat(timestamp=time)).started_at.isoformat() == "2025-03-10T10:00:00+00:00"
