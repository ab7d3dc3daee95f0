"""One exchange on each API, whole and streamed. The wire tests hold these to the SDKs' own types."""

import json

SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}
QUESTION = {"role": "user", "content": "Where are orders 12 and 13?"}
ARGUMENTS = ['{"order":12}', '{"order":13}']
CALLS = [
    {"id": f"call_{n}", "type": "function", "function": {"name": "track", "arguments": arguments}}
    for n, arguments in enumerate(ARGUMENTS)
]
SAID = {"role": "assistant", "content": "Looking 🔎", "tool_calls": CALLS}
TOOLS = [{"type": "function", "function": {"name": "track", "parameters": SCHEMA}}]

CHAT_REQUEST = {"model": "desk", "messages": [QUESTION], "tools": TOOLS}
CHAT_USAGE = {
    "prompt_tokens": 100,
    "completion_tokens": 9,
    "total_tokens": 109,
    "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10},
}
CHAT_HEAD = {"id": "chat_1", "created": 1790000000, "model": "desk-1"}
CHAT_RESPONSE = CHAT_HEAD | {
    "object": "chat.completion",
    "choices": [{"index": 0, "message": SAID, "finish_reason": "tool_calls"}],
    "usage": CHAT_USAGE,
}
CHAT_DELTAS = [
    {"role": "assistant", "content": "Looking"},
    {"content": " 🔎"},
    *(
        {"tool_calls": [call | {"index": n, "function": {"name": "track", "arguments": '{"order"'}}]}
        for n, call in enumerate(CALLS)
    ),
    *({"tool_calls": [{"index": n, "function": {"arguments": f":{12 + n}}}"}}]} for n in range(2)),
]
CHUNK = CHAT_HEAD | {"object": "chat.completion.chunk"}
CHAT_EVENTS = [
    *(CHUNK | {"choices": [{"index": 0, "delta": delta}]} for delta in CHAT_DELTAS),
    CHUNK | {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]},
    CHUNK | {"choices": [], "usage": CHAT_USAGE},
]

RESPONSES_REQUEST = {
    "model": "desk",
    "input": QUESTION["content"],
    "tools": [{"type": "function", "name": "track", "parameters": SCHEMA, "strict": None}],
}
OUTPUT = [
    {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [{"type": "output_text", "text": SAID["content"], "annotations": []}],
    },
    *({"type": "function_call", "call_id": call["id"], **call["function"]} for call in CALLS),
]
RESPONSES_RESPONSE = {
    "id": "resp_1",
    "object": "response",
    "created_at": 1790000000,
    "model": "desk-1",
    "status": "completed",
    "error": None,
    "output": OUTPUT,
    "parallel_tool_calls": True,
    "tool_choice": "auto",
    "tools": [],
    "usage": {
        "input_tokens": 100,
        "output_tokens": 9,
        "total_tokens": 109,
        "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 10},
        "output_tokens_details": {"reasoning_tokens": 0},
    },
}
RESPONSES_EVENTS = [
    {
        "type": "response.created",
        "sequence_number": 0,
        "response": RESPONSES_RESPONSE | {"status": "in_progress", "output": []},
    },
    {"type": "response.completed", "sequence_number": 1, "response": RESPONSES_RESPONSE},
]

ANTHROPIC_REQUEST = {
    "model": "desk",
    "max_tokens": 50,
    "messages": [QUESTION],
    "tools": [{"name": "track", "input_schema": SCHEMA}],
}
USES = [{"type": "tool_use", "id": f"call_{n}", "name": "track", "input": {"order": 12 + n}} for n in range(2)]
ANTHROPIC_USAGE = {"input_tokens": 30, "cache_creation_input_tokens": 10, "cache_read_input_tokens": 60}
ANTHROPIC_RESPONSE = {
    "id": "msg_1",
    "type": "message",
    "role": "assistant",
    "model": "desk-1",
    "content": [{"type": "text", "text": SAID["content"]}, *USES],
    "stop_reason": "tool_use",
    "usage": ANTHROPIC_USAGE | {"output_tokens": 9},
}


def block_events(index, opening, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": opening}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def halves(text):
    return ({"type": "input_json_delta", "partial_json": half} for half in (text[:4], text[4:]))


OPENING = {"content": [], "stop_reason": None, "usage": ANTHROPIC_USAGE | {"output_tokens": 1}}
ANTHROPIC_EVENTS = [
    {"type": "message_start", "message": ANTHROPIC_RESPONSE | OPENING},
    *block_events(0, {"type": "text", "text": ""}, {"type": "text_delta", "text": SAID["content"]}),
    *block_events(1, USES[0] | {"input": {}}, *halves(ARGUMENTS[0])),
    *block_events(2, USES[1] | {"input": {}}, *halves(ARGUMENTS[1])),
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 9}},
    {"type": "message_stop"},
]

EXCHANGES = {
    "chat": (CHAT_REQUEST, CHAT_RESPONSE, CHAT_EVENTS),
    "responses": (RESPONSES_REQUEST, RESPONSES_RESPONSE, RESPONSES_EVENTS),
    "anthropic": (ANTHROPIC_REQUEST, ANTHROPIC_RESPONSE, ANTHROPIC_EVENTS),
}


def as_event_text(events):
    named = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    return "".join(
        f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n" for name, event in zip(named, events, strict=True)
    )
