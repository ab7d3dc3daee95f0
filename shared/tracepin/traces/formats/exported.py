"""tracepin's own format, as `traces export` writes it."""

from itertools import accumulate
from typing import Any

import msgspec

from tracepin import codec
from tracepin.model.chat import ShapeError, read_message, read_messages, read_tools
from tracepin.model.gaps import GapKind, split_gap
from tracepin.model.trace import Call, Trace
from tracepin.packing import MAX_UNPACKED_BYTES, TOLERATED_BYTES, Packer, Unpacker, most_plain_bytes
from tracepin.times import in_utc
from tracepin.traces.released_gaps import with_kind

PLAIN, PACKED = 1, 2  # the schemas
# A packed call has no "messages", so that a program which knows only plain ones cannot take a part for the whole.
KEPT, ADDED = "kept_messages", "added_messages"


def write(trace: Trace, *, plain: bool = False) -> bytes:
    """Write a trace as a line of JSON. It is packed if its calls would repeat too much, unless `plain` is set."""
    if not plain and len(trace.calls) > 1 and _is_over(trace, TOLERATED_BYTES):
        packed = _packed(trace)
        if _is_over(trace, most_plain_bytes(len(packed))):
            return packed
    return codec.encode(_record(trace, PLAIN))


def _is_over(trace: Trace, size: int) -> bool:
    return any(total > size for total in accumulate(len(codec.encode(call)) for call in trace.calls))


def _packed(trace: Trace) -> bytes:
    packer = Packer()
    calls, kept_counts = packer.calls(trace.calls)
    for call, kept in zip(calls, kept_counts, strict=True):
        call.request |= {KEPT: kept, ADDED: call.request.pop("messages")}
    record = _record(msgspec.structs.replace(trace, calls=calls), PACKED)
    record["calls"] = [packer.share(call) for call in record["calls"]]
    return codec.encode(record | {"shared": {digest: codec.decode(body) for digest, body in packer.parts.items()}})


def _record(trace: Trace, schema: int) -> dict[str, Any]:
    fields = {key: value for key, value in msgspec.structs.asdict(trace).items() if value is not None}
    fields["calls"] = [_with_kinds_apart(call) if call.gaps else call for call in trace.calls]
    return {"schema": schema, "id": trace.id, "gaps": trace.gaps} | fields


def _with_kinds_apart(call: Call) -> dict[str, Any]:
    kinds, sentences = zip(*map(split_gap, call.gaps), strict=True)
    fields: dict[str, Any] = msgspec.to_builtins(call)
    return fields | {"gaps": sentences, "gap_kinds": [kind.name if kind else None for kind in kinds]}


def read(record: dict[str, Any]) -> Trace:
    if record.get("schema") == PACKED:
        return _read_packed(record)
    if record.get("schema", PLAIN) != PLAIN:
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


def _read_packed(record: dict[str, Any]) -> Trace:
    unpacker = Unpacker(msgspec.convert(record.get("shared", {}), dict[str, Any]), MAX_UNPACKED_BYTES)
    calls = [unpacker.expand(call) for call in msgspec.convert(record["calls"], list[dict[str, Any]])]
    kept_counts = []
    for call in calls:
        match call:
            case {"request": {"kept_messages": int(kept), "added_messages": list(added)}}:
                settings = {key: value for key, value in call["request"].items() if key not in (KEPT, ADDED)}
                call["request"] = unpacker.request(settings | {"messages": added})
                kept_counts.append(kept)
            case _:
                raise ShapeError(f"a request of schema {PACKED} needs {KEPT} and {ADDED}")
    trace = read(record | {"schema": PLAIN, "calls": calls})  # before the repeats, so that each message is read once
    unpacker.calls(trace.calls, kept_counts)
    return trace
