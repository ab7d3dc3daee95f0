"""Reads Gemini's bodies into chat shape. What chat shape has no place for is kept under `x_gemini`.

On a request:  `tools` that Google runs, `references` to cached content, and parameters such as `safetySettings`.
On a message:  `blocks`, which are thoughts, signatures and parts that no other API has, each with its position.
"""

import re
from base64 import b64decode
from contextlib import suppress
from typing import Any

from tracepin import codec
from tracepin.apis.parameters import other_parameters
from tracepin.apis.reading import (
    Part,
    assistant_message,
    checked_request,
    content_of,
    expecting,
    non_null,
    text_or_none,
    text_part,
    tool_call,
    with_extras,
)
from tracepin.model.chat import GEMINI_EXTRAS, Message, Reply, Request, Usage, count, read_message, read_role

PARAMETERS = {  # by their names in `generationConfig`
    "temperature": "temperature",
    "topP": "top_p",
    "topK": "top_k",
    "seed": "seed",
    "maxOutputTokens": "max_tokens",
    "stopSequences": "stop",
    "frequencyPenalty": "frequency_penalty",
    "presencePenalty": "presence_penalty",
}
KEPT_PARAMETERS = ("safetySettings", "mediaResolution", "responseModalities", "speechConfig", "imageConfig")
READ_KEYS = frozenset((
    *("model", "contents", "systemInstruction", "tools", "toolConfig", "cachedContent", "generationConfig"),
    *("thinkingConfig", "responseMimeType", "responseSchema", "responseJsonSchema", *PARAMETERS, *KEPT_PARAMETERS),
    # These leave the reply as it is.
    *("labels", "serviceTier", "candidateCount", "httpOptions", "automaticFunctionCalling", "shouldReturnHttpResponse"),
))  # fmt: skip
TOOL_CHOICES = {"AUTO": "auto", "ANY": "required", "NONE": "none", "VALIDATED": "auto"}
FILTERS = re.compile(r"SAFETY|RECITATION|BLOCKLIST|PROHIBITED_CONTENT|SPII|MODEL_ARMOR")
AUDIO_FORMATS = {"audio/wav": "wav", "audio/mp3": "mp3", "audio/mpeg": "mp3"}
SCHEMA_COUNTS = ("minItems", "maxItems", "minLength", "maxLength", "minProperties", "maxProperties")
MODEL_PREFIX = re.compile(r"^(?:(?:.*/)?publishers/[^/]+/)?models/")  # Vertex AI names a model by its whole path.
WORD_BREAK = re.compile(r"_([a-z])")


def fields_of(value: Any) -> dict[str, Any]:
    """Give an object's fields in camel case. The API takes snake case too, and its Python SDK sends some of each."""
    fields = non_null(value or {})
    return {WORD_BREAK.sub(lambda found: found[1].upper(), key): each for key, each in fields.items()}


def is_request(body: dict[str, Any]) -> bool:
    return "contents" in body and "messages" not in body


def read_request(body: Any) -> Request:
    with expecting("the Gemini request"):
        body = fields_of(body)
        # A log of the SDK's arguments has in `config` what the wire has at the top and in `generationConfig`.
        fields = body | fields_of(body.get("generationConfig")) | fields_of(body.get("config"))
        tools = [fields_of(tool) for tool in _listed(fields.get("tools"))]
        thinking = fields_of(fields.get("thinkingConfig"))
        level = str(thinking.pop("thinkingLevel", "")).lower()
        kept = {key: fields[key] for key in KEPT_PARAMETERS if key in fields}
        if "thinkingBudget" in thinking:
            kept["thinking_budget"] = thinking["thinkingBudget"]
        if fields.get("responseMimeType") == "text/x.enum":
            kept |= {"responseMimeType": "text/x.enum", "responseJsonSchema": _schema_in(fields, "response", "Schema")}
        request = {name: fields.get(key) for key, name in PARAMETERS.items()}
        if (top_k := request.pop("top_k")) is not None:
            kept["top_k"] = int(top_k)
        request |= other_parameters(fields, read=READ_KEYS) | {
            "model": MODEL_PREFIX.sub("", body["model"]) if body.get("model") else None,
            "messages": _history(fields),
            "tools": [_tool(fields_of(each)) for tool in tools for each in tool.get("functionDeclarations", ())],
            "tool_choice": _tool_choice(fields_of(fields_of(fields.get("toolConfig")).get("functionCallingConfig"))),
            "response_format": _response_format(fields),
            "reasoning_effort": level if level and "unspecified" not in level else None,
        }
        extras = {
            "tools": [{"type": kind} for tool in tools for kind in tool if kind != "functionDeclarations"],
            "references": _listed(fields.get("cachedContent")),
        }
        return checked_request(with_extras(request, GEMINI_EXTRAS, extras | kept))


