"""What tracepin needs to know about a provider API. The defaults are those of OpenAI."""

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from types import MappingProxyType
from typing import Any, Self
from urllib.parse import quote

from tracepin.apis.limits import TokenAccounting
from tracepin.apis.streams import Event
from tracepin.apis.writing import Adaptations
from tracepin.model.chat import Reply, Request


class Api(ABC):
    """An HTTP API that a provider serves at one path."""

    name: str
    path: str  # It is relative to the provider's base URL, and may hold `{model}`.
    model_in_path: re.Pattern[str] | None = None  # It finds the model in a call's path, if the body names none.
    vendor = "openai"  # A provider that serves one of a vendor's APIs is taken to serve the others too.
    headers: Mapping[str, str] = MappingProxyType({})  # These go with every request.
    agent_headers: Mapping[str, str] = MappingProxyType({})  # An agent sent these with the call that is relayed.
    key_header: str | None = None  # With none, the key is sent as a bearer token.
    version_path = ""  # It ends the base URL, where the vendor's own SDK adds it by itself.
    openai_path = ""  # Below the base URL, it leads to the vendor's copy of OpenAI's APIs.
    lists_models = True
    model_list_query: Mapping[str, int] = MappingProxyType({})
    is_in_azure_openai = True
    has_azure_deployments = False  # Azure's versioned API puts the model's name in the address.
    token_accounting: type[TokenAccounting] = TokenAccounting

    @abstractmethod
    def read_response(self, body: Any) -> Reply:
        """Convert a response body to a reply. Raise ShapeError if it is not one."""

    def path_for(self, model: str) -> str:
        return self.path.format(model=quote(model, safe=""))

    def with_agent_headers(self, headers: Mapping[str, str]) -> Self:
        api = copy.copy(self)
        api.agent_headers = headers
        return api

    def output_cap(self, body: dict[str, Any]) -> Any:
        """Give the most tokens that a body lets the model write, for the rate limit and the cost cap."""
        return body.get("max_completion_tokens") or body.get("max_tokens") or body.get("max_output_tokens")


class ModelApi(Api):
    """An API that continues a conversation. tracepin stores every one in the shape of Chat Completions."""

    response_key: str  # Unless `is_response` is overridden, it looks for a list under this key.
    event_prefix: str  # Unless `is_stream` is overridden, it looks for an event whose type begins with this.
    app_tool_types: Collection[str] = ("function",)  # The provider runs every other type of tool itself.
    allows_optional_strict_arguments = False
    can_omit_tool_choice = False  # Some servers refuse the parameter altogether.
    has_two_output_caps = False  # A model may take only one of `max_tokens` and `max_completion_tokens`.

    @abstractmethod
    def is_request(self, body: dict[str, Any]) -> bool:
        """Say whether a logged body shows signs of this API."""

    def is_response(self, body: dict[str, Any]) -> bool:
        return isinstance(body.get(self.response_key), list)

    def is_stream(self, events: list[Event]) -> bool:
        return any(str(event.get("type")).startswith(self.event_prefix) for event in events)

    @abstractmethod
    def read_request(self, body: dict[str, Any]) -> Request:
        """Convert a body to a stored request. Use `expecting` and `checked_request`, so that faults are ShapeErrors."""

    @abstractmethod
    def assemble_stream(self, events: list[Event]) -> dict[str, Any]:
        """Give the body that the same call would have had unstreamed. Raise StreamCutShort if it is incomplete."""

    @abstractmethod
    def write_request(self, request: Request, adaptations: Adaptations) -> Request:
        """Convert a stored request to this API's body, and note in `adaptations` whatever had to change.

        Begin with `fit`, and unless the API is Chat Completions, with `drop_chat_only`.
        """

    def takes_as_stored(self, request: Request) -> bool:
        """Say whether a stored request is a valid body already, which saves converting it."""
        return False

    def parameters_to_drop(self, refusal: str) -> Iterator[str]:
        """Name the parameters that only this API may leave out, if the provider's refusal is about them."""
        return iter(())
