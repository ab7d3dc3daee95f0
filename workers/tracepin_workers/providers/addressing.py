"""Where a provider serves each API, and how it wants its key."""

import os
from urllib.parse import quote

from yarl import URL

from tracepin.settings.providers import Provider
from tracepin.wire.exchange import CallApi
from tracepin_workers.providers.faults import Misconfigured

PATHS: dict[CallApi, str] = {
    "openai-chat": "chat/completions",
    "openai-responses": "responses",
    "anthropic": "messages",
    "embeddings": "embeddings",
}
ANTHROPIC_VERSION = {"anthropic-version": "2023-06-01"}
ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
MOST_LISTED = 1000  # Anthropic lists 20 models unless asked for more


class KeyMissing(Misconfigured):
    pass


def call_url(settings: Provider, api: CallApi, model: str) -> URL:
    by_deployment = settings.azure and settings.azure.api_version and api in ("openai-chat", "embeddings")
    deployment = f"deployments/{quote(model, safe='')}/" if by_deployment else ""
    return _url(settings, api, deployment + PATHS[api])


def models_url(settings: Provider) -> URL:
    url = _url(settings, settings.api, "models")
    return url.with_query(limit=MOST_LISTED) if settings.api == "anthropic" else url


def _url(settings: Provider, api: CallApi, path: str) -> URL:
    base = settings.base_url
    if settings.azure and api != "anthropic":
        resource = base.removesuffix("/v1").removesuffix("/openai")
        if version := settings.azure.api_version:
            return URL(f"{resource}/openai/{path}").with_query({"api-version": version})
        return URL(f"{resource}/openai/v1/{path}")
    if "anthropic" in (api, settings.api):  # its SDK's base URLs stop short of the version
        base = base.removesuffix("/v1") + "/v1"
    return URL(f"{base}/{path}")


def read_key(variable: str | None) -> str:
    key = os.environ.get(variable, "").strip() if variable else ""
    if variable and not key:
        raise KeyMissing(f"its key is missing; set {variable} where the replays run")
    if not (key.isascii() and key.isprintable()):
        raise Misconfigured(f"{variable} holds characters that no key has; set it again")
    return key


def account_headers(settings: Provider, key: str) -> dict[str, str]:
    if not key:
        return {}
    if not (settings.azure and settings.azure.auth == "token"):
        if settings.api == "anthropic":
            return {"x-api-key": key}
        if settings.azure:
            return {"api-key": key}
    headers = {"Authorization": f"Bearer {key}"}
    if settings.api_key_env == "OPENAI_API_KEY":
        headers |= {name: os.environ[variable] for name, variable in ACCOUNT_HEADERS.items() if variable in os.environ}
    return headers
