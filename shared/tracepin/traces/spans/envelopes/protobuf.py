"""OTLP protobuf, turned into its JSON form so that one reader serves both."""

import re
from collections.abc import Iterator
from typing import IO, Any, Literal

from tracepin.model.chat import ShapeError

Signal = Literal["traces", "logs"]

HEAD_BYTES = 512
# A request opens with a newline, as text may. Only protobuf goes on to control characters.
OPENS_REQUEST = re.compile(rb"\n[^\0][^\0]*?[\x01-\x08\x10-\x1a]", re.DOTALL)
OPENS_FRAME = re.compile(rb"[\0-\3]...\n[^\0]", re.DOTALL)  # the collector's files put a length before each request
# A small field takes a hundred times its size once it is parsed, and its length is one of these bytes.
SMALL_LENGTHS, MAX_SMALL_FIELDS = bytes(range(32)), 2_000_000
DAMAGED = "the OTLP protobuf is cut short or damaged"


def recognises(head: bytes) -> bool:
    return bool(OPENS_FRAME.match(head) or OPENS_REQUEST.match(head))


def split(stream: IO[bytes], most_bytes: int) -> Iterator[bytes]:
    """Yield each frame, or each resource of a request, as a request of its own, so that no file is held whole."""
    while opening := stream.read(1):
        if opening == b"\n":
            while len(opening) < 10 and (byte := stream.read(1)) and (opening := opening + byte)[-1] & 0x80:
                pass
            size = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(opening[1:]))
        else:
            opening, size = b"", int.from_bytes(opening + stream.read(3))
        if size > most_bytes:
            raise ShapeError(f"{DAMAGED}, or has a batch over the limit of {most_bytes >> 20} MiB")
        if len(body := stream.read(size)) < size or not size:
            raise ShapeError(DAMAGED)
        yield opening + body


def decode(data: bytes, signal: Signal | None = None) -> dict[str, Any]:
    """Decode OTLP protobuf into its JSON form. A file does not name its signal, so try spans first, then logs."""
    # These take a tenth of a second to import, which most imports of traces can do without.
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    if len(data) - len(data.translate(None, SMALL_LENGTHS)) > MAX_SMALL_FIELDS:
        raise ShapeError(f"the OTLP protobuf has a batch over the limit of {MAX_SMALL_FIELDS:,} small fields")
    try:
        if signal == "logs":
            return {"resourceLogs": []} | MessageToDict(LogsData.FromString(data))
        message = TracesData.FromString(data)
        spans = (span for batch in message.resource_spans for scoped in batch.scope_spans for span in scoped.spans)
        if signal or any(span.trace_id for span in spans):
            return {"resourceSpans": []} | MessageToDict(message)
    except DecodeError:
        if signal:
            raise ShapeError(DAMAGED) from None
    return decode(data, "logs")
