"""Put the server's routes together, and serve them until the process is stopped."""

import asyncio
import logging
import signal
from collections.abc import Callable
from functools import partial

from aiohttp import web

from tracepin.errors import OperationalError, UsageError
from tracepin.redaction.redactor import Redactor
from tracepin.store.database import Database
from tracepin_console.web.app import App
from tracepin_console.web.guard import INGEST_TOKEN, VIEW_TOKEN, Access
from tracepin_console.web.ingest import Ingest

log = logging.getLogger(__name__)


def make_runner(database: Database, redactor: Redactor | None, access: Access) -> web.AppRunner:
    app, ingest = web.Application(), Ingest(database, redactor, access.ingest_token)
    app.add_routes([web.get("/healthz", partial(_health, database))])
    app.add_routes(ingest.routes() if access.takes_traces else [web.post("/v1/{part}", partial(_closed, INGEST_TOKEN))])
    app.add_routes(
        App(database, access.view_token).routes() if access.shows_app else [web.get("/", partial(_closed, VIEW_TOKEN))]
    )
    app.on_cleanup.append(ingest.close)
    return web.AppRunner(app, access_log=None, auto_decompress=False)  # bodies are unpacked under a limit


async def serve(runner: web.AppRunner, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests that are under way."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await runner.setup()
    try:
        try:
            await (site := web.TCPSite(runner, host, port)).start()
        except OSError as error:
            raise UsageError(f"cannot listen on {host}:{port} ({error.strerror}); change --host or --port") from None
        announce(site.name)
        await stop.wait()
    finally:
        await runner.cleanup()


def log_parts(access: Access, address: str) -> None:
    if access.takes_traces:
        log.info("taking traces at %s", address)
    if access.shows_app:
        log.info("the app is at %s", address)


async def _closed(variable: str, _: web.Request) -> web.Response:
    return web.Response(status=403, text=f"this part is closed; run `tracepin serve` with {variable} set\n")


async def _health(database: Database, _: web.Request) -> web.Response:
    def connect() -> None:
        with database.read():
            pass

    try:
        await asyncio.to_thread(connect)
    except OperationalError:
        return web.Response(status=503, text="the database cannot be used\n")
    return web.Response(text="ok\n")
