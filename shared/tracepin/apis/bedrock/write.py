"""Converts a request in chat shape to a Converse body, by way of Anthropic's, whose rules Converse shares."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from tracepin import codec
from tracepin.apis.anthropic import write as anthropic
from tracepin.apis.bedrock.read import DOCUMENT_TYPES, KEPT_FIELDS, KEPT_PARAMETERS, PARAMETERS
from tracepin.apis.reading import Part, as_parts, non_null, picked, text_part
from tracepin.apis.writing import OUTPUT_CAPS, Adaptations, UnsupportedRequest, with_fit_ids
from tracepin.model.chat import BEDROCK_EXTRAS, Message, Request

CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
DOCUMENT_FORMATS = {media_type: name for name, media_type in DOCUMENT_TYPES.items()}


def write(request: Request, adaptations: Adaptations) -> Request:
    rest = _as_anthropic(request, adaptations)
    tool_config = _tool_config(rest, adaptations)
    turns = rest.pop("messages")
    if not tool_config:  # Converse refuses calls and results in a request that offers no tools.
        turns = [_with_calls_as_text(turn, adaptations) for turn in turns]
    numbers = count(1)
    body = {
        "system": _blocks(rest.pop("system", None), numbers) or None,
        "messages": [{"role": turn["role"], "content": _blocks(turn["content"], numbers)} for turn in turns],
        "inferenceConfig": {key: rest.pop(name) for key, name in PARAMETERS.items() if name in rest} or None,
        "toolConfig": tool_config,
        "outputConfig": _output_config(rest.pop("output_config", {})),
        "serviceTier": {"type": rest.pop("service_tier")} if "service_tier" in rest else None,
        **{key: rest.pop(key, None) for key in KEPT_PARAMETERS},
    }
    return non_null(body | {"additionalModelRequestFields": non_null(rest, but=("model", "cache_control")) or None})


def _as_anthropic(request: Request, adaptations: Adaptations) -> Request:
    """Write Anthropic's body, without the output cap that Anthropic alone demands."""
    extras = request.get(BEDROCK_EXTRAS, {})
    recorded = picked(extras, *KEPT_PARAMETERS, *KEPT_FIELDS)
    request = recorded | request | {BEDROCK_EXTRAS: non_null(extras, but=recorded)}
    request["messages"] = with_fit_ids(request["messages"], CALL_ID, adaptations)
    if request.get("parallel_tool_calls") is False:
        adaptations.drop(request, "parallel_tool_calls")
    can = adaptations.capabilities
    if any(request.get(name) is not None and name not in can.rejects for name in OUTPUT_CAPS):
        return anthropic.write(request, adaptations)
    adaptations.drop(request, *OUTPUT_CAPS)
    takes_a_cap = can.model_copy(update={"rejects": tuple(name for name in can.rejects if name not in OUTPUT_CAPS)})
    body = anthropic.write(request | {"max_tokens": 1}, replace(adaptations, capabilities=takes_a_cap))
    return non_null(body, but=("max_tokens",))


def _tool_config(request: Request, adaptations: Adaptations) -> dict[str, Any] | None:
    tools, choice = request.pop("tools", ()), request.pop("tool_choice", None)
    if not tools:
        return None
    if choice and choice["type"] == "none":
        adaptations.note("tools were withheld in place of tool_choice none")
        return None
    specs = [{"toolSpec": _tool(tool)} for tool in tools]
    return non_null({"tools": specs, "toolChoice": choice and {choice["type"]: picked(choice, "name")}})


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    described = {"description": tool["description"]} if tool.get("description") else {}  # An empty one is refused.
    return picked(tool, "name", "strict") | described | {"inputSchema": {"json": tool["input_schema"]}}


def _output_config(config: dict[str, Any]) -> dict[str, Any] | None:
    written = picked(config, "effort")
    if "format" in config:
        schema = {"name": "output", "schema": codec.encode_text(config["format"]["schema"])}
        written["textFormat"] = {"type": "json_schema", "structure": {"jsonSchema": schema}}
    return written or None


def _with_calls_as_text(turn: Message, adaptations: Adaptations) -> Message:
    blocks = []
    for block in as_parts(turn["content"]):
        if block["type"] == "tool_use":
            adaptations.note("tool calls in the history were sent as text")
            blocks.append(text_part(f"Called {block['name']} with {codec.encode_text(block['input'])}"))
        elif block["type"] == "tool_result":
            blocks += [text_part("The tool's result:"), *block.get("content", ())]
        else:
            blocks.append(block)
    return turn | {"content": blocks}


def _blocks(content: Any, numbers: Iterator[int]) -> list[Part]:
    """Convert blocks. `numbers` names the documents, as no two in a request may share a name."""
    return [_block(block, numbers) for block in as_parts(content)]


def _block(block: Part, numbers: Iterator[int]) -> Part:
    match block:
        case {"type": "text"}:
            return {"text": block["text"]}
        case {"type": "tool_use"}:
            return {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
        case {"type": "tool_result"}:
            result = {"toolUseId": block["tool_use_id"], "content": _blocks(block.get("content"), numbers)}
            return {"toolResult": result | ({"status": "error"} if block.get("is_error") else {})}
        case {"type": "thinking"}:
            return {"reasoningContent": {"reasoningText": {"text": block["thinking"], **picked(block, "signature")}}}
        case {"type": "redacted_thinking"}:
            return {"reasoningContent": {"redactedContent": block["data"]}}
        case {"type": "image", "source": {"media_type": kind, "data": data}}:
            return {"image": {"format": kind.removeprefix("image/").replace("jpg", "jpeg"), "source": {"bytes": data}}}
        case {"type": "document", "source": {"media_type": kind, "data": data}} if kind in DOCUMENT_FORMATS:
            named = {"name": f"document {next(numbers)}", "format": DOCUMENT_FORMATS[kind]}
            return {"document": named | {"source": {"bytes": data}}}
    raise UnsupportedRequest("a message holds a linked image or other content that Bedrock's Converse does not take")
