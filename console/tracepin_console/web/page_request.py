"""One request to the app, as a page's function sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import web

from tracepin.errors import UsageError
from tracepin.store.database import Database
from tracepin_console.reports.pages.rendering import render

NAME_COOKIE, NAME_KEPT_S = "tracepin_reviewer", 365 * 86400
MAX_DIGITS = 9


@dataclass(frozen=True)
class PageRequest:
    database: Database
    given: Mapping[str, str]  # the path's parts and the query
    form: Mapping[str, str]
    cookies: Mapping[str, str]
    is_signed_in: bool = False

    def number(self, name: str, default: int = 0) -> int:
        if not (text := self.given.get(name) or self.form.get(name)):
            return default
        if not (text.isascii() and text.isdigit() and len(text) <= MAX_DIGITS):
            raise UsageError(f"{name} must be a whole number; check the address")
        return int(text)

    def page(self, template: str, problem: str | None = None, **values: Any) -> web.Response:
        """Render a page. With a `problem`, answer 400 and show the form again as it was filled in."""
        reviewer = unquote(self.cookies.get(NAME_COOKIE, ""))
        values |= {"problem": problem, "form": self.form, "reviewer": reviewer, "is_signed_in": self.is_signed_in}
        return html(template, 400 if problem else 200, **values)

    def done(self, address: str) -> web.Response:
        """Redirect after a form, and set a cookie that keeps the reviewer's name for the next one."""
        response = see_other(address)
        name = quote(self.form["reviewer"].strip())
        response.set_cookie(NAME_COOKIE, name, max_age=NAME_KEPT_S, httponly=True, samesite="Lax")
        return response


def html(template: str, status: int, **values: Any) -> web.Response:
    return web.Response(status=status, text=render(template, **values), content_type="text/html")


def see_other(address: str) -> web.Response:
    return web.Response(status=303, headers={"Location": address})
