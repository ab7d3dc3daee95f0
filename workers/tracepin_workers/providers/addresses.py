"""Where a provider serves each API, and how it wants its key."""

import os
from urllib.parse import quote

from yarl import URL

from tracepin.apis.adapter import Api
from tracepin.config.providers import ProviderSettings
from tracepin_workers.providers.faults import Misconfigured

ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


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
