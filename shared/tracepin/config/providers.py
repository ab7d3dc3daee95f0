"""A provider's block in `tracepin.yaml`, and the vendors that need none."""

import os
import re
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from tracepin.apis.adapter import ModelApi
from tracepin.apis.capabilities import Capabilities
from tracepin.apis.openai_chat import CHAT
from tracepin.apis.registry import APIS, ApiName
from tracepin.model.settings import Settings, switched

OPENAI_URL = "https://api.openai.com/v1"


class Vendor(NamedTuple):
    url: str
    key_env: str | None
    url_env: str | None = None  # as the vendor's own SDK reads it
    api: ApiName = "openai-chat"
    max_in_flight: int = 256


VENDORS = {
    "openai": Vendor(OPENAI_URL, "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "anthropic": Vendor("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "anthropic"),
    "gemini": Vendor("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "openrouter": Vendor("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    # It serves one call at a time by default, and its queue would be timed as latency.
    "ollama": Vendor("http://127.0.0.1:11434/v1", None, max_in_flight=1),
}


def with_address(block: Any, name: object) -> Any:
    """Fill in a block that has no address. A vendor's key and address come together, or not at all."""
    if not isinstance(block, dict) or "base_url" in block or switched(block.get("azure")) is not None:
        return block
    key_env = block.get("api_key_env")
    if name == "azure" or str(key_env).startswith("AZURE"):
        return block
    by_key = next((vendor for vendor in VENDORS.values() if key_env and vendor.key_env == key_env), None)
    if key_env and not by_key and name not in VENDORS:
        return block  # nothing says whose key it is, so `base_url` is required
    by_api = VENDORS[APIS.get(str(block.get("api")), CHAT).vendor]
    vendor = by_key or VENDORS.get(str(name), by_api)
    address = os.environ.get(vendor.url_env) if vendor.url_env else None
    usual = {"api": vendor.api, "api_key_env": vendor.key_env, "max_in_flight": vendor.max_in_flight}
    return usual | {"base_url": address or vendor.url} | block


class Limits(Settings):
    rpm: float | None = Field(default=None, gt=0)
    tpm: float | None = Field(default=None, gt=0)


class Azure(Settings):
    api_version: str | None = None  # none for the v1 API
    auth: Literal["key", "token"] = "key"


class ProviderSettings(Limits):
    api: ApiName = "openai-chat"
    base_url: str
    api_key_env: str | None = None
    azure: Azure | None = None
    capabilities: dict[str, Capabilities] = Field(default_factory=dict)  # by a pattern of model names
    prompt_caching: bool | None = None  # with none, it is on for the vendors that are known to take it
    share: float = Field(default=1.0, gt=0, le=1)
    models: dict[str, Limits] = Field(default_factory=dict)
    max_in_flight: int = Field(default=256, ge=1, le=10_000)
    timeout_s: float = Field(default=180, gt=0)
    outage_s: float = Field(default=60, gt=0)

    @property
    def adapter(self) -> ModelApi:
        return APIS[self.api]

    @field_validator("azure", mode="before")
    @classmethod
    def _switch(cls, block: Any) -> Any:
        return switched(block)

    @field_validator("base_url")
    @classmethod
    def _plain_web_address(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:  # its message quotes what it took for a port, which may be a password
            is_address = False
        if not is_address:
            raise ValueError("must be a web address such as https://api.openai.com/v1")
        if parts.username or parts.password or parts.query:
            raise ValueError("must hold no credentials or query; name the key's variable in api_key_env")
        return url.rstrip("/")

    @field_validator("api_key_env")
    @classmethod
    def _name_not_key(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", name):
            raise ValueError("must be the name of an environment variable, such as MAIN_API_KEY, not the key itself")
        return name
