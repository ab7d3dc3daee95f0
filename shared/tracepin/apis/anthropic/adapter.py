"""The adapter for Anthropic Messages."""

from collections.abc import Collection
from types import MappingProxyType

from tracepin.apis.adapter import ModelApi
from tracepin.apis.anthropic import read, stream, write
from tracepin.apis.anthropic.limits import AnthropicTokenAccounting


class Messages(ModelApi):
    name, path, vendor = "anthropic", "messages", "anthropic"
    response_key = "content"
    headers = MappingProxyType({"anthropic-version": "2023-06-01"})
    key_header = "x-api-key"
    version_path = "/v1"
    model_list_query = MappingProxyType({"limit": 1000})  # It lists 20 models unless it is asked for more.
    is_in_azure_openai = False
    token_accounting = AnthropicTokenAccounting
    app_tool_types = ("function", "custom")
    allows_optional_strict_arguments = True

    is_request = staticmethod(read.is_request)
    read_request = staticmethod(read.read_request)
    read_response = staticmethod(read.read_response)
    assemble_stream = staticmethod(stream.assemble)
    write_request = staticmethod(write.write)

    def is_stream(self, event_types: Collection[str]) -> bool:
        return "message_start" in event_types
