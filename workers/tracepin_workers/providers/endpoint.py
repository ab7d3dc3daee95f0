"""Make one attempt at a call to a provider, on any API.

Bytes go straight to aiohttp: the OpenAI SDK spends several times the CPU on a call, and that would be timed as latency.
"""

import os
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote

import aiohttp
from yarl import URL

from tracepin import codec
from tracepin.apis import streams
from tracepin.apis.adapter import Api, ModelApi
from tracepin.apis.exchange import assemble_stream
from tracepin.apis.reading import text_or_none
from tracepin.config.providers import ProviderSettings
from tracepin.model.chat import Reply, ShapeError
from tracepin_workers.providers import endpoint
from tracepin_workers.providers.faults import Misconfigured, ReplyLost, TimedOut, TransientError, classify, error_text
from tracepin_workers.providers.timing import TimedRequest, elapsed_ms
from tracepin_workers.providers.translator import PreparedRequest
from tracepin_workers.ratelimit.priority_queue import Urgency

BYTES_A_TOKEN = 4
CONNECT_TIMEOUT_S = 10
DETAIL_CHARS = 300
INNER_STATUSES = {
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded"), 429),
    **dict.fromkeys(("invalid_request_error", "invalid_prompt", "invalid_image", "context_length_exceeded"), 400),
}

ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


@dataclass(slots=True)
class Outgoing:
    """An encoded call that is ready to be sent."""

    model: str
    body: bytes
    output_cap: int
    urgency: Urgency
    api: Api
    is_relayed: bool
    in_flight: bool = False
    timeout_s: float | None = None  # in place of the provider's

    @classmethod
    def of(cls, draft: PreparedRequest, urgency: Urgency) -> "Outgoing":
        api, cap = draft.api, draft.api.output_cap(draft.body)
        is_relayed = draft.capabilities is None and isinstance(api, ModelApi)
        body = codec.encode(draft.body)
        return cls(draft.request["model"], body, cap if isinstance(cap, int) else 0, urgency, api, is_relayed)

    @property
    def input_tokens(self) -> int:
        return len(self.body) // BYTES_A_TOKEN


