import json

import pytest

from tests.support.chats import TOOLS, calls, chat, result, says, system, trace_of, user
from tracepin.model.chat import ShapeError, tool_calls_of

FIND, PAY = (json.dumps({"name": name, "arguments": {"order": 12}}) for name in ("find", "pay"))


def sharegpt(*turns, **fields):
    return {"conversations": [{"from": speaker, "value": value} for speaker, value in turns]} | fields


@pytest.mark.parametrize(
    "record",
    [
        sharegpt(("system", "Be brief."), ("Human", "Hello"), ("GPT", "Done.")),
        sharegpt(("human", "Hello"), ("gpt", "Done."), system="Be brief.", tools=""),
        sharegpt(("human", "Hello"), system_prompt="Be brief.", chosen={"from": "gpt", "value": "Done."}, rejected={}),
        {"messages": json.dumps([system(), user(), says()]), "tools": "[]"},
    ],
)
def test_a_conversation_keeps_its_prompt(record):
    trace = trace_of(record)
    assert [(call.request, call.response) for call in trace.calls] == [({"messages": [system(), user()]}, says())]
    assert trace.metadata == {}


@pytest.mark.parametrize(
    "steps",
    [
        [("function_call", f"[{FIND}, {PAY}]"), ("observation", '["sent", "paid"]')],
        [("tool_call", FIND), ("tool_call", PAY), ("tool_response", "sent"), ("tool_response", "paid")],
        [
            ("gpt", f"<tool_call>\n{FIND}\n</tool_call>\n<tool_call>\n{PAY}\n</tool_call>"),
            ("tool", "<tool_response>\nsent\n</tool_response>\n<tool_response>\npaid\n</tool_response>"),
        ],
    ],
)
def test_calls_and_observations_are_a_tool_loop(steps):
    tools = json.dumps([tool["function"] for tool in TOOLS])
    trace = trace_of(sharegpt(("human", "Hello"), *steps, ("gpt", "Done."), tools=tools))
    asking, answering = trace.calls
    assert tool_calls_of(asking.response) == tool_calls_of(calls("find", "pay", order=12))
    assert [message["content"] for message in answering.request["messages"][2:]] == ["sent", "paid"]
    assert (answering.request["tools"], trace.gaps) == (TOOLS, [])


def test_a_call_that_is_not_json_is_refused():
    with pytest.raises(ShapeError, match="a tool call is not a JSON object"):
        trace_of(sharegpt(("human", "Hello"), ("function_call", "find(12)")))


def test_tools_as_json_text_are_read():
    record = chat(user(), calls("find"), result("find"), says())
    assert trace_of(record | {"tools": json.dumps(TOOLS)}) == trace_of(record)


@pytest.mark.parametrize(
    "media",
    [
        {"images": ["covers/7.jpg"]},
        {"image": "7"},
        {"videos": ["https://shop.example/7.mp4"]},
        {"images": [{"bytes": "AA"}]},
    ],
)
def test_media_that_cannot_be_sent_are_a_gap(media):
    trace = trace_of(chat(user("<image>What is this?"), says(), **media))
    assert (trace.gaps, trace.metadata) == (["an attachment in the history was not recorded"], {})


def test_an_image_at_an_address_takes_its_place_and_a_label_is_no_image():
    url = "https://shop.example/7.jpg"
    [call] = trace_of(chat(user("<image>What?"), says(), images=[url])).calls
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What?"}]
    assert (call.request["messages"], call.gaps) == ([user(parts)], [])
    assert trace_of(chat(image="python:3.12")).metadata == {"image": "python:3.12"}
