"""A provider's block in `tracepin.yaml`, and the vendors that need none."""

import os
import re
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator

from tracepin.apis.adapter import ModelApi
from tracepin.apis.capabilities import Capabilities
from tracepin.apis.registry import APIS, ApiName
from tracepin.model.settings import Settings, switched
from tracepin.redaction.detect import find_keys

OPENAI_URL = "https://api.openai.com/v1"
REGION = "{region}"
REGION_VARIABLES = ("AWS_REGION", "AWS_DEFAULT_REGION")
CREDENTIAL_HEADER = re.compile(r"auth|key|token|secret|passw|cookie|credential|signature|jwt", re.IGNORECASE)
HEADER_NAME = re.compile(r"(?!(host|content-length|transfer-encoding)$)[\w-]+", re.IGNORECASE | re.ASCII)


class Vendor(NamedTuple):
    url: str
    key_env: str | None
    url_env: str | None = None  # as the vendor's own SDK reads it
    api: ApiName = "openai-chat"
    max_in_flight: int = 256


VENDORS = {
    "openai": Vendor(OPENAI_URL, "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "anthropic": Vendor("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "anthropic"),
    "gemini": Vendor(
        "https://generativelanguage.googleapis.com/v1beta", "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "gemini"
    ),
    "bedrock": Vendor(
        f"https://bedrock-runtime.{REGION}.amazonaws.com",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
        "bedrock-converse",
    ),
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
    by_api = next((vendor for vendor in VENDORS.values() if vendor.api == block.get("api")), VENDORS["openai"])
    vendor = by_key or VENDORS.get(str(name), by_api)
    if vendor is VENDORS["bedrock"] and block.get("api", vendor.api) != vendor.api:
        vendor = by_api  # The name is the user's own, for a provider of another API.
    address = (os.environ.get(vendor.url_env) if vendor.url_env else None) or vendor.url
    usual = {"api": vendor.api, "api_key_env": vendor.key_env, "max_in_flight": vendor.max_in_flight}
    own_api = APIS[vendor.api]
    if own_api.openai_path and block.get("api", vendor.api) != vendor.api:
        address = address.rstrip("/").removesuffix(own_api.version_path) + own_api.version_path + own_api.openai_path
    if REGION in vendor.url and (region := block.get("aws_region") or _region_in_environment()):
        address, usual["aws_region"] = address.replace(REGION, str(region)), region
    return usual | {"base_url": address} | block


def _region_in_environment() -> str | None:
    return next(filter(None, map(os.environ.get, REGION_VARIABLES)), None)


def _name_not_key(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", name):
        raise ValueError("must be the name of an environment variable, such as MAIN_API_KEY, not the key itself")
    return name


VariableName = Annotated[str, AfterValidator(_name_not_key)]


class FromEnvironment(Settings):
    env: VariableName


class Limits(Settings):
    rpm: float | None = Field(default=None, gt=0)
    tpm: float | None = Field(default=None, gt=0)


class Azure(Settings):
    api_version: str | None = None  # none for the v1 API
    auth: Literal["key", "token", "entra"] = "key"


class ProviderSettings(Limits):
    api: ApiName = "openai-chat"
    base_url: str
    api_key_env: VariableName | None = None
    headers: dict[str, str | FromEnvironment] = Field(default_factory=dict)
    aws_region: str | None = Field(default=None, pattern=r"^[a-z0-9-]+$")  # With it and no key, calls are signed.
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

    @property
    def secret_variables(self) -> list[str]:
        in_headers = [value.env for value in self.headers.values() if not isinstance(value, str)]
        return [self.api_key_env, *in_headers] if self.api_key_env else in_headers

    @field_validator("azure", mode="before")
    @classmethod
    def _switch(cls, block: Any) -> Any:
        return switched(block)

    @field_validator("base_url")
    @classmethod
    def _plain_web_address(cls, url: str) -> str:
        if REGION in url:  # No region is assumed, since it decides where the traces are sent.
            raise ValueError("needs Bedrock's region; set AWS_REGION, or the provider's aws_region")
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

    @field_validator("headers", mode="before")
    @classmethod
    def _no_secret_in_the_file(cls, headers: Any) -> Any:
        for name, value in headers.items() if isinstance(headers, dict) else ():
            if not HEADER_NAME.fullmatch(str(name)):
                raise ValueError("must be named as in anthropic-beta, and not be Host or Content-Length")
            if isinstance(value, dict) and value.keys() == {"env"}:
                _name_not_key(str(value["env"]))
            elif not (isinstance(value, str) and value.isascii() and value.isprintable()):
                raise ValueError(f"{name} must be one line of ASCII text in quotes, or {{env: VARIABLE}}")
            elif is_secret_header(name, value):
                raise ValueError(f"{name} looks like a secret; put it in a variable, and write {{env: VARIABLE}}")
        return headers


def is_secret_header(name: str, value: str) -> bool:
    return bool(CREDENTIAL_HEADER.search(name) or value.startswith(("Bearer ", "Basic ")) or any(find_keys(value)))
