"""The adapter for Chat Completions."""

from collections.abc import Collection
from typing import Any

from tracepin.apis.adapter import ModelApi
from tracepin.apis.openai_chat import stream, write
from tracepin.apis.reading import checked_request, picked
from tracepin.model.chat import DECODING_PARAMETERS, Request, read_completion


class ChatCompletions(ModelApi):
    """The fallback adapter. Logs of every shape resemble it, so it claims any request or stream that no other does."""

    name, path = "openai-chat", "chat/completions"
    response_key = "choices"
    has_azure_deployments = can_omit_tool_choice = has_two_output_caps = True

    read_response = staticmethod(read_completion)
    assemble_stream = staticmethod(stream.assemble)
    write_request = staticmethod(write.write)
    takes_as_stored = staticmethod(write.is_plain)

    def is_request(self, body: dict[str, Any]) -> bool:
        return True

    def is_stream(self, event_types: Collection[str]) -> bool:
        return True

    def read_request(self, body: dict[str, Any]) -> Request:
        request = picked(body, "model", "messages", *DECODING_PARAMETERS)
        if forced := body.get("function_call"):
            request["tool_choice"] = forced if isinstance(forced, str) else {"type": "function", "function": forced}
        return checked_request(request | {"tools": body.get("tools") or body.get("functions")})


CHAT = ChatCompletions()