class Endpoint:
    def __init__(self, settings: ProviderSettings) -> None:
        self._api, self._models_url = settings.adapter, endpoint.models_url(settings)
        self._timeout_s = settings.timeout_s
        self._url_for = lru_cache(partial(endpoint.call_url, settings))
        self._key = endpoint.read_key(settings.api_key_env)
        headers = {"Content-Type": "application/json", "Cache-Control": "no-cache, no-store", "User-Agent": "tracepin"}
        direct = urllib.request.proxy_bypass(self._models_url.host or "")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            headers=headers | endpoint.account_headers(settings, self._key),
            proxy=None if direct else urllib.request.getproxies().get(self._models_url.scheme),
            cookie_jar=aiohttp.DummyCookieJar(),
            request_class=TimedRequest,
        )

    async def close(self) -> None:
        await self._session.close()

    async def models(self) -> list[str] | None:
        """List the endpoint's models, which costs nothing. Give None if it has no such list."""
        response, raw, _ = await self._exchange(self._api, self._models_url, None)
        if response.status not in (200, 404, 405):
            raise classify(response.status, self._detail(_parse(raw), raw), response.headers)
        match _parse(raw):
            case {"data": list(listed)}:
                return [str(model.get("id")) for model in listed if isinstance(model, dict)]
        return None

    async def post(self, call: Outgoing) -> tuple[Reply, Mapping[str, str]]:
        url = self._url_for(call.api, call.model)
        response, raw, latency_ms = await self._exchange(call.api, url, call.body, call.timeout_s)
        payload = _parse(raw)
        if response.status != 200:
            raise classify(response.status, self._detail(payload, raw), response.headers)
        text = raw.decode(errors="replace") if call.is_relayed else None
        try:
            if text and payload is None and streams.is_event_text(text):
                payload = assemble_stream(text)
            reply = call.api.read_response(payload)
            if reply.error:
                raise ShapeError(reply.error)
        except (ValueError, LookupError, TypeError, AttributeError):  # An adapter may assume the documented shape.
            fault = classify(_inner_status(payload), self._detail(payload, b"no completion"), response.headers)
            raise (ReplyLost(str(fault), fault.retry_after_s) if type(fault) is TransientError else fault) from None
        if reply.finish_reason == "error":
            raise ReplyLost("the completion broke off with an error")
        reply.latency_ms, reply.raw = round(latency_ms, 2), text
        reply.service_tier = text_or_none(payload.get("service_tier"))
        return reply, response.headers

    async def _exchange(
        self, api: Api, url: URL, body: bytes | None, timeout_s: float | None = None
    ) -> tuple[aiohttp.ClientResponse, bytes, float]:
        method = "POST" if body else "GET"
        timeout = aiohttp.ClientTimeout(total=timeout_s or self._timeout_s, sock_connect=CONNECT_TIMEOUT_S)
        try:
            # A redirect would take the key and the trace to an address that nobody configured.
            async with self._session.request(
                method, url, data=body, headers=api.headers, allow_redirects=False, timeout=timeout
            ) as response:
                return response, await response.read(), elapsed_ms()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise TransientError(self._scrubbed(str(error) or "no connection in time")) from None
        except TimeoutError:
            raise TimedOut(f"no reply within timeout_s, which is {timeout.total:g} s") from None
        except aiohttp.ClientResponseError as error:  # its text may quote a proxy's password
            raise ReplyLost(f"a broken HTTP exchange, status {error.status}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ReplyLost(self._scrubbed(str(error) or type(error).__name__)) from None

    def _detail(self, payload: Any, otherwise: bytes) -> str:
        text = self._scrubbed(" ".join((error_text(payload) or otherwise.decode(errors="replace")).split()))
        return text if len(text) <= DETAIL_CHARS else f"{text[: DETAIL_CHARS - 80]} … {text[-80:]}"

    def _scrubbed(self, text: str) -> str:
        """Remove the API key from a text, since some providers quote the key that they reject."""
        return text.replace(self._key, "[key]") if self._key else text


def _parse(raw: bytes) -> Any:
    try:
        payload = codec.decode(raw)
    except (ValueError, RecursionError):
        return None
    return payload[0] if isinstance(payload, list) and payload else payload  # Gemini wraps its errors in a list


def _inner_status(payload: Any) -> int:
    """Give the HTTP status that an error's body implies, since a call can fail after its status was sent as 200."""
    match payload:
        case {"error": {"code": int(status)}} if 400 <= status < 600:
            return status
        case {"error": dict(error)}:
            return INNER_STATUSES.get(str(error.get("code"))) or INNER_STATUSES.get(str(error.get("type")), 502)
    return 502


class KeyMissing(Misconfigured):
    pass


def call_url(settings: ProviderSettings, api: Api, model: str) -> URL:
    by_deployment = settings.azure and settings.azure.api_version and api.has_azure_deployments
    deployment = f"deployments/{quote(model, safe='')}/" if by_deployment else ""
    return _url(settings, api, deployment + api.path)


def models_url(settings: ProviderSettings) -> URL:
    return _url(settings, settings.adapter, "models").update_query(settings.adapter.model_list_query)


def _url(settings: ProviderSettings, api: Api, path: str) -> URL:
    base = settings.base_url
    if settings.azure and api.is_in_azure_openai:
        resource = base.removesuffix("/v1").removesuffix("/openai")
        if version := settings.azure.api_version:
            return URL(f"{resource}/openai/{path}").with_query({"api-version": version})
        return URL(f"{resource}/openai/v1/{path}")
    version_path = api.version_path or settings.adapter.version_path
    return URL(f"{base.removesuffix(version_path)}{version_path}/{path}")


def read_key(variable: str | None) -> str:
    key = os.environ.get(variable, "").strip() if variable else ""
    if variable and not key:
        raise KeyMissing(f"its key is missing; set {variable} where the replays run")
    if not (key.isascii() and key.isprintable()):
        raise Misconfigured(f"{variable} holds characters that no key has; set it again")
    return key


def account_headers(settings: ProviderSettings, key: str) -> dict[str, str]:
    if not key:
        return {}
    if not (settings.azure and settings.azure.auth == "token"):
        if settings.adapter.key_header:
            return {settings.adapter.key_header: key}
        if settings.azure:
            return {"api-key": key}
    headers = {"Authorization": f"Bearer {key}"}
    if settings.api_key_env == "OPENAI_API_KEY":
        headers |= {name: os.environ[variable] for name, variable in ACCOUNT_HEADERS.items() if variable in os.environ}
    return headers
