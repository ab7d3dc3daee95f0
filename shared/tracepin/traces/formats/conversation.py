"""Read conversation logs and fine-tuning files, in any API's shape. Each assistant message gives one call."""

from typing import Any

from tracepin.apis import exchange
from tracepin.apis.anthropic import read as anthropic
from tracepin.apis.openai_chat import CHAT
from tracepin.apis.openai_responses import read as responses
from tracepin.apis.reading import expecting
from tracepin.model.chat import (
    DECODING_PARAMETERS,
    NUMERIC_PARAMETERS,
    UNREAD,
    Message,
    Request,
    ShapeError,
    read_number,
    read_usage,
)
from tracepin.model.trace import Call, Trace
from tracepin.traces.formats.fields import id_of, latency_of, metadata_of, start_of

MAX_MESSAGES = 5000
READ_KEYS = {"id", "model", "messages", "tools", "functions", "usage", "latency_ms", *DECODING_PARAMETERS}
ANTHROPIC_KEYS = {"system", "stop_sequences", "output_config", "mcp_servers", *anthropic.OWN_PARAMETERS}


def read(record: dict[str, Any]) -> Trace:
    numbers = {key: read_number(record[key]) for key in (*NUMERIC_PARAMETERS, "latency_ms") if key in record}
    whole, api_keys = _in_chat_shape(record | numbers)
    whole.pop(UNREAD, None)  # A conversation's other keys are its metadata.
    if len(whole["messages"]) > MAX_MESSAGES:
        raise ShapeError(f"the conversation has over {MAX_MESSAGES} messages, which is the limit")
    if not (calls := calls_of(whole)):
        raise ShapeError("the conversation has no assistant message")
    time_key, started_at = start_of(record)
    usage = anthropic.read_usage(record.get("usage")) or read_usage(record.get("usage"))
    unread = [key for key, value in (*numbers.items(), ("usage", usage)) if value is None and record.get(key)]
    return Trace(
        id=id_of(record),
        calls=calls,
        started_at=started_at,
        metadata=metadata_of(record, read={*READ_KEYS, *api_keys, time_key}),
        usage=usage,
        latency_ms=latency_of(record.get("latency_ms")),
        notes=[f"{key} could not be read, and was left out" for key in unread],
    )


def calls_of(whole: Request, start: int = 0) -> list[Call]:
    """Make a call for each assistant message from `start` on."""
    messages = whole["messages"]
    requests = (
        (_request(whole, messages[:index], message), message)
        for index, message in enumerate(messages[start:], start)
        if message["role"] == "assistant"
    )
    return [Call(request, response, gaps=exchange.gaps_of(request)) for request, response in requests]


def _in_chat_shape(record: dict[str, Any]) -> tuple[Request, set[str]]:
    """Give the whole conversation as one request in chat shape, and the record's keys that only its API reads."""
    if anthropic.is_request(record):
        return anthropic.read_request(record), ANTHROPIC_KEYS
    if responses.are_items(record["messages"]):
        return responses.read_request(record | {"input": record["messages"]}), {"instructions", "max_output_tokens"}
    return CHAT.read_request(record), {"function_call"}


def _request(whole: Request, history: list[Message], response: Message) -> Request:
    request = whole | {"messages": history}
    if request.get("tool_choice") not in (None, "auto", "none") and not response.get("tool_calls"):
        del request["tool_choice"]  # a call that gave text cannot have been forced to a tool
    return request


def from_fine_tuning(record: dict[str, Any]) -> dict[str, Any]:
    """Rewrite a fine-tuning example as a conversation, and give any other record back as it is."""
    match record:
        case {"input": {"messages": _} as asked, "preferred_output": preferred, **rest}:
            rest.pop("non_preferred_output", None)
            with expecting("the preference example"):
                return {**rest, **asked, "messages": [*asked["messages"], *preferred]}
        case {"messages": list(messages)} if any(isinstance(each, dict) and "weight" in each for each in messages):
            with expecting("the training example"):  # an endpoint refuses a message with a weight
                return record | {"messages": [{k: v for k, v in each.items() if k != "weight"} for each in messages]}
        case {"prompt": str(prompt), "completion": str(completion), **rest} if "messages" not in rest:
            return rest | {
                "messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": completion}]
            }
    return record
