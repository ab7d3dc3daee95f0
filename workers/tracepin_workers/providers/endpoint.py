"""Make one attempt at a call to a provider, on any API.

Bytes go straight to aiohttp: the OpenAI SDK spends several times the CPU on a call, and that would be timed as latency.
"""

import asyncio
import importlib
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import aiohttp
from yarl import URL

from tracepin import codec
from tracepin.apis import streams
from tracepin.apis.adapter import Api, ModelApi
from tracepin.apis.embeddings import EMBEDDINGS
from tracepin.apis.exchange import assemble_stream
from tracepin.apis.openai_chat import CHAT
from tracepin.apis.reading import text_or_none
from tracepin.config.providers import ProviderSettings
from tracepin.model.chat import Reply, ShapeError
from tracepin_workers.providers.credentials import Credentials
from tracepin_workers.providers.faults import (
    CallFault,
    Misconfigured,
    ReplyLost,
    TimedOut,
    TransientError,
    classify,
    error_text,
)
from tracepin_workers.providers.model_list import ModelList, NoSuchModel, is_listed, near_matches, read_model_list
from tracepin_workers.providers.timing import TimedRequest, elapsed_ms
from tracepin_workers.providers.translator import PreparedRequest
from tracepin_workers.ratelimit.priority_queue import Urgency

if TYPE_CHECKING:
    from tracepin_workers.providers.openai_sdk import OpenAiSdk

