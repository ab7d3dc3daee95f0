"""Read request logs, where each line is one HTTP exchange with any provider API, in any logger's envelope."""

import re
from typing import Any

from tracepin.apis import exchange, streams
from tracepin.apis.openai_chat import CHAT
from tracepin.apis.reading import error_of
from tracepin.apis.registry import model_in
from tracepin.codec import unwrapped
from tracepin.model.chat import ShapeError, read_number, text_of
from tracepin.model.gaps import GapKind
from tracepin.model.trace import Call, Trace
from tracepin.traces.formats.conversation import READ_KEYS as BODY_KEYS
from tracepin.traces.formats.fields import digest_id, first_of, latency_of, metadata_of, start_of

REQUEST_KEYS = ("request", "request_body", "requestBody")
RESPONSE_KEYS = ("response", "response_body", "responseBody")
STREAM_KEYS = ("chunks", "events", "stream_events")
ADDRESS_KEYS = ("url", "uri", "path")
MODEL_KEYS = ("model", "modelId", "model_id")  # Gemini's and Bedrock's bodies name no model.
STATUS_KEYS = ("status_code", "statusCode", "status")
LATENCY_KEYS = ("latency_ms", "duration_ms", "elapsed_ms", "response_time_ms")
READ_KEYS = {*REQUEST_KEYS, *RESPONSE_KEYS, *STREAM_KEYS, *STATUS_KEYS, *LATENCY_KEYS, "error", "id"}
NATIVE_BODY_KEYS = ("contents", "config", "systemInstruction", "generationConfig", "toolConfig", "inferenceConfig")
MAY_HOLD_A_KEY = re.compile(r"header|authorization|api[_-]?key|cookie|^ur[li]$", re.IGNORECASE)
ERROR_CHARS = 1000


def is_exchange(record: dict[str, Any]) -> bool:
    if _is_flat(record):  # gateways log the request's own keys beside the response
        return exchange.api_of_response(_body(first_of(record, *RESPONSE_KEYS))) is not None
    return any(key in record for key in REQUEST_KEYS)


def _is_flat(record: dict[str, Any]) -> bool:
    return "messages" in record or ("contents" in record and record.keys().isdisjoint(REQUEST_KEYS))


def read(record: dict[str, Any]) -> Trace:
    body, read_keys = _request_body(record)
    answer = unwrapped(first_of(record, *RESPONSE_KEYS, *STREAM_KEYS))
    envelope = answer if isinstance(answer, dict) else {}
    response = _body(answer)
    call = call_of(body, response, _failure(record, envelope, response))
    call.latency_ms = latency_of(first_of(record, *LATENCY_KEYS) or first_of(envelope, *LATENCY_KEYS))
    time_key, started_at = start_of(record)
    if started_at is None and isinstance(response, dict):
        _, started_at = start_of(response)
    sent_metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    metadata = sent_metadata | metadata_of(record, read={*read_keys, time_key})
    if record.get("id") is not None:
        metadata.setdefault("log_id", record["id"])  # may name the call or its whole conversation
    api = exchange.api_of_response(response) or exchange.api_of_request(body)
    if api.model_in_path and call.served_model:
        call.request.setdefault("model", call.served_model)
    return Trace(
        id=_id(record, response, call, [started_at, call.latency_ms, sorted(metadata.items())]),
        calls=[call],
        started_at=started_at,
        metadata={key: value for key, value in metadata.items() if not MAY_HOLD_A_KEY.search(key)},
        source=f"{api.name} log",
        partial=True,
    )


def _id(record: dict[str, Any], response: Any, call: Call, circumstances: list[Any]) -> str:
    """Derive an id from what was read, so that it survives reformatting. Caches repeat a response's own id."""
    if not (isinstance(response, dict) and response.get("id")):
        return digest_id(record)
    texts = [text_of(message) for message in (*call.request["messages"], call.response or {})]
    return digest_id([response["id"], call.request.get("model"), texts, circumstances])


def _request_body(record: dict[str, Any]) -> tuple[dict[str, Any], set[str]]:
    if _is_flat(record):
        parameters = record.get("model_parameters")
        body = (parameters if isinstance(parameters, dict) else {}) | record
        return body, {*READ_KEYS, *BODY_KEYS, *NATIVE_BODY_KEYS, "system", "model_parameters"}
    body = _body(first_of(record, *REQUEST_KEYS))
    if not isinstance(body, dict):
        raise ShapeError("the request is not a JSON object, or was logged cut short")
    if "messages" not in body and exchange.api_of_request(body) is CHAT:
        raise ShapeError('the request has no "messages", "input" or "contents"')
    if exchange.api_of_request(body).model_in_path and (model := first_of(record, *MODEL_KEYS)):
        return {"model": model} | body, {*READ_KEYS, *MODEL_KEYS}
    return _model_in_address(record) | body, READ_KEYS


def _model_in_address(record: dict[str, Any]) -> dict[str, str]:
    """Give the model of a call to Gemini or Bedrock, whose bodies name none, if its address was logged."""
    envelope = unwrapped(first_of(record, *REQUEST_KEYS))
    address = first_of(record, *ADDRESS_KEYS) or first_of(envelope, *ADDRESS_KEYS)
    model = model_in(address.partition("?")[0]) if isinstance(address, str) else None
    return {"model": model} if model else {}


def _body(logged: Any) -> Any:
    logged = unwrapped(logged)
    if isinstance(logged, dict) and (inner := first_of(logged, "body", *STREAM_KEYS)) is not None:
        return unwrapped(inner)
    return logged


def _failure(record: dict[str, Any], envelope: dict[str, Any], response: Any) -> str | None:
    statuses = (read_number(fields.get(key)) for fields in (record, envelope) for key in STATUS_KEYS if key in fields)
    status = next(filter(None, statuses), 200)
    is_answer = exchange.api_of_response(response) is not None  # beside one, the record's error is the app's own
    return failure(status, next(filter(error_of, (response, envelope, None if is_answer else record)), None))


def failure(status: float, response: Any) -> str | None:
    said = error_of(response)
    return f"HTTP {status:.0f}{f': {said}' if said else ''}" if status >= 400 else said


def call_of(body: Any, response: Any, error: str | None) -> Call:
    """Make a call from a logged request and its response, which is a body, a stream's events, or bare text."""
    request = exchange.read_request(body)
    gaps = exchange.gaps_of(request)
    if not error and response and (isinstance(response, list) or streams.is_event_text(response)):
        try:
            response = exchange.assemble_stream(response)
        except streams.StreamCutShort:
            return Call(request, None, gaps=[*gaps, GapKind.CUT_LOGGED_RESPONSE.gap()])
        error = error_of(response)
    if error:
        return Call(request, None, error[:ERROR_CHARS], gaps=gaps)
    if not response:
        return Call(request, None, gaps=gaps)
    if isinstance(response, str) and response.lstrip().startswith(("{", "[")):
        return Call(request, None, gaps=[*gaps, GapKind.CUT_LOGGED_RESPONSE.gap()])
    if isinstance(response, str):
        return Call(request, {"role": "assistant", "content": response}, gaps=gaps)
    reply = exchange.read_response(response)
    if reply.finish_reason == "error":
        return Call(request, None, reply.error or "the response broke off with an error", gaps=gaps)
    return Call(request, reply.message, None, reply.served_model, reply.finish_reason, reply.usage, gaps=gaps)
