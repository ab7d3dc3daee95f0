"""The adapter for Bedrock's Converse."""

import re
from collections.abc import Iterator
from typing import Any

from tracepin.apis.adapter import ModelApi
from tracepin.apis.bedrock import read, write
from tracepin.apis.reading import non_null
from tracepin.apis.streams import Event, StreamCutShort
from tracepin.codec import unwrapped

REFUSALS = {  # how Bedrock names, in its refusals, the parameters that some of its models do not take
    r"maxTokens|maximum tokens you requested": ("max_tokens", "max_completion_tokens"),
    r"topP": ("top_p",),
    r"stopSequences": ("stop",),
    r"outputConfig|textFormat": ("reasoning_effort", "response_format"),
    r"toolChoice": ("tool_choice",),
}


class Converse(ModelApi):
    name, path, vendor = "bedrock-converse", "model/{model}/converse", "bedrock"
    model_in_path = re.compile(r"/model/(.+)/converse(?:-stream)?$")
    is_in_azure_openai = lists_models = False
    allows_optional_strict_arguments = True

    is_request = staticmethod(read.is_request)
    read_request = staticmethod(read.read_request)
    read_response = staticmethod(read.read_response)
    write_request = staticmethod(write.write)

    def output_cap(self, body: dict[str, Any]) -> Any:
        return body.get("inferenceConfig", {}).get("maxTokens")

    def is_response(self, body: dict[str, Any]) -> bool:
        return "stopReason" in body and isinstance(body.get("output"), dict)

    def is_stream(self, events: list[Event]) -> bool:
        return any("messageStart" in event for event in events)

    def assemble_stream(self, events: list[Event]) -> dict[str, Any]:
        body: dict[str, Any] = {}
        blocks: dict[int, dict[str, Any]] = {}
        for event in events:
            match event:
                case {"contentBlockStart": {"contentBlockIndex": index, "start": start}}:
                    _grow(blocks.setdefault(index, {}), start)
                case {"contentBlockDelta": {"contentBlockIndex": index, "delta": {"toolResult": list(content)}}}:
                    blocks[index]["toolResult"].setdefault("content", []).extend(content)
                case {"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}}:
                    _grow(blocks.setdefault(index, {}), delta)
                case {"messageStop": dict(fields)} | {"metadata": dict(fields)}:
                    body |= fields
        if "stopReason" not in body:
            raise StreamCutShort
        for block in blocks.values():
            if call := block.get("toolUse"):
                call["input"] = unwrapped(call.get("input") or "{}")  # It stays text if the output cap fell inside it.
            if (reasoning := block.get("reasoningContent")) and "redactedContent" not in reasoning:
                block["reasoningContent"] = {"reasoningText": reasoning}
        return body | {"output": {"message": {"role": "assistant", "content": list(filter(None, blocks.values()))}}}

    def parameters_to_drop(self, refusal: str) -> Iterator[str]:
        return (name for sign, names in REFUSALS.items() if re.search(sign, refusal) for name in names)


def _grow(block: dict[str, Any], piece: dict[str, Any]) -> None:
    for key, more in non_null(piece).items():
        if isinstance(more, dict):
            _grow(block.setdefault(key, {}), more)
        else:
            block[key] = block.get(key, "") + more if isinstance(more, str) else more
