"""One attempt at an OpenAI-compatible Chat Completions endpoint.

Bytes go straight to aiohttp: the OpenAI SDK spends several times the CPU on a call, and that would be timed as latency.
"""

import os
import time
import urllib.request
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from tracepin import codec, provider_settings
from tracepin.wire.chat import Reply, read_completion
from tracepin_workers.providers.faults import Misconfigured, Passing, classify

CONNECT_TIMEOUT_S = 10
DETAIL_CHARS = 300
ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}

_sent_at: ContextVar[float] = ContextVar("sent_at")


class KeyMissing(Misconfigured):
    pass


class _TimedRequest(aiohttp.ClientRequest):
    """Starts the clock once the connection stands, so that no handshake is timed."""

    async def send(self, conn: Connection) -> aiohttp.ClientResponse:
        _sent_at.set(time.perf_counter())
        return await super().send(conn)


class ChatEndpoint:
    def __init__(self, settings: provider_settings.Provider) -> None:
        self._url, self._models_url = (URL(f"{settings.base_url}/{path}") for path in ("chat/completions", "models"))
        self._key = _read_key(settings.api_key_env)
        headers = {"Content-Type": "application/json", "Cache-Control": "no-cache, no-store", "User-Agent": "tracepin"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        if settings.api_key_env == "OPENAI_API_KEY":
            headers |= {
                name: os.environ[variable] for name, variable in ACCOUNT_HEADERS.items() if variable in os.environ
            }
        direct = urllib.request.proxy_bypass(self._url.host or "")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers=headers,
            proxy=None if direct else urllib.request.getproxies().get(self._url.scheme),
            timeout=aiohttp.ClientTimeout(total=settings.timeout_s, sock_connect=CONNECT_TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            request_class=_TimedRequest,
        )

    async def close(self) -> None:
        await self._session.close()

    async def models(self) -> list[str] | None:
        """What the endpoint lists, which costs nothing; none if it has no such list."""
        response, raw, _ = await self._exchange("GET", self._models_url, None)
        if response.status not in (200, 404, 405):
            raise classify(response.status, self._detail(_parse(raw), raw), response.headers)
        match _parse(raw):
            case {"data": list(listed)}:
                return [str(model.get("id")) for model in listed if isinstance(model, dict)]
        return None

    async def post(self, body: bytes) -> tuple[Reply, Mapping[str, str]]:
        response, raw, latency_ms = await self._exchange("POST", self._url, body)
        payload = _parse(raw)
        if response.status != 200:
            raise classify(response.status, self._detail(payload, raw), response.headers)
        try:
            reply = read_completion(payload)
        except ValueError:
            raise classify(_inner_status(payload), self._detail(payload, b"no completion"), response.headers) from None
        if reply.finish_reason == "error":
            raise Passing("the completion broke off with an error")
        reply.latency_ms = round(latency_ms, 2)
        return reply, response.headers

    async def _exchange(self, method: str, url: URL, body: bytes | None) -> tuple[aiohttp.ClientResponse, bytes, float]:
        try:
            # A redirect would take the key and the trace to an address that nobody configured.
            async with self._session.request(method, url, data=body, allow_redirects=False) as response:
                return response, await response.read(), (time.perf_counter() - _sent_at.get()) * 1000
        except TimeoutError:
            raise Passing("no reply in time") from None
        except aiohttp.ClientResponseError as error:  # its text may quote a proxy's password
            raise Passing(f"a broken HTTP exchange, status {error.status}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Passing(self._scrubbed(str(error) or type(error).__name__)) from None

    def _detail(self, payload: Any, otherwise: bytes) -> str:
        error = payload.get("error") if isinstance(payload, dict) else None
        if isinstance(error, dict):
            kinds = dict.fromkeys(error[key] for key in ("code", "type") if isinstance(error.get(key), str))
            error = " ".join([str(error.get("message")), *(f"[{kind}]" for kind in kinds)])
        text = self._scrubbed(" ".join(str(error or otherwise.decode(errors="replace")).replace("”", '"').split()))
        return text if len(text) <= DETAIL_CHARS else f"{text[: DETAIL_CHARS - 80]} … {text[-80:]}"

    def _scrubbed(self, text: str) -> str:
        """Some providers quote the key that they reject."""
        return text.replace(self._key, "[key]") if self._key else text


def _read_key(variable: str | None) -> str:
    key = os.environ.get(variable, "").strip() if variable else ""
    if variable and not key:
        raise KeyMissing(f"its key is missing; set {variable} where the replays run")
    if not (key.isascii() and key.isprintable()):
        raise Misconfigured(f"{variable} holds characters that no key has; set it again")
    return key


def _parse(raw: bytes) -> Any:
    try:
        payload = codec.decode(raw)
    except (ValueError, RecursionError):
        return None
    return payload[0] if isinstance(payload, list) and payload else payload  # Gemini wraps its errors in a list


def _inner_status(payload: Any) -> int:
    """Some gateways answer 200, and put the real status in the body."""
    match payload:
        case {"error": {"code": int(status)}} if 400 <= status < 600:
            return status
    return 502
