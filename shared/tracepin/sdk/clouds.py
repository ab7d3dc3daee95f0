"""Read calls as Azure, Bedrock and Vertex take them: the model is in the path, and Bedrock frames its streams."""

import base64
import re
import struct

from tracepin import codec
from tracepin.apis import registry

AZURE_PATH = re.compile(r"/deployments/([^/]+)/chat/completions$")
BEDROCK_PATH = re.compile(r"/model/(.+)/invoke(?:-with-response-stream)?$")
VERTEX_PATH = re.compile(r"/publishers/anthropic/models/(?!count-tokens:)(.+):(?:rawPredict|streamRawPredict)$")
EVENT_TYPE = re.compile(rb":event-type\x07(..)", re.DOTALL)  # a frame's header, up to the size of its text
PRELUDE = struct.Struct(">III")  # a frame's size, the size of its headers, and a checksum
CHECKSUM_BYTES = 4


def model_in(path: str) -> str | None:
    """Give the model that a path calls on one of these clouds, or None for any other path."""
    found = AZURE_PATH.search(path) or BEDROCK_PATH.search(path) or VERTEX_PATH.search(path)
    return found[1] if found else registry.model_in(path)


def unframed(body: bytes) -> bytes:
    """Convert a stream of AWS's binary frames to server-sent events, and give any other body back as it is."""
    if not body.startswith(b"\0"):  # A frame opens with its size, which is under 16 MiB.
        return body
    events = bytearray(b": frames\ndata:\n\n")  # It is a stream even if no frame arrived whole.
    start = 0
    while start + PRELUDE.size <= len(body):
        size, header_size, _ = PRELUDE.unpack_from(body, start)
        if start + size > len(body):  # The app stopped reading here.
            break
        payload_start = start + PRELUDE.size + header_size
        payload = codec.decode(body[payload_start : start + size - CHECKSUM_BYTES] or b"{}")
        if "bytes" in payload:
            event = codec.decode(base64.b64decode(payload["bytes"]))
        elif header := EVENT_TYPE.search(body, start + PRELUDE.size, payload_start):  # as Converse sends its events
            event = {body[header.end() : header.end() + int.from_bytes(header[1])].decode(): payload}
        else:
            event = {"type": "error", "error": {"message": payload.get("message")}}
        events += b"data: " + codec.encode(event) + b"\n\n"
        start += max(size, PRELUDE.size)
    return bytes(events)
