"""What OpenAI's SDK does for tracepin: Azure's addresses, lists of models and embeddings. None of these is timed.

Importing the SDK takes most of a second, so import this module only where it is needed.
"""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote

import openai
from yarl import URL

from tracepin import codec
from tracepin.apis.adapter import Api
from tracepin.config.providers import ProviderSettings
from tracepin_workers.providers.faults import ReplyLost, TimedOut, TransientError

Answer = tuple[int, Mapping[str, str], bytes]  # a response's status, headers and body

# The SDK reads the last of these back, to know that the response is wanted unparsed.
TRANSPORT_HEADERS = ("host", "content-length", "accept-encoding", "x-stainless-raw-response")

_wanted_headers: ContextVar[Mapping[str, str]] = ContextVar("wanted_headers")


class OpenAiSdk:
    def __init__(self, settings: ProviderSettings, base_url: str) -> None:
        """`base_url` is where the provider serves OpenAI's APIs, or on Azure with a version, the resource."""
        self._settings, self._base_url = settings, base_url
        self._version = settings.azure and settings.adapter.is_in_azure_openai and settings.azure.api_version
        # A redirect would take the key and the trace to an address that nobody configured.
        self._http = openai.DefaultAsyncHttpxClient(follow_redirects=False, event_hooks={"request": [_set_headers]})
        self._client = self._new_client()

    async def close(self) -> None:
        await self._http.aclose()

    def url_of(self, api: Api, model: str) -> URL:
        client = self._new_client(quote(model, safe="") if api.has_azure_deployments else None)
        query = {name: str(value) for name, value in client.default_query.items()}
        return URL(f"{client.base_url}{api.path}").with_query(query)

    async def models(self, headers: Mapping[str, str], timeout_s: float) -> Answer:
        listing, query = self._client.models.with_raw_response.list, dict(self._settings.adapter.model_list_query)
        return await _answer(lambda: listing(extra_query=query, timeout=timeout_s), headers, timeout_s)

    async def embed(self, body: bytes, headers: Mapping[str, str], timeout_s: float) -> Answer:
        create = self._client.embeddings.with_raw_response.create
        arguments = codec.decode(body) | {"encoding_format": "float", "timeout": timeout_s}
        return await _answer(lambda: create(**arguments), headers, timeout_s)

    def _new_client(self, deployment: str | None = None) -> openai.AsyncOpenAI:
        # The provider retries by itself, within the rate limit and the budget.
        options: dict[str, Any] = {"api_key": "replaced", "max_retries": 0, "http_client": self._http}
        if not self._version:
            return openai.AsyncOpenAI(base_url=self._base_url, **options)
        return openai.AsyncAzureOpenAI(
            azure_endpoint=self._base_url, azure_deployment=deployment, api_version=self._version, **options
        )


async def _set_headers(request: Any) -> None:
    """Send tracepin's headers alone. The SDK adds OpenAI's account from the environment, whoever the provider is."""
    kept = {name: request.headers[name] for name in TRANSPORT_HEADERS if name in request.headers}
    request.headers.clear()
    request.headers.update(kept | dict(_wanted_headers.get()))


async def _answer(send: Callable[[], Awaitable[Any]], headers: Mapping[str, str], timeout_s: float) -> Answer:
    _wanted_headers.set(headers)
    try:
        response = (await send()).http_response
    except openai.APIStatusError as error:
        response = error.response
    except openai.APIConnectionError as error:
        cause = type(error.__cause__).__name__  # Its text may quote a proxy's password.
        if cause.startswith(("Connect", "Proxy")):
            raise TransientError(f"cannot connect to {error.request.url.host} ({cause})") from None
        if isinstance(error, openai.APITimeoutError):
            raise TimedOut(f"no reply within timeout_s, which is {timeout_s:g} s") from None
        raise ReplyLost(f"a broken HTTP exchange ({cause})") from None
    return response.status_code, response.headers, response.content