BYTES_A_TOKEN = 4
CONNECT_TIMEOUT_S = 10
LIST_TIMEOUT_S = 20
DETAIL_CHARS = 300
INNER_STATUSES = {
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded"), 429),
    **dict.fromkeys(("invalid_request_error", "invalid_prompt", "invalid_image", "context_length_exceeded"), 400),
}
USUAL_HEADERS = {"content-type": "application/json", "cache-control": "no-cache, no-store", "user-agent": "tracepin"}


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
        self._settings, self._credentials = settings, Credentials(settings)
        self._urls: dict[tuple[str, str], URL] = {}  # by API and model
        self._sdk: OpenAiSdk | None = None
        self._models: ModelList | None = None
        self._plain_headers = {
            name.lower(): value for name, value in settings.headers.items() if isinstance(value, str)
        }
        address = URL(settings.base_url)
        direct = urllib.request.proxy_bypass(address.host or "")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            proxy=None if direct else urllib.request.getproxies().get(address.scheme),
            cookie_jar=aiohttp.DummyCookieJar(),
            request_class=TimedRequest,
        )

    async def close(self) -> None:
        await self._session.close()
        if self._sdk:
            await self._sdk.close()

    async def models(self) -> ModelList | None:
        """List the endpoint's models, which costs nothing. Give None if it has no such list."""
        api = self._settings.adapter
        if not api.lists_models:
            return None
        headers = await self._headers(CHAT if api.openai_path else api, self._settings.base_url, None)
        sdk = await self._loaded_sdk()
        status, response_headers, raw = await sdk.models(headers, min(self._settings.timeout_s, LIST_TIMEOUT_S))
        if status not in (200, 404, 405):
            raise classify(status, self._detail(_parse(raw), raw), response_headers)
        return read_model_list(_parse(raw))

    async def post(self, call: Outgoing) -> tuple[Reply, Mapping[str, str]]:
        status, headers, raw, latency_ms = await self._send(call)
        payload = _parse(raw)
        if status != 200:
            fault = classify(status, self._detail(payload, raw), headers)
            is_about_model = isinstance(fault, Misconfigured) and status in (400, 404, 410)
            raise await self._with_near_matches(fault, call.model) if is_about_model else fault
        text = raw.decode(errors="replace") if call.is_relayed else None
        try:
            if text and payload is None and streams.is_event_text(text):
                payload = assemble_stream(text)
            reply = call.api.read_response(payload)
            if reply.error:
                raise ShapeError(reply.error)
        except (ValueError, LookupError, TypeError, AttributeError):  # An adapter may assume the documented shape.
            fault = classify(_inner_status(payload), self._detail(payload, b"no completion"), headers)
            raise (ReplyLost(str(fault), fault.retry_after_s) if type(fault) is TransientError else fault) from None
        if reply.finish_reason == "error":
            raise ReplyLost("the completion broke off with an error")
        reply.latency_ms, reply.raw = round(latency_ms, 2), text
        reply.service_tier = reply.service_tier or text_or_none(payload.get("service_tier"))
        return reply, headers

    async def _send(self, call: Outgoing) -> tuple[int, Mapping[str, str], bytes, float]:
        """Give the response's status, headers and body, and its latency."""
        timeout_s = call.timeout_s or self._settings.timeout_s
        url = self._urls.get((call.api.name, call.model)) or await self._new_url(call.api, call.model)
        headers = await self._headers(call.api, str(url), call.body)
        if call.api is EMBEDDINGS:
            sdk = await self._loaded_sdk()
            return *await sdk.embed(call.body, headers, timeout_s), 0.0
        timeout = aiohttp.ClientTimeout(total=timeout_s, sock_connect=CONNECT_TIMEOUT_S)
        try:
            # A redirect would take the key and the trace to an address that nobody configured.
            async with self._session.post(
                url, data=call.body, headers=headers, allow_redirects=False, timeout=timeout
            ) as response:
                return response.status, response.headers, await response.read(), elapsed_ms()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise TransientError(self._credentials.scrubbed(str(error) or "no connection in time")) from None
        except TimeoutError:
            raise TimedOut(f"no reply within timeout_s, which is {timeout.total:g} s") from None
        except aiohttp.ClientResponseError as error:  # its text may quote a proxy's password
            raise ReplyLost(f"a broken HTTP exchange, status {error.status}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise ReplyLost(self._credentials.scrubbed(str(error) or type(error).__name__)) from None

    def _detail(self, payload: Any, otherwise: bytes) -> str:
        text = self._credentials.scrubbed(" ".join((error_text(payload) or otherwise.decode(errors="replace")).split()))
        return text if len(text) <= DETAIL_CHARS else f"{text[: DETAIL_CHARS - 80]} … {text[-80:]}"

    async def _headers(self, api: Api, url: str, body: bytes | None) -> dict[str, str]:
        secret = await self._credentials.headers(api, url, body)
        return {**USUAL_HEADERS, **api.headers, **self._plain_headers, **api.agent_headers, **secret}

    async def _new_url(self, api: Api, model: str) -> URL:
        if self._settings.azure and api.is_in_azure_openai:
            url = (await self._loaded_sdk()).url_of(api, model)
        else:
            url = call_url(self._settings, api, model)
        self._urls[api.name, model] = url
        return url

    async def _loaded_sdk(self) -> "OpenAiSdk":
        """Give the SDK's client. The import is slow, so it is kept off the loop that makes the timed calls."""
        if self._sdk is None:
            module = await asyncio.to_thread(importlib.import_module, "tracepin_workers.providers.openai_sdk")
            self._sdk = self._sdk or module.OpenAiSdk(self._settings, _openai_base_url(self._settings))
        return self._sdk

    async def _with_near_matches(self, fault: CallFault, model: str) -> CallFault:
        """Say which models are like one that was not found. Azure lists models, but is asked for deployments."""
        if self._models is None and not self._settings.azure:
            try:
                self._models = await self.models() or {}
            except CallFault as other:
                if str(other) == str(fault):  # Gemini answers a wrong key with the same 400, whatever is asked.
                    return fault
        models = self._models or {}
        if is_listed(model, models):
            return fault
        return NoSuchModel(f"{fault}{self._credentials.scrubbed(near_matches(model, models))}")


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


def call_url(settings: ProviderSettings, api: Api, model: str) -> URL:
    """Give the address of a call. It is kept as it is encoded here, which is what AWS's signature covers."""
    base = str(URL(_base_url(settings, api))).rstrip("/")
    return URL(f"{base}/{api.path_for(model)}", encoded=True)


def _base_url(settings: ProviderSettings, api: Api) -> str:
    own = settings.adapter
    version_path = api.version_path or own.version_path
    base = settings.base_url.removesuffix(own.openai_path).removesuffix(version_path) + version_path
    return base if api.name == own.name else base + own.openai_path


def _openai_base_url(settings: ProviderSettings) -> str:
    if not (settings.azure and settings.adapter.is_in_azure_openai):
        return _base_url(settings, CHAT)
    resource = settings.base_url.removesuffix("/v1").removesuffix("/openai")
    return resource if settings.azure.api_version else f"{resource}/openai/v1"
