"""Sign-in to the app. Whoever has the view token may read and write; with no token set, only a local browser may."""

import hmac
import re
import time
from contextlib import suppress

from aiohttp import web

from tracepin_console.web import guard
from tracepin_console.web.guard import VIEW_TOKEN, Refusal
from tracepin_console.web.visit import html, see_other

SESSION_COOKIE, SESSION_S = "tracepin_session", 7 * 86400
OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")


class SignIn:
    def __init__(self, token: str | None) -> None:
        self._token = token

    def check_origin(self, request: web.Request) -> None:
        if not self._token and (not guard.names_loopback(request) or any(map(request.headers.get, PROXY_HEADERS))):
            raise Refusal(403, f"with no token the app answers only at localhost, with no proxy; set {VIEW_TOKEN}")
        if request.method not in ("GET", "HEAD") and guard.is_cross_site(request):
            raise Refusal(403, "another site may not send a form here; use the app's own pages")

    def admits(self, request: web.Request) -> bool:
        if not self._token or guard.offers(request, self._token):
            return True
        session = request.cookies.get(SESSION_COOKIE, "")
        with suppress(ValueError, TypeError):
            ends_s = int(session.partition(".")[0])
            return ends_s > time.time() and hmac.compare_digest(session, self._session(ends_s))
        return False

    def ask(self, to: str, problem: str | None = None) -> web.Response:
        return html("login", 401, to=to, problem=problem)

    def answer(self, request: web.Request, form: dict[str, str]) -> web.Response:
        to = form["to"] if OWN_PATH.fullmatch(form.get("to", "")) else "/"
        given = form.get("token", "").strip().encode(errors="replace")
        if not (self._token and hmac.compare_digest(given, self._token.encode())):
            return self.ask(to, "That is not the token.")
        is_https = request.headers.get("Origin", "").startswith("https:")  # a proxy in front may hold the TLS
        response, session = see_other(to), self._session(int(time.time()) + SESSION_S)
        response.set_cookie(SESSION_COOKIE, session, max_age=SESSION_S, httponly=True, samesite="Lax", secure=is_https)
        return response

    def _session(self, ends_s: int) -> str:
        """Make a session cookie, signed with the token, so that no server stores it and a new token ends them all."""
        assert self._token
        return f"{ends_s}.{hmac.digest(self._token.encode(), b'session %d' % ends_s, 'sha256').hex()}"
