"""tracepin's own format, as `traces export` writes it."""

from typing import Any

import msgspec

from tracepin import codec
from tracepin.model.chat import ShapeError, read_message, read_messages, read_tools
from tracepin.model.gaps import GapKind, split_gap
from tracepin.model.trace import SCHEMA_VERSION, Call, Trace
from tracepin.times import in_utc
from tracepin.traces.released_gaps import with_kind


def write(trace: Trace) -> bytes:
    fields = {key: value for key, value in msgspec.structs.asdict(trace).items() if value is not None}
    fields["calls"] = [_with_kinds_apart(call) if call.gaps else call for call in trace.calls]
    return codec.encode({"schema": SCHEMA_VERSION, "id": trace.id, "gaps": trace.gaps} | fields)


def _with_kinds_apart(call: Call) -> dict[str, Any]:
    kinds, sentences = zip(*map(split_gap, call.gaps), strict=True)
    fields: dict[str, Any] = msgspec.to_builtins(call)
    return fields | {"gaps": sentences, "gap_kinds": [kind.name if kind else None for kind in kinds]}


def read(record: dict[str, Any]) -> Trace:
    if record.get("schema", SCHEMA_VERSION) != SCHEMA_VERSION:
        raise ShapeError(f"the record has schema {record['schema']!r}, which needs a newer tracepin")
    trace = msgspec.convert(record, Trace)
    if not trace.calls:
        raise ShapeError("the record has no calls")
    if time := trace.started_at:
        trace.started_at = in_utc(time)
    for call, fields in zip(trace.calls, record["calls"], strict=True):
        kinds = msgspec.convert(fields.get("gap_kinds", []), list[str | None])
        for place, (sentence, kind) in enumerate(zip(call.gaps, kinds, strict=False)):
            if kind in GapKind.__members__:
                call.gaps[place] = f"{kind}: {sentence}"
        call.gaps = list(map(with_kind, call.gaps))
        call.request["messages"] = read_messages(call.request.get("messages"))
        if not isinstance(call.request.get("model"), str | None):
            raise ShapeError("model must be text")
        if call.request.get("tools"):
            call.request["tools"] = read_tools(call.request["tools"])
        if call.response is not None:
            call.response = read_message(call.response)
    return trace
