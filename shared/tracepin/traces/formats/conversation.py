"""Read conversation logs and fine-tuning files, in any API's shape. Each assistant message gives one call."""

from typing import Any

from tracepin.apis import exchange
from tracepin.apis.anthropic import read as anthropic
from tracepin.apis.bedrock import read as bedrock
from tracepin.apis.gemini import read as gemini
from tracepin.apis.openai_chat import CHAT
from tracepin.apis.openai_responses import read as responses
from tracepin.apis.reading import expecting, objects_in, picked
from tracepin.codec import unwrapped
from tracepin.model.chat import (
    DECODING_PARAMETERS,
    NUMERIC_PARAMETERS,
    UNREAD,
    Message,
    Request,
    ShapeError,
    instructions_of,
    read_number,
    read_usage,
)
from tracepin.model.gaps import GapKind
from tracepin.model.trace import Call, Trace
from tracepin.traces.formats.fields import id_of, latency_of, metadata_of, start_of
from tracepin.traces.formats.media import media_keys, with_images

MAX_MESSAGES = 5000
READ_KEYS = {"id", "model", "messages", "tools", "functions", "usage", "latency_ms", *DECODING_PARAMETERS}
MESSAGE_KEYS = {
    *("role", "content", "name", "tool_calls", "tool_call_id", "function_call", "refusal", "annotations", "audio"),
    *("cache_control", "provider_specific_fields", "reasoning_content"),
}
WEIGHTS = {"weight", "loss_weight"}
ANTHROPIC_KEYS = {"system", "stop_sequences", "output_config", "mcp_servers", *anthropic.OWN_PARAMETERS}
BEDROCK_KEYS = {"system", "modelId", "schemaVersion", "toolConfig", "inferenceConfig", "additionalModelRequestFields"}
GEMINI_KEYS = {
    *("contents", "config", "systemInstruction", "system_instruction"),
    *("generationConfig", "generation_config", "toolConfig", "tool_config"),
}


def recognises(record: dict[str, Any]) -> bool:
    return (
        "messages" in record
        or any("parts" in content for content in objects_in(record.get("contents")))
        or {"input", "preferred_output"} <= record.keys()
        or all(isinstance(record.get(key), str) for key in ("prompt", "completion"))
    )


def is_bare(record: Any) -> bool:
    """Say whether a record is a list of messages and no more. With other keys, they might be of several chats."""
    if not (isinstance(record, list) and record):
        return False
    return all(isinstance(each, dict) and "role" in each and each.keys() <= MESSAGE_KEYS for each in record)


def read(logged: dict[str, Any]) -> Trace:
    logged = _from_fine_tuning(logged)
    record = logged | _parsed_lists(logged)
    numbers = {key: read_number(record[key]) for key in (*NUMERIC_PARAMETERS, "latency_ms") if key in record}
    whole, api_keys = _in_chat_shape(record | numbers)
    whole.pop(UNREAD, None)  # A conversation's other keys are its metadata.
    if isinstance(prompt := record.get("system_prompt"), str) and prompt and not instructions_of(whole["messages"]):
        whole["messages"].insert(0, {"role": "system", "content": prompt})
        api_keys = api_keys | {"system_prompt"}
    media = media_keys(record)
    placed = with_images(whole["messages"], picked(record, *media)) if media else whole["messages"]
    whole["messages"] = placed or whole["messages"]
    if len(whole["messages"]) > MAX_MESSAGES:
        raise ShapeError(f"the conversation has over {MAX_MESSAGES} messages, which is the limit")
    if not (calls := calls_of(whole)):
        raise ShapeError("the conversation has no assistant message")
    if placed is None or any(message.get("images") for message in whole["messages"]):
        for call in calls:
            call.gaps.append(GapKind.LOST_ATTACHMENT.gap())
    time_key, started_at = start_of(record)
    usage = anthropic.read_usage(record.get("usage")) or read_usage(record.get("usage"))
    unread = [key for key, value in (*numbers.items(), ("usage", usage)) if value is None and record.get(key)]
    return Trace(
        id=id_of(logged),
        calls=calls,
        started_at=started_at,
        metadata=metadata_of(record, read={*READ_KEYS, *api_keys, *media, time_key}),
        usage=usage,
        latency_ms=latency_of(record.get("latency_ms")),
        notes=[f"{key} could not be read, and was left out" for key in unread],
    )


def _parsed_lists(record: dict[str, Any]) -> dict[str, Any]:
    """Parse the lists that a record holds as JSON text, as data sets do to keep one type in each column."""
    lists = {key: unwrapped(record[key]) for key in ("messages", "tools", "functions") if record.get(key)}
    for key, listed in lists.items():
        if isinstance(listed, list):
            lists[key] = [_with_parsed_calls(unwrapped(each)) for each in listed]
        elif isinstance(listed, dict) and key != "messages":
            lists[key] = [listed]
    return lists


def _with_parsed_calls(message: Any) -> Any:
    is_text = isinstance(message, dict) and isinstance(message.get("tool_calls"), str)
    return message | {"tool_calls": unwrapped(message["tool_calls"]) or None} if is_text else message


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
    if gemini.is_request(record):
        return gemini.read_request(record), GEMINI_KEYS
    if bedrock.is_request(record):
        return bedrock.read_request(record), BEDROCK_KEYS
    if anthropic.is_request(record):
        return anthropic.read_request(record), ANTHROPIC_KEYS
    if responses.are_items(record.get("messages")):
        return responses.read_request(record | {"input": record["messages"]}), {"instructions", "max_output_tokens"}
    return CHAT.read_request(record), {"function_call"}


def _request(whole: Request, history: list[Message], response: Message) -> Request:
    request = whole | {"messages": history}
    if request.get("tool_choice") not in (None, "auto", "none") and not response.get("tool_calls"):
        del request["tool_choice"]  # a call that gave text cannot have been forced to a tool
    return request


def _from_fine_tuning(record: dict[str, Any]) -> dict[str, Any]:
    """Rewrite a fine-tuning example as a conversation, and give any other record back as it is."""
    match record:
        case {"input": {"messages": _} as asked, "preferred_output": preferred, **rest}:
            rest.pop("non_preferred_output", None)
            with expecting("the preference example"):
                return {**rest, **asked, "messages": [*asked["messages"], *preferred]}
        case {"messages": list(messages)} if any(each.keys() & WEIGHTS for each in objects_in(messages)):
            with expecting("the training example"):  # an endpoint refuses a message with a weight
                return record | {"messages": [{k: v for k, v in each.items() if k not in WEIGHTS} for each in messages]}
        case {"prompt": str(prompt), "completion": str(completion), **rest} if "messages" not in rest:
            return rest | {
                "messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": completion}]
            }
    return record
