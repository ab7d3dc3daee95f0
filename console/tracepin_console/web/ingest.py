"""The routes that take traces in. Each answers 200 only once its transaction has committed."""

import asyncio
import io
import logging
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from aiohttp import web

from tracepin.codec import as_name
from tracepin.errors import OperationalError
from tracepin.services.import_traces import Intake, import_sources
from tracepin.store.database import Database
from tracepin.traces.redaction import Redactor
from tracepin.traces.sources import GZIP_MAGIC, Source
from tracepin.traces.spans.otlp import Signal
from tracepin_console.web import otlp
from tracepin_console.web.guard import Refusal, admit

log = logging.getLogger(__name__)

BODIES_AT_ONCE, RECEIVE_TIMEOUT_S, RETRY_AFTER_S = 4, 30, 2
MAX_PROBLEMS_SHOWN = 10
LANGFUSE_PATH = "/api/public/otel/v1/traces"

Store = Callable[[bytes, str], web.Response]  # takes the body and its content type
MAX_BODY_BYTES = 64 * 2**20
GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
SLICE_BYTES = 2**14
TOO_LARGE = "the body is over the limit of 64 MiB, unpacked; send smaller batches"
DAMAGED = "the compressed body is cut short or damaged; send it again"


async def _receive(request: web.Request) -> bytes:
    if (request.content_length or 0) > MAX_BODY_BYTES:
        raise Refusal(413, TOO_LARGE)
    body = bytearray()
    async for chunk in request.content.iter_any():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise Refusal(413, TOO_LARGE)
    return bytes(body)


class Ingest:
    def __init__(self, database: Database, redactor: Redactor | None, token: str | None) -> None:
        self._database, self._redactor, self._token = database, redactor, token
        self._room = asyncio.Semaphore(BODIES_AT_ONCE)
        self._writer = ThreadPoolExecutor(1, "ingest")  # so only one body is ever unpacked and parsed

    def routes(self) -> list[web.RouteDef]:
        stores: dict[str, Store] = {
            "/v1/traces": partial(self._store_otlp, "traces"),
            LANGFUSE_PATH: partial(self._store_otlp, "traces"),
            "/v1/logs": partial(self._store_otlp, "logs"),
            "/v1/records": self._store_records,
        }
        return [web.post(path, partial(self._handle, store)) for path, store in stores.items()]

    async def close(self, _: web.Application) -> None:
        await asyncio.to_thread(self._writer.shutdown)

    async def _handle(self, store: Store, request: web.Request) -> web.Response:
        content_type, encoding = request.content_type, request.headers.get("Content-Encoding", "").strip().lower()
        try:
            admit(request, self._token)
            async with self._room:
                body = await asyncio.wait_for(_receive(request), RECEIVE_TIMEOUT_S)
                work = self._writer.submit(lambda: store(_unpack(body, encoding), content_type))
                return await asyncio.wrap_future(work)
        except Refusal as error:
            refusal = error
        except (TimeoutError, ConnectionError, web.RequestPayloadError):
            refusal = Refusal(408, "the body did not arrive whole; send it again")
        except OperationalError as error:
            log.error("%s", error)
            refusal = Refusal(503, "the database cannot be used, and the server's log says why; send it again later")
        log.warning("answered %d to %s: %s", refusal.status, request.path, refusal)
        response = otlp.refused(content_type, refusal)
        headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": str(RETRY_AFTER_S)}}
        response.headers.update(headers.get(refusal.status, {}))
        return response

    def _store_otlp(self, signal: Signal, body: bytes, content_type: str) -> web.Response:
        intake, problems = Intake(self._database, self._redactor), list[str]()
        intake.add(otlp.read_request(body, content_type, signal), len(body), problems.append)
        intake.store()
        if problems:
            log.warning("rejected %d of the %s in a batch; the response says why", len(problems), signal)
        return otlp.accepted(content_type, signal, problems)

    def _store_records(self, body: bytes, _: str) -> web.Response:
        if body.startswith(GZIP_MAGIC):  # a file that was posted as it is; the limit holds for it too
            body = _unpack(body, "gzip")
            if body.startswith(GZIP_MAGIC):
                raise Refusal(400, "the body is compressed several times; compress it once")
        problems: list[str] = []

        def note(problem: str) -> None:
            if len(problems) < MAX_PROBLEMS_SHOWN:
                problems.append(as_name(problem))

        imported = import_sources(self._database, [Source("body", partial(io.BytesIO, body))], note, self._redactor)
        if problems and not imported.stored:
            raise Refusal(400, problems[0])
        return web.json_response(
            {"traces": imported.stored.total(), "rejected": imported.skipped, "problems": problems}
        )


def _unpack(body: bytes, encoding: str) -> bytes:
    """Decompress a body, and hold it to the size limit once more."""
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
