"""Read Braintrust's rows, as spans with OpenInference's names for the same things.

Its wrappers take a request apart: the messages are the row's `input`, and the rest is among its `metadata`.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tracepin import codec
from tracepin.apis import exchange
from tracepin.apis.anthropic.read import OWN_PARAMETERS
from tracepin.apis.gemini import read as gemini
from tracepin.apis.openai_responses import read as responses
from tracepin.apis.parameters import HOLDS_CREDENTIAL
from tracepin.apis.reading import STORED_HISTORY, non_null, picked
from tracepin.apis.registry import ApiName
from tracepin.model.chat import DECODING_PARAMETERS, GEMINI_EXTRAS, UNREAD, ShapeError
from tracepin.traces.spans.messages import LOST_PART
from tracepin.traces.spans.schemas import schema_format
from tracepin.traces.spans.span import LOG_KEYS, Span, as_list, as_object, as_text, first, objects, read_time_ns
from tracepin.traces.spans.values import read_exchange, read_settings

Row = dict[str, Any]

SECOND_NS = 10**9
ROW_LISTS = ("events", "data", "rows")
HISTORY_KEYS = ("messages", "prompt", "contents")
PARAMETER_HOLDERS = ("params", "invocation_params", "modelCallSettings")
TOOL_KEYS = ("tools", "functions", "function_call", "toolConfig")
ANTHROPIC_KEYS = ("system", "output_config", "output_format", "mcp_servers", *OWN_PARAMETERS)
RESPONSES_KEYS = (
    *("model", "instructions", "tools", "tool_choice", "parallel_tool_calls", "prompt", *STORED_HISTORY),
    *("temperature", "top_p", "max_output_tokens", "text", "reasoning"),
)
FINISH_KEYS = ("finish_reason", "stop_reason", "stopReason", "finishReason")
NOT_LABELS = {"id", "object", "status", "stream", *DECODING_PARAMETERS, *RESPONSES_KEYS, *ANTHROPIC_KEYS, *FINISH_KEYS}
OTEL_PREFIXES = ("gen_ai.", "llm.", "ai.", "session.", "user.")  # What came over OTLP keeps its attributes.
NO_CONVERSATION = re.compile(r"embed|moderation|rerank", re.IGNORECASE)
ATTACHMENTS = ("braintrust_attachment", "external_attachment")


def recognises(record: Row) -> bool:
    if not record.keys().isdisjoint(LOG_KEYS):
        return False
    row = _rows(record)[0]
    is_span = "span_attributes" in row or {"span_id", "root_span_id"} <= row.keys()
    return is_span or ("output" in row and _has_history(row.get("input")))  # A download may have only these columns.


def read(record: Row) -> Iterator[Span]:
    return map(_span, _rows(record))


def _rows(record: Row) -> list[Row]:
    listed = [] if "input" in record else [row for key in ROW_LISTS for row in objects(record.get(key))]
    return listed or [record]


def _has_history(given: Any) -> bool:
    listed = as_list(given)
    return any("role" in each for each in objects(listed[:1])) or bool(
        objects(listed[0] if listed else None) or first(as_object(given), *HISTORY_KEYS)
    )


def _span(row: Row) -> Span:
    about, metadata, metrics = (as_object(row.get(key)) for key in ("span_attributes", "metadata", "metrics"))
    name = as_text(about.get("name") or row.get("name"))
    scores = non_null(as_object(row.get("scores")))
    attributes = {"tag.tags": row.get("tags"), "metadata": _labels(metadata) | {"scores": scores}}
    if _is_call(row, about, name):
        attributes |= {key: value for key, value in metadata.items() if key.startswith(OTEL_PREFIXES)}
        attributes |= non_null(_call_attributes(row, name, metadata, metrics))
    elif about.get("type") == "tool":
        attributes["openinference.span.kind"] = "TOOL"
    span_id = as_text(first(row, "span_id", "id")) or codec.fingerprint(row)[:16]
    return Span(
        trace_id=as_text(row.get("root_span_id")) or span_id,
        span_id=span_id,
        parent_id=as_text(next(iter(as_list(row.get("span_parents"))), None)),
        name=name,
        start_ns=read_time_ns(metrics.get("start"), SECOND_NS) or read_time_ns(row.get("created")),
        end_ns=read_time_ns(metrics.get("end"), SECOND_NS),
        attributes=attributes,
        error=as_text(row.get("error")) or None,
        export="braintrust",
    )


def _is_call(row: Row, about: Row, name: str) -> bool:
    """Say whether a row is one of the app's model calls. Those of a scorer are not the app's."""
    model = as_text(as_object(row.get("metadata")).get("model"))
    has_history = _has_history(row.get("input"))
    if about.get("purpose") == "scorer" or (NO_CONVERSATION.search(f"{model} {name}") and not has_history):
        return False
    if kind := about.get("type"):
        return bool(kind == "llm")
    return has_history and bool(model or not about)


def _labels(metadata: Row) -> Row:
    """Keep the app's own labels. The wrappers add the request's options, whose headers may hold keys."""
    return {
        key: value
        for key, value in (metadata | as_object(metadata.get("metadata"))).items()
        if isinstance(value, str | int | float)
        and key not in NOT_LABELS
        and not key.startswith((*OTEL_PREFIXES, "braintrust."))
        and not HOLDS_CREDENTIAL.search(f'{key}":')
    }


def _call_attributes(row: Row, name: str, metadata: Row, metrics: Row) -> Row:
    options = picked(row, "model", "system", "tools") | metadata
    for holder in PARAMETER_HOLDERS:
        options |= non_null(as_object(metadata.get(holder)))
    given = _without_attachments(codec.unwrapped(row.get("input")))
    made = codec.unwrapped(row.get("output"))
    return {
        "openinference.span.kind": "LLM",
        "input.value": _request(given, options, _api_of(name.lower(), options, given, made)),
        "output.value": _response(made),
        "llm.request.model_name": options.get("model"),
        "llm.finish_reason": _finish_reason(as_object(made) | metadata),
        "llm.token_count.prompt": metrics.get("prompt_tokens"),
        "llm.token_count.completion": metrics.get("completion_tokens"),
        "llm.token_count.prompt_details.cache_read": metrics.get("prompt_cached_tokens"),
    }


def _without_attachments(value: Any) -> Any:
    """Mark each part whose content Braintrust moved to its own storage as lost."""
    if isinstance(value, list):
        return [{"type": LOST_PART} if _is_attached(each) else _without_attachments(each) for each in value]
    return {key: _without_attachments(each) for key, each in value.items()} if isinstance(value, dict) else value


def _is_attached(part: Any) -> bool:
    return isinstance(part, dict) and (part.get("type") in ATTACHMENTS or any(map(_is_attached, part.values())))


def _api_of(name: str, options: Row, given: Any, made: Any) -> ApiName:
    """Tell which API's wrapper wrote a row, as far as that changes how it is read."""
    items = [*objects(given), *objects(made)]
    has_items = responses.are_items(items) or any(each.get("type") == "function_call_output" for each in items)
    if isinstance(given, str | list) and (has_items or "responses." in name or options.get("object") == "response"):
        return "openai-responses"
    provider = options.get("provider") or ("anthropic" if isinstance(as_object(made).get("content"), list) else None)
    return "anthropic" if name.startswith("anthropic") or provider == "anthropic" else "openai-chat"


