"""Which parts of the server are open, and the checks that they share."""

import hmac
import ipaddress
import os
from base64 import b64decode
from contextlib import suppress
from typing import NamedTuple

from aiohttp import web

from tracepin.errors import UsageError

INGEST_TOKEN, VIEW_TOKEN = "TRACEPIN_INGEST_TOKEN", "TRACEPIN_VIEW_TOKEN"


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
