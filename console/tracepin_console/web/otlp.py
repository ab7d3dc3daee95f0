"""OTLP/HTTP's requests and responses, in protobuf and in JSON."""

from typing import Any

from aiohttp import web
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tracepin import codec
from tracepin.model.chat import ShapeError
from tracepin.traces.records import Unreadable, read_value
from tracepin.traces.spans.otlp import Signal, decode_protobuf
from tracepin_console.web.guard import Refusal

PROTOBUF, JSON = "application/x-protobuf", "application/json"
KEYS = {"traces": ("resourceSpans", "resource_spans"), "logs": ("resourceLogs", "resource_logs")}


def read_request(body: bytes, content_type: str, signal: Signal) -> dict[str, Any]:
    if content_type == PROTOBUF:
        try:
            return decode_protobuf(body, signal)
        except ShapeError as error:
            raise Refusal(400, f"{error}; send {signal} only, in batches of the usual size") from None
    if content_type != JSON:
        raise Refusal(415, f"the Content-Type is not supported; send {PROTOBUF} or {JSON}")
    record = read_value(body.decode(errors="surrogateescape") or "{}")
    if isinstance(record, Unreadable):
        raise Refusal(400, record.problem)
    key, other_spelling = KEYS[signal]
    batches = None
    if isinstance(record.value, dict):
        batches = record.value.get(key) or record.value.get(other_spelling) or []
    if not isinstance(batches, list):
        raise Refusal(400, f"the body is not an OTLP request; send an object with a list in {key}")
    return {key: batches}


def accepted(content_type: str, signal: Signal, problems: list[str]) -> web.Response:
    answer = ExportTraceServiceResponse() if signal == "traces" else ExportLogsServiceResponse()
    if problems:
        count = "rejected_spans" if signal == "traces" else "rejected_log_records"
        setattr(answer.partial_success, count, len(problems))
        answer.partial_success.error_message = codec.as_name(problems[0])
    return _response(answer, content_type, 200)


def refused(content_type: str, refusal: Refusal) -> web.Response:
    return _response(Status(message=codec.as_name(str(refusal))), content_type, refusal.status)


def _response(message: Message, content_type: str, status: int) -> web.Response:
    if content_type == PROTOBUF:
        return web.Response(body=message.SerializeToString(), status=status, content_type=PROTOBUF)
    return web.Response(body=codec.encode(MessageToDict(message)), status=status, content_type=JSON)