def read_response(body: Any) -> Reply:
    with expecting("the Gemini response"):
        body = fields_of(body)
        is_blocked = "blockReason" in fields_of(body.get("promptFeedback"))
        candidate = {"finishReason": "SAFETY"} if is_blocked else fields_of(body["candidates"][0])
        message = read_message(_assistant(parts_in(candidate.get("content"))))
        reason = _finish_reason(text_or_none(candidate.get("finishReason")), message)
        usage = fields_of(body.get("usageMetadata"))
        tier = text_or_none(usage.get("serviceTier"))
        return Reply(message, reason, text_or_none(body.get("modelVersion")), _usage(usage), service_tier=tier)


def parts_in(content: Any) -> list[Part]:
    """Give a content's parts. The SDKs take a bare text, a part or a list of parts in place of a content."""
    is_content = isinstance(content, dict) and (not content or "parts" in content or "role" in content)
    parts = _listed(content.get("parts") if is_content else content)
    return [{"text": part} if isinstance(part, str) else fields_of(part) for part in parts]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _finish_reason(reason: str | None, message: Message) -> str | None:
    if reason == "STOP":
        return "tool_calls" if message.get("tool_calls") else "stop"
    if reason == "MAX_TOKENS":
        return "length"
    return reason and ("content_filter" if FILTERS.search(reason) else reason.lower())


def _usage(usage: dict[str, Any]) -> Usage | None:
    """Read the token counts. The prompt's includes cached tokens, and the candidates' leaves thoughts out."""
    if "promptTokenCount" not in usage:
        return None
    thoughts = count(usage, "thoughtsTokenCount")
    prompt = count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount")
    output = count(usage, "candidatesTokenCount") + thoughts
    return Usage(prompt, output, count(usage, "cachedContentTokenCount"), thoughts)


def _history(fields: dict[str, Any]) -> list[Message]:
    instructions = parts_in(fields.get("systemInstruction"))
    messages = [_message({"role": "system"}, instructions)] if instructions else []
    waiting: list[dict[str, Any]] = []
    for role, parts in _turns(fields["contents"]):
        if role == "system":
            messages.append(_message({"role": role}, parts))
            continue
        if role == "assistant":
            messages.append(_assistant(parts))
            waiting = list(messages[-1].get("tool_calls", ()))
            continue
        results = [fields_of(part["functionResponse"]) for part in parts if "functionResponse" in part]
        others = [part for part in parts if "functionResponse" not in part]
        messages += [_result(result, waiting) for result in results]
        if others or not results:
            messages.append(_message({"role": "user"}, others))
    return messages


def _turns(contents: Any) -> list[tuple[str, list[Part]]]:
    """List the roles and their parts. A chat keeps a streamed reply as one content for each chunk, so join those."""
    turns: list[tuple[str, list[Part]]] = []
    for content in _listed(contents):
        role = read_role(content.get("role") if isinstance(content, dict) else None)
        role = role if role in ("assistant", "system") else "user"
        is_bare_part = not (isinstance(content, dict) and "parts" in content)
        if turns and turns[-1][0] == role and (role == "assistant" or is_bare_part):
            turns[-1][1].extend(parts_in(content))
        else:
            turns.append((role, parts_in(content)))
    return turns


def _assistant(parts: list[Part]) -> Message:
    text, thought = "", ""
    calls: list[dict[str, Any]] = []
    blocks: list[Part] = []
    for part in parts:
        if "thoughtSignature" in part:
            signed = {"call": len(calls)} if "functionCall" in part else {}
            blocks.append({"type": "reasoning", "signature": _base64(part["thoughtSignature"])} | signed)
        if "functionCall" in part:
            calls.append(_call(fields_of(part["functionCall"]), len(calls)))
        elif part.get("thought"):
            thought += part.get("text", "")
        elif "text" in part:
            text += part["text"]
        elif part.keys() - {"thoughtSignature"}:
            blocks.append({"type": "part", "part": non_null(part, but=("thoughtSignature",))})
    if thought:
        blocks.insert(0, {"type": "reasoning", "text": thought})
    return with_extras(assistant_message(text, calls), GEMINI_EXTRAS, {"blocks": _placed(blocks)})


