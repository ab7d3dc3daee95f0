"""The headers that prove who is calling a provider: a key, an Entra token or an AWS signature, and the user's own."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tracepin.apis.adapter import Api
from tracepin.config.providers import VENDORS, ProviderSettings
from tracepin_workers.providers.faults import Misconfigured

ACCOUNT_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
ENTRA_SCOPE = "https://cognitiveservices.azure.com/.default"


class KeyMissing(Misconfigured):
    pass


class Credentials:
    def __init__(self, settings: ProviderSettings) -> None:
        self._settings = settings
        self._secrets: set[str] = set()
        self._key = ""
        self._entra_token: Callable[[], str] | None = None
        self._aws: Any = None
        variable, bedrock_key = settings.api_key_env, VENDORS["bedrock"].key_env
        has_key = variable and (variable != bedrock_key or os.environ.get(variable, "").strip())
        if settings.azure and settings.azure.auth == "entra":
            self._entra_token = _entra_token_provider()
        elif settings.aws_region and not has_key:
            self._aws = _aws_credentials()
        elif variable:
            self._key = self._read(variable, "its key")
        self._own_headers = {
            name.lower(): self._read(value.env, f"its header {name}")
            for name, value in settings.headers.items()
            if not isinstance(value, str)
        }

    async def headers(self, api: Api, url: str, body: bytes | None) -> dict[str, str]:
        """Give the secret headers for one request. Renewing a credential may wait, so that is done on a thread."""
        if self._entra_token:
            return await asyncio.to_thread(self._entra_headers, self._entra_token) | self._own_headers
        if self._aws:
            return await asyncio.to_thread(self._signature, url, body) | self._own_headers
        return self._key_headers(api) | self._own_headers

    def scrubbed(self, text: str) -> str:
        """Remove every secret from a text, since some providers quote what they reject."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "[key]")
        return text

    def _read(self, variable: str, what: str) -> str:
        if not (value := os.environ.get(variable, "").strip()):
            raise KeyMissing(f"{what} is missing; set {variable} where the replays run")
        if not (value.isascii() and value.isprintable()):
            raise Misconfigured(f"{variable} holds characters that are not valid in a key; set it again")
        self._secrets |= {value, value.rpartition(" ")[2]}  # It may be quoted without a word such as Bearer.
        return value

    def _key_headers(self, api: Api) -> dict[str, str]:
        settings = self._settings
        if not self._key:
            return {}
        if not (settings.azure and settings.azure.auth == "token"):
            is_openai_copy = settings.adapter.openai_path and api.name != settings.api
            if settings.adapter.key_header and not is_openai_copy:
                return {settings.adapter.key_header: self._key}
            if settings.azure:
                return {"api-key": self._key}
        headers = {"authorization": f"Bearer {self._key}"}
        if settings.api_key_env == "OPENAI_API_KEY":
            headers |= {name: os.environ[each] for name, each in ACCOUNT_HEADERS.items() if each in os.environ}
        return headers

    def _entra_headers(self, current_token: Callable[[], str]) -> dict[str, str]:
        try:
            self._secrets.add(token := current_token())
        except Exception as error:  # Its text runs to many lines, and may quote the credential.
            raise KeyMissing(
                f"Entra gave no token ({type(error).__name__}); run `az login`, or give the workers an identity"
            ) from None
        return {"authorization": f"Bearer {token}"}

    def _signature(self, url: str, body: bytes | None) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        try:
            current = self._aws.get_frozen_credentials()
        except Exception as error:
            raise KeyMissing(f"its AWS credentials cannot be renewed ({type(error).__name__}); log in again") from None
        self._secrets.update(filter(None, (current.access_key, current.token)))
        request = AWSRequest("POST" if body else "GET", url, data=body)
        SigV4Auth(current, "bedrock", self._settings.aws_region).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}


def _entra_token_provider() -> Callable[[], str]:
    """Give a function that keeps a token, and renews it before it expires."""
    try:
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider
    except ImportError:
        raise Misconfigured("`auth: entra` needs azure-identity; install tracepin with the extra [azure]") from None
    logging.getLogger("azure.identity").setLevel(logging.ERROR)  # It logs a page for each failure.
    try:
        return get_bearer_token_provider(DefaultAzureCredential(), ENTRA_SCOPE)
    except ValueError:
        raise Misconfigured("azure-identity refuses its settings; check the AZURE_ variables") from None


def _aws_credentials() -> Any:
    remedy = f"set {VENDORS['bedrock'].key_env} where the replays run"
    try:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session
    except ImportError:
        raise KeyMissing(
            f"its key is missing; {remedy}, or install tracepin with the extra [bedrock] to sign"
        ) from None
    with suppress(BotoCoreError):
        if found := Session().get_credentials():
            return found
    raise KeyMissing(f"it has neither a key nor AWS credentials; {remedy}, or check AWS_PROFILE")
