"""Read a request's body, and hold it to the size limit both as it is sent and once it is unpacked."""

import zlib

from aiohttp import web

from tracepin_console.web.guard import Refusal

MAX_BODY_BYTES = 64 * 2**20
GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
SLICE_BYTES = 2**14
TOO_LARGE = "the body is over the limit of 64 MiB, unpacked; send smaller batches"
DAMAGED = "the compressed body is cut short or damaged; send it again"


async def receive(request: web.Request) -> bytes:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise Refusal(413, TOO_LARGE)
    body = bytearray()
    async for chunk in request.content.iter_any():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise Refusal(413, TOO_LARGE)
    return bytes(body)


def unpack(body: bytes, encoding: str) -> bytes:
    if encoding in ("", "identity") or not body:
        return body
    if encoding not in ("gzip", "deflate"):
        raise Refusal(415, "the Content-Encoding is not supported; use gzip or none")
    unpacked, stream = bytearray(), zlib.decompressobj(GZIP_OR_ZLIB)
    for start in range(0, len(body), SLICE_BYTES):
        rest = body[start : start + SLICE_BYTES]
        while rest:
            stream = zlib.decompressobj(GZIP_OR_ZLIB) if stream.eof else stream  # gzip may come in several members
            try:
                unpacked += stream.decompress(rest)
            except zlib.error:
                raise Refusal(400, DAMAGED) from None
            if len(unpacked) > MAX_BODY_BYTES:
                raise Refusal(413, TOO_LARGE)
            rest = stream.unused_data
    if not stream.eof:
        raise Refusal(400, DAMAGED)
    return bytes(unpacked)
