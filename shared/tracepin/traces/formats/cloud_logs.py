"""Read the logs that clouds keep of model calls: Bedrock's invocation logs, and Vertex AI's rows in BigQuery.

Each entry is rewritten as a line of a request log.
"""

import re
from typing import Any

from tracepin.apis.reading import expecting, non_null, objects_in, picked
from tracepin.codec import unwrapped
from tracepin.model.chat import Usage, count
from tracepin.model.trace import Trace
from tracepin.traces.formats import bedrock_bodies, request_log
from tracepin.traces.formats.fields import first_of

Entry = dict[str, Any]

NO_BODY: Entry = {"messages": []}
MOVED_NOTE = "a body was too large for the log, and Bedrock moved it to S3"
TEMPLATE_NOTE = "the prompt is in a model's own layout, which could not be told as messages"
PUBLIC_MODEL_ARN = re.compile(r"^arn:.*:(?:foundation-model|inference-profile)/")
NO_CONVERSATION = re.compile(r"embed|rerank|image-generator|stability\.|nova-(?:canvas|reel)")
CACHE_COUNTS = ("cacheReadInputTokenCount", "cacheWriteInputTokenCount")


def is_bedrock(record: Entry) -> bool:
    given = record.get("input")
    has_body = isinstance(given, dict) and not given.keys().isdisjoint(("inputBodyJson", "inputBodyS3Path"))
    return has_body or record.get("schemaType") == "ModelInvocationLog"


def is_vertex(record: Entry) -> bool:
    return "full_request" in record or {"request_payload", "response_payload"} <= record.keys()


def entries_in(record: Any) -> list[Any] | None:
    """Give the calls in a record of Bedrock's log, which CloudWatch may have wrapped, or None for any other record.

    Calls that are no conversation, such as embeddings, are passed over as their spans are.
    """
    if not isinstance(record, dict):
        return None
    events = objects_in(first_of(record, "events", "logEvents")) or [record]
    entries = [unwrapped(first_of(event, "message", "@message")) or event for event in events]
    if not any(map(is_bedrock, objects_in(entries))):
        return None
    return [each for each in entries if not _is_other_call(each)]


def _is_other_call(entry: Any) -> bool:
    return isinstance(entry, dict) and bool(NO_CONVERSATION.search(str(entry.get("modelId"))))


def read_bedrock(entry: Entry) -> Trace:
    with expecting("the invocation log"):
        given, made = entry.get("input") or {}, entry.get("output") or {}
        body, response = unwrapped(given.get("inputBodyJson")) or NO_BODY, unwrapped(made.get("outputBodyJson"))
        latency_ms = _bedrock_latency(response)
        notes = [MOVED_NOTE] if given.get("inputBodyS3Path") or made.get("outputBodyS3Path") else []
        if bedrock_bodies.is_request(body):
            body, response = bedrock_bodies.as_chat_request(body), bedrock_bodies.as_chat_response(response)
            notes += [] if body["messages"] else [TEMPLATE_NOTE]
        line = picked(entry, "timestamp", "region") | {
            "id": entry.get("requestId"),
            "request": _with_model(body, PUBLIC_MODEL_ARN.sub("", entry.get("modelId") or "")),
            "response": response,
            "error": entry.get("errorCode"),
            "latency_ms": latency_ms,
            "metadata": entry.get("requestMetadata"),
        }
    trace = request_log.read(non_null(line))
    trace.notes = notes
    if "inputTokenCount" in given and "outputTokenCount" in made:
        cached, written = (count(given, key) for key in CACHE_COUNTS)
        whole = count(given, "inputTokenCount") + cached + written
        trace.calls[0].usage = trace.calls[0].usage or Usage(whole, count(made, "outputTokenCount"), cached, 0, written)
    return trace


def _bedrock_latency(response: Any) -> Any:
    match response[-1] if response and isinstance(response, list) else response:
        case (
            {"metrics": {"latencyMs": latency_ms}}
            | {"metadata": {"metrics": {"latencyMs": latency_ms}}}
            | {"amazon-bedrock-invocationMetrics": {"invocationLatency": latency_ms}}
        ):
            return latency_ms
    return None


def read_vertex(row: Entry) -> Trace:
    with expecting("the logged row"):
        body = unwrapped(row.get("full_request")) or _payload(row.get("request_payload")) or NO_BODY
        response = unwrapped(row.get("full_response")) or _payload(row.get("response_payload"))
        if str(row.get("api_method")).startswith("Stream") and isinstance(response, dict) and "candidates" in response:
            response = [response]  # As a stream, it is checked for its end.
        about = unwrapped(row.get("metadata")) or {}
        line = {
            "id": row.get("request_id"),
            "timestamp": str(row.get("logging_time") or "").removesuffix(" UTC") or None,
            "request": _with_model(body, str(row.get("model") or "").rpartition("/")[2]),
            "response": response,
            "latency_ms": about.get("request_latency"),
            "metadata": body.get("labels") if isinstance(body, dict) else None,
        }
    return request_log.read(non_null(line))


def _payload(column: Any) -> Any:
    """Read a repeated column, which holds one body, or the pieces of a stream."""
    pieces = unwrapped(column)
    return unwrapped(pieces[0]) if isinstance(pieces, list) and len(pieces) == 1 else pieces


def _with_model(body: Any, model: str) -> Any:
    return body | {"model": model} if model and isinstance(body, dict) else body
