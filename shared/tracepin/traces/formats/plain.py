"""A plain recording: what went into an app and what came out, with no provider's shape.

{session_id, timestamp, request: {input, context, config}, response: {output, tool_calls, tokens_used, latency_ms}}
"""

from typing import Any

from tracepin import codec
from tracepin.apis import exchange
from tracepin.apis.parameters import server_parameters
from tracepin.apis.reading import assistant_message, error_of, expecting, non_null, picked, tool_call
from tracepin.codec import unwrapped
from tracepin.model.chat import (
    DECODING_PARAMETERS,
    Message,
    ShapeError,
    Usage,
    instructions_of,
    read_messages,
    read_usage,
)
from tracepin.model.trace import Call, Trace
from tracepin.traces.formats.conversation import calls_of
from tracepin.traces.formats.fields import first_of, id_of, latency_of, metadata_of, start_of

HISTORY_KEYS = ("messages", "history", "chat_history", "conversation_history")
PROMPT_KEYS = ("system_prompt", "system", "instructions")
CONFIG_KEYS = ("model", "tools", "functions", *DECODING_PARAMETERS)
RESULT_KEYS = ("result", "output", "response")
CONTEXT_NOTE = "where the context stood in the prompt was not recorded, so it follows the system prompt"
ORDER_NOTE = "which tool calls were parallel was not recorded, so they are taken one after another"
TOKENS_NOTE = "tokens_used does not tell input from output, so it is kept as metadata"


def is_recording(record: dict[str, Any]) -> bool:
    """Say whether a record is a plain recording. A Responses exchange looks alike, but its output is a list."""
    request, response = unwrapped(record.get("request")), unwrapped(record.get("response"))
    if not isinstance(request, dict) or "input" not in request:
        return False
    response = response if isinstance(response, dict) else {}
    return (
        not request.keys().isdisjoint(("context", "config"))
        or not response.keys().isdisjoint(("tool_calls", "tokens_used"))
        or isinstance(response.get("output"), str | dict)
    )


def read(record: dict[str, Any]) -> Trace:
    notes: list[str] = []
    with expecting("the recording"):
        request, response = unwrapped(record["request"]), unwrapped(record.get("response")) or {}
        if isinstance(response, str):
            response = {"output": response}
        config = picked(request, *CONFIG_KEYS, *PROMPT_KEYS) | (unwrapped(request.get("config")) or {})
        parameters = picked(config, *CONFIG_KEYS) | server_parameters(request | config)
        asked = exchange.read_request(parameters | {"messages": _history(request, config, notes)})
        steps, error = _steps(response, notes), error_of(response) or error_of(record)
        whole = asked | {"messages": read_messages([*asked["messages"], *steps])}
    calls = calls_of(whole, len(asked["messages"]))
    if not calls or (error and response.get("output") in (None, "")):
        calls.append(Call(whole, None, error))
    time_key, started_at = start_of(record)
    metadata = non_null(config, but=(*CONFIG_KEYS, *PROMPT_KEYS))
    metadata |= metadata_of(record, read={"id", "request", "response", "error", time_key})
    usage = _usage(tokens := first_of(response, "tokens_used", "usage"))
    if tokens and usage is None:
        metadata["tokens_used"] = tokens
        notes.append(TOKENS_NOTE)
    latency_ms = latency_of(response.get("latency_ms"))
    return Trace(id_of(record), calls, started_at, metadata, usage, latency_ms, notes, source="plain recording")


def _usage(tokens: Any) -> Usage | None:
    if not isinstance(tokens, dict):
        return None
    short = {
        "input_tokens": first_of(tokens, "input", "prompt"),
        "output_tokens": first_of(tokens, "output", "completion"),
    }
    return read_usage(short | tokens)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else codec.encode_text(value)


def _are_messages(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, dict) and "role" in each for each in value)


def _history(request: dict[str, Any], config: dict[str, Any], notes: list[str]) -> list[Message]:
    asked, context = request["input"], request.get("context")
    if asked in (None, "", [], {}):
        raise ShapeError("the input is empty")
    if isinstance(asked, dict) and _are_messages(asked.get("messages")):
        asked = asked["messages"]
    earlier: list[Message] = []
    prompt = first_of(config, *PROMPT_KEYS)
    if context and _are_messages(context):
        earlier, context = context, None
    elif isinstance(context, dict):
        history_key = next(
            (key for key in HISTORY_KEYS if context.get(key) == [] or _are_messages(context.get(key))), ""
        )
        earlier, prompt = context.get(history_key, []), prompt or context.get("system_prompt")
        context = non_null(context, but=(history_key, "system_prompt"))
    messages = [*earlier, *(asked if _are_messages(asked) else [{"role": "user", "content": _as_text(asked)}])]
    if prompt and not instructions_of(messages):
        messages.insert(0, {"role": "system", "content": prompt})
    if context:
        notes.append(CONTEXT_NOTE)
        passages = context if isinstance(context, list) else [context]
        # A message of its own, so that a change of system prompt leaves it in place.
        place = int(messages[0] is instructions_of(messages))
        messages.insert(place, {"role": "system", "content": "\n\n".join(map(_as_text, passages))})
    return messages


def _steps(response: dict[str, Any], notes: list[str]) -> list[Message]:
    """Turn a response into messages: the tool calls with their results, and then the answer."""
    made, output = unwrapped(response.get("tool_calls")) or [], response.get("output")
    if not isinstance(made, list):
        raise ShapeError("tool_calls must be a list")
    made = [{"name": each} if isinstance(each, str) else each for each in made]
    calls = [_tool_call(each, number) for number, each in enumerate(made, 1)]
    results = [next((_as_text(each[key]) for key in RESULT_KEYS if key in each), None) for each in made]
    steps: list[Message] = []
    if None in results:
        steps.append(assistant_message("", calls))
    else:
        for call, result in zip(calls, results, strict=True):
            steps += assistant_message("", [call]), {"role": "tool", "tool_call_id": call["id"], "content": result}
        notes += [ORDER_NOTE] if len(calls) > 1 else []
    return steps if output in (None, "") else [*steps, assistant_message(_as_text(output), [])]


def _tool_call(made: dict[str, Any], number: int) -> dict[str, Any]:
    function = made["function"] if isinstance(made.get("function"), dict) else made
    name = first_of(function, "name", "tool", "tool_name", "function")
    arguments = first_of(function, "arguments", "args", "input", "parameters", "params")
    return tool_call(made.get("id") or f"call_{number}", name, arguments)
