"""tracepin's own format, as `traces export` writes it."""

from typing import Any

import msgspec

from tracepin import codec
from tracepin.model.chat import ShapeError, read_message, read_messages, read_tools
from tracepin.model.trace import SCHEMA_VERSION, Trace
from tracepin.times import in_utc


def write(trace: Trace) -> bytes:
    fields = {key: value for key, value in msgspec.structs.asdict(trace).items() if value is not None}
    return codec.encode({"schema": SCHEMA_VERSION, "id": trace.id, "gaps": trace.gaps} | fields)


def read(record: dict[str, Any]) -> Trace:
    if record.get("schema", SCHEMA_VERSION) != SCHEMA_VERSION:
        raise ShapeError(f"the record has schema {record['schema']!r}, which needs a newer tracepin")
    trace = msgspec.convert(record, Trace)
    if not trace.calls:
        raise ShapeError("the record has no calls")
    if time := trace.started_at:
        trace.started_at = in_utc(time)
    for call in trace.calls:
        call.request["messages"] = read_messages(call.request.get("messages"))
        if not isinstance(call.request.get("model"), str | None):
            raise ShapeError("model must be text")
        if call.request.get("tools"):
            call.request["tools"] = read_tools(call.request["tools"])
        if call.response is not None:
            call.response = read_message(call.response)
    return trace
