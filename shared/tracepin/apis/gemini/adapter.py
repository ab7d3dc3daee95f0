"""The adapter for Gemini's `generateContent`, with how Gemini counts tokens against its rate limits."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from tracepin.apis.adapter import ModelApi
from tracepin.apis.gemini import read, write
from tracepin.apis.limits import TokenAccounting
from tracepin.apis.streams import Event, StreamCutShort
from tracepin.model.chat import Usage

REFUSALS = {  # how Gemini names, in its refusals, the parameters that some of its models do not take
    r"thinking.?(level|config)|thinking is not|budget": ("reasoning_effort", "thinking_budget"),
    r"response.?mime.?type|json mode|response.?json.?schema": ("response_format",),
    r"penalty": ("frequency_penalty", "presence_penalty"),
    r"max.?output.?tokens": ("max_tokens", "max_completion_tokens"),
    r"top.?k\b": ("top_k",),
}


class InputTokenAccounting(TokenAccounting):
    """Gemini's counting: only input is limited."""

    def expected(self, input_tokens: float, output_tokens: float, output_cap: int) -> int:
        return round(input_tokens)

    def charged(self, usage: Usage, output_cap: int) -> int:
        return usage.input_tokens


class GenerateContent(ModelApi):
    """Its `vendor` stays OpenAI, whose APIs Google serves beside its own, for agents and embeddings."""

    name, path = "gemini", "models/{model}:generateContent"
    model_in_path = re.compile(r"/(?:models|tunedModels|endpoints)/([^/]+):(?:generateContent|streamGenerateContent)$")
    key_header = "x-goog-api-key"
    version_path, openai_path = "/v1beta", "/openai"
    is_in_azure_openai = False
    token_accounting = InputTokenAccounting

    is_request = staticmethod(read.is_request)
    read_request = staticmethod(read.read_request)
    read_response = staticmethod(read.read_response)
    write_request = staticmethod(write.write)

    def path_for(self, model: str) -> str:
        return self.path.format(model=quote(model.removeprefix("models/"), safe=""))

    def output_cap(self, body: dict[str, Any]) -> Any:
        return body.get("generationConfig", {}).get("maxOutputTokens")

    def is_response(self, body: dict[str, Any]) -> bool:
        feedback = body.get("promptFeedback") or body.get("prompt_feedback")  # A blocked prompt has no candidates.
        return isinstance(body.get("candidates"), list) or isinstance(feedback, dict)

    def is_stream(self, events: list[Event]) -> bool:
        return any(map(self.is_response, events))

    def assemble_stream(self, events: list[Event]) -> dict[str, Any]:
        body: dict[str, Any] = {}
        candidate: dict[str, Any] = {}
        parts = []
        for chunk in map(read.fields_of, events):
            body |= chunk  # The counts are cumulative.
            for piece in map(read.fields_of, chunk.get("candidates", ())):
                if not piece.get("index"):
                    candidate |= piece
                    parts += read.parts_in(piece.get("content"))
        if "finishReason" not in candidate and "blockReason" not in read.fields_of(body.get("promptFeedback")):
            raise StreamCutShort
        return body | {"candidates": [candidate | {"content": {"role": "model", "parts": parts}}]}

    def parameters_to_drop(self, refusal: str) -> Iterator[str]:
        return (name for sign, names in REFUSALS.items() if re.search(sign, refusal, re.I) for name in names)
