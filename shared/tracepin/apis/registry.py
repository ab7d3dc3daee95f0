"""The provider APIs that tracepin speaks."""

from typing import Literal

from tracepin.apis.adapter import ModelApi
from tracepin.apis.anthropic.adapter import Messages
from tracepin.apis.openai_chat import CHAT
from tracepin.apis.openai_responses.adapter import Responses

ApiName = Literal["openai-chat", "openai-responses", "anthropic"]  # These are the values of `api` in the config.

# Chat Completions claims every request, so it comes last. Add a new API at the front.
APIS: dict[str, ModelApi] = {api.name: api for api in (Responses(), Messages(), CHAT)}
