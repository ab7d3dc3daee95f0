"""Reads Bedrock's Converse bodies, which are Anthropic's under other names, by way of Anthropic's reader.

So reasoning and error marks are kept under `x_anthropic`, and pass between the two. `x_bedrock`, on a request, has
`tools` that Bedrock runs, a stored `prompt`, and parameters such as `guardrailConfig`.
"""

from typing import Any

from tracepin import codec
from tracepin.apis.anthropic import read as anthropic
from tracepin.apis.reading import Part, expecting, non_null, objects_in, picked, text_part, with_extras
from tracepin.codec import unwrapped
from tracepin.model.chat import BEDROCK_EXTRAS, Reply, Request, read_role

PARAMETERS = {
    "maxTokens": "max_tokens",
    "temperature": "temperature",
    "topP": "top_p",
    "stopSequences": "stop_sequences",
}
KEPT_PARAMETERS = ("guardrailConfig", "performanceConfig")
# Of the additional fields, these are kept here. Anthropic's reader takes the others, such as `thinking`.
KEPT_FIELDS = ("anthropic_beta", "reasoningConfig", "reasoning_config", "inferenceConfig")
BLOCK_KINDS = frozenset(("text", "image", "document", "video", "audio", "toolUse", "toolResult", "guardContent"))
DOCUMENT_TYPES = {
    "pdf": "application/pdf",
    "csv": "text/csv",
    "doc": "application/msword",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "xls": "application/vnd.ms-excel",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "html": "text/html",
    "txt": "text/plain",
    "md": "text/markdown",
}
FILTERS = ("guardrail_intervened", "content_filtered")


def is_request(body: dict[str, Any]) -> bool:
    """Say whether a body is of this API, the only one whose content blocks have no `type`."""
    said = (each for each in objects_in(body.get("messages")) if read_role(each.get("role")) in ("user", "assistant"))
    blocks = (block for message in said for block in objects_in(message.get("content")))
    return "promptVariables" in body or any("type" not in block and block.keys() & BLOCK_KINDS for block in blocks)


def read_request(body: Any) -> Request:
    with expecting("the Bedrock request"):
        inference, additional = _settings(body)
        tool_config = body.get("toolConfig") or {}
        tools = tool_config.get("tools") or ()
        renamed = {PARAMETERS.get(key, key): value for key, value in inference.items()} | {
            "model": body.get("modelId") or body.get("model"),
            "system": _blocks(body.get("system")),
            "messages": [
                {"role": message["role"], "content": _blocks(message["content"])}
                for message in body.get("messages") or ()
            ],
            "tools": [_tool(tool["toolSpec"]) for tool in tools if tool.get("toolSpec")] + additional.get("tools", []),
            "tool_choice": _tool_choice(tool_config.get("toolChoice") or {}),
            "output_config": _output_config(body.get("outputConfig") or {}),
        }
        request = anthropic.read_request(non_null(additional, but=KEPT_FIELDS) | non_null(renamed))
        extras = {
            "tools": [picked(tool["systemTool"], "name") for tool in tools if tool.get("systemTool")],
            "prompt": True if "promptVariables" in body else None,
            **picked(body, *KEPT_PARAMETERS),
            **picked(additional, *KEPT_FIELDS),
        }
        return with_extras(request, BEDROCK_EXTRAS, extras)


def read_response(body: Any) -> Reply:
    with expecting("the Bedrock response"):
        usage, reason = body.get("usage") or {}, body.get("stopReason")
        usage = {key.replace("TokenCount", "Tokens"): value for key, value in usage.items()}  # as Nova names them
        renamed = {
            "content": _blocks(body["output"]["message"]["content"]),
            "stop_reason": "refusal" if reason in FILTERS else reason,
            "usage": {  # As at Anthropic, the input leaves out what was read from the cache or written to it.
                "input_tokens": usage.get("inputTokens"),
                "output_tokens": usage.get("outputTokens"),
                "cache_read_input_tokens": usage.get("cacheReadInputTokens"),
                "cache_creation_input_tokens": usage.get("cacheWriteInputTokens"),
            },
        }
        reply = anthropic.read_response(renamed)
        reply.service_tier = (body.get("serviceTier") or {}).get("type")
        return reply


def _settings(body: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Give the inference settings and the additional fields. Those of Nova's own bodies go where Converse has them."""
    inference = non_null(body.get("inferenceConfig") or {})
    additional = dict(body.get("additionalModelRequestFields") or {})
    if "max_new_tokens" in inference:
        inference["maxTokens"] = inference.pop("max_new_tokens")
    if "topK" in inference:
        additional["inferenceConfig"] = {"topK": inference.pop("topK")}
    return inference, additional


def _blocks(blocks: Any) -> list[Part]:
    if isinstance(blocks, str):
        return [text_part(blocks)]
    return [_block(non_null(block)) for block in blocks or () if not block.get("cachePoint")]


def _block(block: Part) -> Part:
    match block:
        case {"text": text} | {"guardContent": {"text": {"text": text}}}:
            return text_part(text)
        case {"json": value}:
            return text_part(codec.encode_text(value))
        case {"citationsContent": {"content": cited}}:
            return text_part("".join(each["text"] for each in cited))
        case {"toolUse": call}:
            kind = "server_tool_use" if call.get("type") == "server_tool_use" else "tool_use"
            return {"type": kind, "id": call["toolUseId"], "name": call["name"], "input": call.get("input")}
        case {"toolResult": result}:
            outcome = {"content": _blocks(result["content"]), "is_error": result.get("status") == "error"}
            return {"type": "tool_result", "tool_use_id": result["toolUseId"], **outcome}
        case {"reasoningContent": {"reasoningText": dict(reasoning)}}:
            return {"type": "thinking", "thinking": reasoning.get("text", ""), **picked(reasoning, "signature")}
        case {"reasoningContent": {"redactedContent": data}}:
            return {"type": "redacted_thinking", "data": data}
        case {"image": {"format": kind, "source": {"bytes": str(data)}}}:
            return {"type": "image", "source": {"type": "base64", "media_type": f"image/{kind}", "data": data}}
        case {"document": {"format": kind, "source": {"bytes": str(data)}}} if kind in DOCUMENT_TYPES:
            return _document(block["document"], {"type": "base64", "media_type": DOCUMENT_TYPES[kind], "data": data})
        case {"document": {"source": {"text": str(content)} | {"content": list(content)}}}:
            return _document(block["document"], {"type": "content", "content": _blocks(content)})
    return {"type": "bedrock", "block": block}


def _document(document: dict[str, Any], source: dict[str, Any]) -> Part:
    return {"type": "document", "title": document.get("name"), "source": source} | picked(document, "context")


def _tool(spec: dict[str, Any]) -> dict[str, Any]:
    return picked(spec, "name", "description", "strict") | {"input_schema": unwrapped(spec["inputSchema"]["json"])}


def _tool_choice(choice: dict[str, Any]) -> dict[str, Any] | None:
    return next(({"type": kind, **options} for kind, options in non_null(choice).items()), None)


def _output_config(config: dict[str, Any]) -> dict[str, Any] | None:
    wanted = config.get("textFormat")
    text_format = wanted and {"schema": unwrapped(wanted["structure"]["jsonSchema"]["schema"])}
    return non_null({"effort": config.get("effort"), "format": text_format}) or None
