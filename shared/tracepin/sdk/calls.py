"""Parse the bytes that the recorder captured into calls, with the reader of request logs."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from tracepin import codec
from tracepin.apis import exchange as bodies
from tracepin.apis import streams
from tracepin.apis.openai_responses.read import continued
from tracepin.codec import unwrapped
from tracepin.model.trace import Call
from tracepin.sdk import clouds
from tracepin.sdk.events import Exchange
from tracepin.traces.formats import request_log

ERROR_IN_BODY = re.compile(rb'"error"\s*:\s*[{"]|"type"\s*:\s*"error"')


def has_failed(exchange: Exchange) -> bool:
    """Say whether a call failed. Only a suspect body is parsed, since most unsampled calls are never read."""
    if exchange.error or exchange.status >= 400:
        return True
    try:
        return bool(ERROR_IN_BODY.search(clouds.unframed(exchange.response)) and call_of(exchange).error)
    except ValueError:
        return True


def call_of(exchange: Exchange, session: Sequence[Exchange] = ()) -> Call:
    request = codec.decode(exchange.request)
    if exchange.model and not request.get("model"):
        request["model"] = exchange.model
    if request.get("previous_response_id"):
        request = _with_stored_history(request, list(takewhile(lambda each: each is not exchange, session)))
    response = unwrapped(_text(exchange))
    if exchange.status >= 400 and isinstance(response, dict) and "error" not in response:
        response = {"error": response.get("message")}  # as Bedrock words a failure
    call = request_log.call_of(request, response, exchange.error or request_log.failure(exchange.status, response))
    call.latency_ms = round(exchange.latency_ms, 2)
    return call


def _text(exchange: Exchange) -> str:
    return clouds.unframed(exchange.response).decode(errors="replace")


def _with_stored_history(request: dict[str, Any], before: Sequence[Exchange]) -> dict[str, Any]:
    """Put the session's own earlier calls in the place of `previous_response_id`."""
    for earlier in reversed(before):
        if not (wanted := request.get("previous_response_id")):
            break
        if str(wanted).encode() not in earlier.response:
            continue
        try:
            text = _text(earlier)
            answer = bodies.assemble_stream(text) if streams.is_event_text(text) else codec.decode(text)
        except ValueError:
            continue
        if answer.get("id") == wanted:
            request = continued(codec.decode(earlier.request), answer, request)
    return request
