"""The provider APIs that tracepin speaks."""

from typing import Literal
from urllib.parse import unquote

from tracepin.apis.adapter import ModelApi
from tracepin.apis.anthropic.adapter import Messages
from tracepin.apis.bedrock.adapter import Converse
from tracepin.apis.gemini.adapter import GenerateContent
from tracepin.apis.openai_chat import CHAT
from tracepin.apis.openai_responses.adapter import Responses

# These are the values of `api` in the config.
ApiName = Literal["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock-converse"]

# Chat Completions claims every request, so it comes last. Add a new API at the front.
APIS: dict[str, ModelApi] = {api.name: api for api in (GenerateContent(), Converse(), Responses(), Messages(), CHAT)}


def model_in(path: str) -> str | None:
    """Give the model that a path calls, on an API that names it there."""
    matches = (api.model_in_path.search(path) for api in APIS.values() if api.model_in_path)
    return next((unquote(found[1]) for found in matches if found), None)
