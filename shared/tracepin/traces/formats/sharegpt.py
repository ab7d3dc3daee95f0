"""Rewrite ShareGPT's conversations, and the near relatives that training tools take, as conversation logs."""

import re
from typing import Any

from tracepin import codec
from tracepin.apis.reading import assistant_message, expecting, non_null, objects_in, tool_call
from tracepin.codec import unwrapped
from tracepin.model.chat import Message, ShapeError, read_role
from tracepin.traces.formats.fields import first_of

TURN_LISTS = ("conversations", "conversation", "messages")
CALLERS = ("function_call", "tool_call")
SPEAKERS = {
    **dict.fromkeys(("chatgpt", "bing", "bard", "bot"), "assistant"),
    **dict.fromkeys(("observation", "function_response", "tool_response"), "tool"),
}
# Hermes and Qwen write calls and their results into the text.
TAGGED_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
TAGGED_RESULT = re.compile(r"<tool_response>(.*?)(?:</tool_response>|\Z)", re.DOTALL)
PART_TEXTS = {"text": "{}", "tool_call": "<tool_call>{}</tool_call>", "reasoning": ""}
THOUGHT = re.compile(r"\s*<think>.*?</think>", re.DOTALL)


def recognises(record: dict[str, Any]) -> bool:
    if "messages" not in record:
        return bool(objects_in(unwrapped(first_of(record, *TURN_LISTS))))
    turns = objects_in(unwrapped(record["messages"]))
    return any("role" not in turn and "from" in turn for turn in turns[:1]) or any(
        turn.get("role") in (*CALLERS, "observation", "tool_response") or _has_call_part(turn.get("content"))
        for turn in turns
    )


def _has_call_part(content: Any) -> bool:
    return any(part.get("type") == "tool_call" and "value" in part for part in objects_in(content))


def as_conversation(record: dict[str, Any]) -> dict[str, Any]:
    key = "messages" if "messages" in record else next(key for key in TURN_LISTS if record.get(key) is not None)
    messages: list[Message] = []
    with expecting("the conversation"):
        chosen = [record["chosen"]] if isinstance(record.get("chosen"), dict) else []  # of a preference example
        for turn in (*unwrapped(record[key]), *chosen):
            is_pair = {"human", "assistant"} <= turn.keys()  # It holds a question and its answer.
            for each in [{"from": role, "value": turn[role]} for role in ("human", "assistant")] if is_pair else [turn]:
                _add(messages, each)
    read = (key, "chosen", "rejected") if chosen else (key,)
    return non_null(record, but=read) | {"messages": messages}


def _add(messages: list[Message], turn: dict[str, Any]) -> None:
    speaker = read_role(first_of(turn, "from", "role")).replace("-", "_")
    role, value = SPEAKERS.get(speaker, speaker), first_of(turn, "value", "content", "text")
    others = {key: turn[key] for key in ("tool_calls", "function_call", "tool_call_id", "images") if turn.get(key)}
    last = messages[-1] if messages else {}
    if role == "tool" or _has_call_part(value):
        value = _as_tagged_text(value)
    if value is None and not others:
        raise ShapeError(f"message {len(messages) + 1} has no value")
    if role in CALLERS or (role == "assistant" and isinstance(value, str) and "<tool_call>" in value):
        said = _calling(value)
        if last.get("role") == "assistant":  # Its text, and each call of one batch, may be a turn of its own.
            messages.pop()
            text = (last["content"] or "") + (said["content"] or "")
            said = assistant_message(text, [*last.get("tool_calls", ()), *said["tool_calls"]])
        messages.append(said)
    elif role == "tool" and not others:
        messages += [{"role": "tool", "content": each} for each in _results(value, len(last.get("tool_calls", ())))]
    else:
        messages.append({"role": role, "content": value} | others)


def _as_tagged_text(value: Any) -> Any:
    """Write LLaMA-Factory's typed parts as one text, without their reasoning. Give any other value back as it is."""
    parts = objects_in(value)
    if not parts or not all(part.get("type") in PART_TEXTS and isinstance(part.get("value"), str) for part in parts):
        return value
    return "".join(PART_TEXTS[part["type"]].format(part["value"]) for part in parts)


def _calling(value: Any) -> Message:
    """Read a turn that calls tools: one call or a list of them, bare or in tags, perhaps after some text."""
    text, written = "", [value]
    if isinstance(value, str) and "<tool_call>" in value:
        text, written = TAGGED_CALL.sub("", value), TAGGED_CALL.findall(value)
    elif isinstance(value, str) and (thought := THOUGHT.match(value)):
        text, written = thought[0], [value[thought.end() :]]
    calls = []
    for batch in map(unwrapped, written):
        for call in batch if isinstance(batch, list) and batch else [batch]:
            function = call.get("function", call) if isinstance(call, dict) else {}
            if not isinstance(function.get("name"), str):
                raise ShapeError("a tool call is not a JSON object with a name and arguments")
            arguments = first_of(function, "arguments", "parameters", "args")
            calls.append(tool_call(call.get("id"), function["name"], arguments))
    return assistant_message(text.strip(), calls)


def _results(value: Any, call_count: int) -> list[Any]:
    """Split an observation into results. One that answers several calls holds a result for each."""
    if isinstance(value, str) and (tagged := TAGGED_RESULT.findall(value)):
        return [each.strip() for each in tagged]
    listed = unwrapped(value)
    if call_count > 1 and isinstance(listed, list) and len(listed) == call_count:
        return [each if isinstance(each, str) else codec.encode_text(each) for each in listed]
    return [value]