def _request(given: Any, options: Row, api: ApiName) -> Row | None:
    """Put a request's body together again. Give None if the row holds no history that can be read."""
    if api == "openai-responses":
        items = [_as_sent(item) for item in given] if isinstance(given, list) else given
        return picked(options, *RESPONSES_KEYS) | {"input": items}
    fields = given if isinstance(given, dict) else {"messages": given}
    if "contents" in fields:
        return _from_gemini(picked(options, "model", "tools", "toolConfig", "systemInstruction") | fields)
    history = first(fields, *HISTORY_KEYS)
    if isinstance(history, str):
        history = [{"role": "user", "content": history}]
    if not isinstance(history, list) or not history:
        return None
    options = options | as_object(fields.get("inferenceConfig")) | non_null(fields)
    if isinstance(options.get("model"), dict):  # Vercel's SDK describes the model.
        options["model"] = options["model"].get("modelId")
    body = read_settings(options) | picked(options, *TOOL_KEYS) | picked(fields, "system")
    if api == "anthropic":
        body |= picked(options, *ANTHROPIC_KEYS)
        if as_object(history[-1]).get("role") == "system":  # Its wrapper logs the system prompt last.
            history = [history[-1], *history[:-1]]
    if schema := as_object(options.get("responseFormat")).get("schema"):
        body["response_format"] = schema_format(schema)
    unread: Row = body.pop(UNREAD, {})
    return body | unread | {"messages": history}


def _as_sent(item: Any) -> Any:
    """Respell an item of OpenAI's Agents SDK for JavaScript as the Responses API takes it."""
    match item:
        case {"type": "function_call_result", "callId": call_id, "output": {"text": str(text)} | str(text)}:
            return {"type": "function_call_output", "call_id": call_id, "output": text}
        case {"type": "function_call", "callId": call_id}:
            return item | {"call_id": call_id}
    return item


def _from_gemini(body: Row) -> Row | None:
    with suppress(ShapeError):
        request = gemini.read_request(body)
        if not exchange.gaps_of(request):
            others: Row = request.pop(GEMINI_EXTRAS, {}) | request.pop(UNREAD, {})
            return others | request
    return None


def _response(made: Any) -> Any:
    """Give an output in a shape that the span readers know, or None, since they would take any other for text."""
    match made:
        case str():
            return codec.encode_text(made)
        case {"steps": [_, _, *_]}:  # It ends a loop of Vercel's SDK, and is no answer to the row's input.
            return None
        case {"candidates": list()}:
            with suppress(ShapeError):
                reply = gemini.read_response(made)
                return {"choices": [{"message": reply.message, "finish_reason": reply.finish_reason}]}
        case [{"message": dict()}, *_]:
            made = {"choices": made}
        case {"finishReason": _, "content": list(parts)}:
            written = [part for part in objects(parts) if part.get("type") != "tool-result"]
            made = {"role": "assistant", "content": written}
        case {"finishReason": _, "text": str(text)} if text or made.get("toolCalls"):
            made = {"role": "assistant", "content": text, "tool_calls": made.get("toolCalls")}
    return made if read_exchange(None, made).response else None


def _finish_reason(fields: Row) -> Any:
    reason = first(fields, *FINISH_KEYS)
    return reason.get("unified") if isinstance(reason, dict) else reason