def _placed(blocks: list[Part]) -> list[dict[str, Any]]:
    return [{"index": index, "block": block} for index, block in enumerate(blocks)]


def _call(call: dict[str, Any], number: int) -> dict[str, Any]:
    """Read a call. One with no id gets the same id in its response and in each later request."""
    name, arguments = call["name"], call.get("args", {})
    return tool_call(call.get("id") or f"call_{codec.fingerprint([name, arguments, number])[:16]}", name, arguments)


def _result(result: dict[str, Any], waiting: list[dict[str, Any]]) -> Message:
    """Read a result, which answers the call with its id, or else the first waiting call of its function."""
    by_id = [call for call in waiting if call["id"] == result.get("id")]
    answered = by_id or [call for call in waiting if call["function"]["name"] == result.get("name")]
    if answered:
        waiting.remove(answered[0])
    head = {"role": "tool", "tool_call_id": answered[0]["id"] if answered else result.get("id")}
    return _message(head, [{"text": codec.encode_text(result.get("response", {}))}, *parts_in(result.get("parts"))])


def _message(head: Message, parts: list[Part]) -> Message:
    read = [_part(part, takes_files=head["role"] != "tool") for part in parts]
    others = [{"type": "part", "part": part} for part, converted in zip(parts, read, strict=True) if not converted]
    content = content_of([part for part in read if part])
    return with_extras(head | {"content": content}, GEMINI_EXTRAS, {"blocks": _placed(others)})


def _part(part: Part, *, takes_files: bool) -> Part | None:
    if "text" in part:
        return text_part(part["text"])
    if "inlineData" not in part:
        return None
    inline = fields_of(part["inlineData"])
    kind, data = inline["mimeType"], _base64(inline["data"])
    if kind.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
    if kind.startswith("text/"):
        with suppress(ValueError):  # It stays a file unless it is UTF-8.
            return text_part(b64decode(data, validate=True).decode())
    if takes_files and kind in AUDIO_FORMATS:
        return {"type": "input_audio", "input_audio": {"data": data, "format": AUDIO_FORMATS[kind]}}
    if takes_files and kind == "application/pdf":
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": f"data:{kind};base64,{data}"}}
    return None


def _base64(data: str) -> str:
    """Give base64 in its usual alphabet. The Python SDK sends the URL-safe one, which other vendors refuse."""
    return data.replace("-", "+").replace("_", "/")


def _tool(declaration: dict[str, Any]) -> dict[str, Any]:
    function = {
        "name": declaration["name"],
        "description": declaration.get("description"),
        "parameters": _schema_in(declaration, "parameters", ""),
    }
    return {"type": "function", "function": non_null(function)}


def _tool_choice(config: dict[str, Any]) -> Any:
    mode = TOOL_CHOICES.get(config.get("mode", "").upper())
    allowed = [{"type": "function", "function": {"name": name}} for name in config.get("allowedFunctionNames", ())]
    if not allowed or mode in (None, "none"):
        return mode
    if mode == "required" and len(allowed) == 1:
        return allowed[0]
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": allowed}}


def _response_format(fields: dict[str, Any]) -> dict[str, Any] | None:
    if fields.get("responseMimeType") != "application/json":
        return None
    if schema := _schema_in(fields, "response", "Schema"):
        return {"type": "json_schema", "json_schema": {"name": "output", "schema": schema}}
    return {"type": "json_object"}


def _schema_in(fields: dict[str, Any], stem: str, older_ending: str) -> Any:
    """Give a schema that comes either as JSON Schema or, under an older name, in Google's own dialect."""
    older = fields.get(stem + older_ending)
    return fields.get(f"{stem}JsonSchema") or (_json_schema(older) if older else None)


def _json_schema(dialect: Any) -> Any:
    """Convert Google's dialect, which has types in capitals, counts as text, and `nullable`."""
    schema = fields_of(dialect)
    schema.pop("propertyOrdering", None)
    schema |= {key: int(schema[key]) for key in SCHEMA_COUNTS if str(schema.get(key)).isdigit()}
    is_nullable = schema.pop("nullable", False)
    if isinstance(kind := schema.get("type"), str):
        schema["type"] = [kind.lower(), "null"] if is_nullable else kind.lower()
    if "items" in schema:
        schema["items"] = _json_schema(schema["items"])
    if "anyOf" in schema:
        schema["anyOf"] = [*map(_json_schema, schema["anyOf"]), *([{"type": "null"}] if is_nullable else [])]
    if "properties" in schema:
        schema["properties"] = {name: _json_schema(each) for name, each in schema["properties"].items()}
    return schema
