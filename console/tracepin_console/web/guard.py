"""Who may use the server: which parts are open, the check on posts of traces, and sign-in to the app."""

import hmac
import ipaddress
import os
import re
import time
from base64 import b64decode
from contextlib import suppress
from typing import NamedTuple

from aiohttp import web

from tracepin.errors import UsageError
from tracepin_console.web.page_request import NAME_COOKIE, html, see_other

INGEST_TOKEN, VIEW_TOKEN = "TRACEPIN_INGEST_TOKEN", "TRACEPIN_VIEW_TOKEN"
SESSION_COOKIE, SESSION_S = "tracepin_session", 7 * 86400
OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Access(NamedTuple):
    takes_traces: bool
    shows_app: bool
    ingest_token: str | None = None
    view_token: str | None = None


def access_at(host: str) -> Access:
    """Decide which parts are open. A server with any token may be behind a proxy, so a part with none is closed."""
    ingest, view = (os.environ.get(name, "").strip() or None for name in (INGEST_TOKEN, VIEW_TOKEN))
    if not (ingest or view or is_loopback(host)):
        raise UsageError(
            f"--host {host} is open to other machines; set {INGEST_TOKEN} to a secret that apps will send, "
            f"or {VIEW_TOKEN} to one for people, or both"
        )
    if ingest and ingest == view:
        raise UsageError(f"every app that sends traces could then read them all; give {VIEW_TOKEN} another value")
    return Access(bool(ingest or not view), bool(view or not ingest), ingest, view)


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def admit(request: web.Request, token: str | None) -> None:
    """Refuse a post of traces that lacks the token. With no token set, admit local programs and no web page."""
    if token:
        if not offers(request, token):
            raise Refusal(401, f"the token is missing or wrong; send Authorization: Bearer and {INGEST_TOKEN}")
    elif not names_loopback(request):
        raise Refusal(403, f"with no token the Host must be localhost; set {INGEST_TOKEN} to use another name")
    elif is_cross_site(request):
        raise Refusal(403, f"with no token a web page may not post here; set {INGEST_TOKEN} and send it")


def offers(request: web.Request, token: str) -> bool:
    return hmac.compare_digest(_offered(request), token.encode())


def _offered(request: web.Request) -> bytes:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":  # Langfuse's SDK sends its secret key as the password
            return b64decode(given).partition(b":")[2]
        if scheme.lower() == "bearer":
            return given.strip().encode()
    return b""


def names_loopback(request: web.Request) -> bool:
    """Say whether the Host header names loopback, since a web page can point a name of its own at this address."""
    host = request.host
    return is_loopback(host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0])


def is_cross_site(request: web.Request) -> bool:
    """Say whether another site sent this. Sec-Fetch-Site comes only over TLS or loopback, and Origin with any form."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("none", "same-origin")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.host


def without_sign_in(form: dict[str, str]) -> dict[str, str]:
    """Leave out the sign-in's own fields, so that no page can show the token."""
    return {name: value for name, value in form.items() if name not in ("token", "to")}


class SignIn:
    """Admits people to the app: whoever has the view token, or with no token set, only a local browser."""

    def __init__(self, token: str | None) -> None:
        self._token = token

    def check_origin(self, request: web.Request) -> None:
        if not self._token and (not names_loopback(request) or any(map(request.headers.get, PROXY_HEADERS))):
            raise Refusal(403, f"with no token the app answers only at localhost, with no proxy; set {VIEW_TOKEN}")
        if request.method not in ("GET", "HEAD") and is_cross_site(request):
            raise Refusal(403, "another site may not send a form here; use the app's own pages")

    def admits(self, request: web.Request) -> bool:
        return not self._token or offers(request, self._token) or self.is_signed_in(request)

    def is_signed_in(self, request: web.Request) -> bool:
        session = request.cookies.get(SESSION_COOKIE, "")
        with suppress(ValueError, TypeError):
            ends_s = int(session.partition(".")[0])
            return bool(self._token) and ends_s > time.time() and hmac.compare_digest(session, self._session(ends_s))
        return False

    def ask(self, to: str, form: dict[str, str], problem: str | None = None) -> web.Response:
        """Show the sign-in page. It carries the fields of a form that was sent to `to` after the sign-in had ended."""
        return html("login", 401, to=to, unsent=without_sign_in(form), problem=problem)

    def answer(self, request: web.Request, form: dict[str, str]) -> web.Response:
        """Answer a visit to /login, or its form."""
        to = form.get("to") or request.query.get("to", "")
        to = to if OWN_PATH.fullmatch(to) else "/"
        if request.method != "POST":
            return see_other(to) if self.admits(request) else self.ask(to, {})
        given = form.get("token", "").strip().encode(errors="replace")
        if not (self._token and hmac.compare_digest(given, self._token.encode())):
            return self.ask(to, form, "That token is wrong.")
        response = see_other(to)
        if without_sign_in(form):
            response.set_status(307)  # The browser then posts the same fields to `to`.
        is_https = request.headers.get("Origin", "").startswith("https:")  # a proxy in front may hold the TLS
        session = self._session(int(time.time()) + SESSION_S)
        response.set_cookie(SESSION_COOKIE, session, max_age=SESSION_S, httponly=True, samesite="Lax", secure=is_https)
        return response

    def sign_out(self) -> web.Response:
        response = see_other("/login")
        for name in (SESSION_COOKIE, NAME_COOKIE):
            response.del_cookie(name)
        return response

    def _session(self, ends_s: int) -> str:
        """Make a session cookie, signed with the token, so that no server stores it and a new token ends them all."""
        assert self._token
        return f"{ends_s}.{hmac.digest(self._token.encode(), b'session %d' % ends_s, 'sha256').hex()}"
