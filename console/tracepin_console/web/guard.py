"""Who may post: whoever has the token, or with no token, programs on this machine and no web page."""

import hmac
import ipaddress
from base64 import b64decode
from contextlib import suppress

from aiohttp import web

TOKEN_VARIABLE = "TRACEPIN_INGEST_TOKEN"


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def admit(request: web.Request, token: str | None) -> None:
    if token:
        if not hmac.compare_digest(_offered(request), token.encode()):
            raise Refusal(401, f"the token is missing or wrong; send Authorization: Bearer and {TOKEN_VARIABLE}")
    elif not is_loopback(_host_name(request.host)):  # a page can point a name of its own at this address
        raise Refusal(403, f"with no token the Host must be localhost; set {TOKEN_VARIABLE} to use another name")
    elif _is_cross_site(request):
        raise Refusal(403, f"with no token a web page may not post here; set {TOKEN_VARIABLE} and send it")


def _offered(request: web.Request) -> bytes:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    with suppress(ValueError):
        if scheme.lower() == "basic":  # Langfuse's SDK sends its secret key as the password
            return b64decode(given).partition(b":")[2]
        if scheme.lower() == "bearer":
            return given.strip().encode()
    return b""


def _host_name(header: str) -> str:
    return header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]


def _is_cross_site(request: web.Request) -> bool:
    own = f"{request.scheme}://{request.host}"
    site = request.headers.get("Sec-Fetch-Site", "none")
    return request.headers.get("Origin", own) != own or site not in ("none", "same-origin")
