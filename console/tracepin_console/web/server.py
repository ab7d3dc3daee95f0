"""The server: the web app and the routes that take traces, served until the process is stopped."""

import asyncio
import logging
import mimetypes
import signal
from collections.abc import Callable
from functools import partial

from aiohttp import web

from tracepin.errors import OperationalError, UsageError
from tracepin.store.database import Database
from tracepin.traces.redaction import Redactor
from tracepin_console.reports.pages.rendering import static
from tracepin_console.web import case_list, case_page, review_pages, run_pages, suite_pages
from tracepin_console.web.guard import INGEST_TOKEN, VIEW_TOKEN, Access, Refusal, SignIn, without_sign_in
from tracepin_console.web.ingest import Ingest
from tracepin_console.web.page_request import PageRequest, html

Page = Callable[[PageRequest], web.Response]

PAGES: list[tuple[str, str, Page]] = [
    ("GET", "/", run_pages.all_runs),
    ("GET", "/review", review_pages.review_queues),
    ("GET", "/runs/{run}", run_pages.verdict),
    ("POST", "/runs/{run}/accept", review_pages.accept),
    ("GET", "/runs/{run}/accept", review_pages.back_to_run),
    ("GET", "/runs/{run}/cases", case_list.case_list),
    ("GET", "/runs/{run}/cases.csv", case_list.case_csv),
    ("GET", "/runs/{run}/cases/{position}", case_page.one_case),
    ("POST", "/runs/{run}/cases/{position}", review_pages.review),
    ("POST", "/runs/{run}/cases/{position}/undo", review_pages.undo),
    ("GET", "/runs/{run}/cases/{position}/undo", review_pages.back_to_run),
    ("GET", "/suites", suite_pages.all_suites),
    ("GET", "/suites/{suite}", suite_pages.one_suite),
]
STATIC_FILES = ("app.css", "evidence.css", "app.js", "icon.svg")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

log = logging.getLogger(__name__)


class App:
    """The web app's routes. Pages are made in threads, since they wait on SQL."""

    def __init__(self, database: Database, token: str | None) -> None:
        self._database, self._sign_in = database, SignIn(token)

    def routes(self) -> list[web.RouteDef]:
        return [
            *(web.route(method, path, partial(self._handle, page)) for method, path, page in PAGES),
            web.get("/login", partial(self._handle, None)),
            web.post("/login", partial(self._handle, None)),
            web.post("/logout", partial(self._handle, None)),
            *(web.get(f"/static/{name}", partial(_static, name, static(name))) for name in STATIC_FILES),
            web.get("/{rest:(?!v1/).*}", partial(self._handle, _no_page)),
        ]

    async def _handle(self, page: Page | None, request: web.Request) -> web.Response:
        message = partial(html, "message", is_signed_in=self._sign_in.is_signed_in(request))
        try:
            response = await self._answer(page, request)
        except Refusal as refusal:
            response = message(refusal.status, title="Refused", message=str(refusal))
        except UsageError as error:
            response = message(404, title="Not found", message=str(error))
        except OperationalError as error:
            log.error("%s", error)
            remedy = "reload this page to try again; the server's log says what is wrong"
            response = message(503, title="The database cannot be used", message=remedy)
        response.headers.update(HEADERS)
        return response

    async def _answer(self, page: Page | None, request: web.Request) -> web.Response:
        """Answer with a page, or with no page, sign in or out."""
        sign_in = self._sign_in
        sign_in.check_origin(request)
        try:
            form = {name: value for name, value in (await request.post()).items() if isinstance(value, str)}
        except (ValueError, LookupError):
            raise Refusal(400, "the form cannot be read; send it from the app's own pages") from None
        if page is None:
            return sign_in.sign_out() if request.path == "/logout" else sign_in.answer(request, form)
        if not sign_in.admits(request):
            return sign_in.ask(request.raw_path, form)
        given = {**request.query, **request.match_info}
        is_signed_in = sign_in.is_signed_in(request)
        page_request = PageRequest(self._database, given, without_sign_in(form), request.cookies, is_signed_in)
        return await asyncio.to_thread(page, page_request)


def _no_page(request: PageRequest) -> web.Response:
    raise UsageError(f"there is no page {request.given['rest']}; check the address")


async def _static(name: str, text: str, _: web.Request) -> web.Response:
    return web.Response(text=text, content_type=mimetypes.guess_type(name)[0], headers=HEADERS)


def make_runner(database: Database, redactor: Redactor | None, access: Access) -> web.AppRunner:
    app, ingest = web.Application(), Ingest(database, redactor, access.ingest_token)
    app.router.add_get("/healthz", partial(_health, database))
    if access.takes_traces:
        app.add_routes(ingest.routes())
    else:
        app.router.add_post("/v1/{part}", partial(_closed, INGEST_TOKEN))
    if access.shows_app:
        app.add_routes(App(database, access.view_token).routes())
    else:
        app.router.add_get("/", partial(_closed, VIEW_TOKEN))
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
            site = web.TCPSite(runner, host, port)
            await site.start()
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
    return web.Response(
        status=403, text=f"this part of the server is disabled; run `tracepin serve` with {variable} set\n"
    )


async def _health(database: Database, _: web.Request) -> web.Response:
    def connect() -> None:
        with database.read():
            pass

    try:
        await asyncio.to_thread(connect)
    except OperationalError:
        return web.Response(status=503, text="the database cannot be used\n")
    return web.Response(text="ok\n")
