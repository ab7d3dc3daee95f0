"""The web app's routes. Pages are made in threads, since they wait on SQL."""

import asyncio
import logging
import mimetypes
from collections.abc import Callable
from functools import partial

from aiohttp import web

from tracepin.errors import OperationalError, UsageError
from tracepin.store.database import Database
from tracepin_console.reports.pages.rendering import static
from tracepin_console.web import case_lists, case_pages, run_pages, suite_pages
from tracepin_console.web.guard import Refusal
from tracepin_console.web.sign_in import SignIn
from tracepin_console.web.visit import PageRequest, html

Page = Callable[[PageRequest], web.Response]

PAGES: list[tuple[str, str, Page]] = [
    ("GET", "/", run_pages.all_runs),
    ("GET", "/review", run_pages.review_queues),
    ("GET", "/runs/{run}", run_pages.verdict),
    ("POST", "/runs/{run}/accept", run_pages.accept),
    ("GET", "/runs/{run}/cases", case_lists.case_list),
    ("GET", "/runs/{run}/cases.csv", case_lists.case_csv),
    ("GET", "/runs/{run}/cases/{position}", case_pages.one_case),
    ("POST", "/runs/{run}/cases/{position}", case_pages.review),
    ("GET", "/suites", suite_pages.all_suites),
    ("GET", "/suites/{suite}", suite_pages.one_suite),
]
STATIC_FILES = ("app.css", "app.js", "icon.svg")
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
    def __init__(self, database: Database, token: str | None) -> None:
        self._database, self._sign_in = database, SignIn(token)

    def routes(self) -> list[web.RouteDef]:
        return [
            *(web.route(method, path, partial(self._handle, page)) for method, path, page in PAGES),
            web.post("/login", partial(self._handle, None)),
            *(web.get(f"/static/{name}", partial(_static, name, static(name))) for name in STATIC_FILES),
            web.get("/{rest:(?!v1/).*}", partial(self._handle, _no_page)),
        ]

    async def _handle(self, page: Page | None, request: web.Request) -> web.Response:
        try:
            response = await self._answer(page, request)
        except Refusal as refusal:
            response = html("message", refusal.status, title="Refused", message=str(refusal))
        except UsageError as error:
            response = html("message", 404, title="Not found", message=str(error))
        except OperationalError as error:
            log.error("%s", error)
            response = html("message", 503, title="The database is away", message="the server's log says why")
        response.headers.update(HEADERS)
        return response

    async def _answer(self, page: Page | None, request: web.Request) -> web.Response:
        self._sign_in.check_origin(request)
        if page and not self._sign_in.admits(request):
            return self._sign_in.ask(request.raw_path.removesuffix("/accept"))
        try:
            form = {name: value for name, value in (await request.post()).items() if isinstance(value, str)}
        except (ValueError, LookupError):
            raise Refusal(400, "the form cannot be read; send it from the app's own pages") from None
        if page is None:
            return self._sign_in.answer(request, form)
        visit = PageRequest(self._database, {**request.query, **request.match_info}, form, request.cookies)
        return await asyncio.to_thread(page, visit)


def _no_page(visit: PageRequest) -> web.Response:
    raise UsageError(f"there is no page {visit.given['rest']}; check the address")


async def _static(name: str, text: str, _: web.Request) -> web.Response:
    return web.Response(text=text, content_type=mimetypes.guess_type(name)[0], headers=HEADERS)
