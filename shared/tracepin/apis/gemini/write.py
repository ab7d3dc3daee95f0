"""Converts a request in chat shape to the body of a Gemini call. The model is named in the path, not the body."""

import mimetypes
import re
from typing import Any

from tracepin.apis.gemini.read import PARAMETERS
from tracepin.apis.reading import Part, non_null, picked
from tracepin.apis.writing import (
    DATA_URL,
    NOTHING_SAID,
    Adaptations,
    UnsupportedRequest,
    drop_chat_only,
    fit,
    function_of,
    kept_steps,
    not_strict,
    parts_of,
    with_fit_ids,
)
from tracepin.codec import unwrapped
from tracepin.model.chat import (
    GEMINI_EXTRAS,
    INSTRUCTION_ROLES,
    PROVIDER_EXTRAS,
    Message,
    Request,
    text_of,
    tool_calls_of,
)

CALL_ID = re.compile(r".+")
MODES = {"auto": "AUTO", "required": "ANY", "none": "NONE"}
SPELLINGS = {name: key for key, name in PARAMETERS.items()}
UNSIGNED = "skip_thought_signature_validator"  # It stands for a signature, on calls that another model made.


def write(request: Request, adaptations: Adaptations) -> Request:
    recorded = non_null(request.get(GEMINI_EXTRAS, {}), but=("tools", "references"))
    rest = fit(recorded | request, adaptations, GEMINI_EXTRAS)
    if isinstance(rest.get("stop"), str):
        rest["stop"] = [rest["stop"]]
    rest["max_tokens"] = adaptations.take_output_cap(rest)
    config = {key: rest.pop(name) for name, key in SPELLINGS.items() if name in rest}
    drop_chat_only(rest, adaptations)
    adaptations.drop(rest, "verbosity", "user")
    if rest.get("parallel_tool_calls") is False:
        adaptations.drop(rest, "parallel_tool_calls")
    system, contents = _conversation(with_fit_ids(rest.pop("messages"), CALL_ID, adaptations), adaptations)
    calling = _tool_choice(rest, adaptations)
    declarations = [_declaration(tool, adaptations) for tool in rest.pop("tools", ())]
    config |= _format(rest.pop("response_format", {})) | {"thinkingConfig": _thinking(rest, adaptations)}
    body = {
        "systemInstruction": {"parts": system} if system else None,
        "contents": contents,
        "tools": [{"functionDeclarations": declarations}] if declarations else None,
        "toolConfig": {"functionCallingConfig": calling} if calling else None,
        "safetySettings": rest.pop("safetySettings", None),
        "serviceTier": rest.pop("service_tier", None),
    }
    others = non_null(rest, but=("model", "parallel_tool_calls", *PROVIDER_EXTRAS))
    return non_null(body | {"generationConfig": (others | non_null(config)) or None})


def _thinking(request: Request, adaptations: Adaptations) -> dict[str, Any] | None:
    """Give a level or a budget, since Gemini refuses both together."""
    if (effort := request.pop("reasoning_effort", None)) is None:
        return non_null({"thinkingBudget": request.pop("thinking_budget", None)}) or None
    adaptations.drop(request, "thinking_budget")
    return {"thinkingBudget": 0} if effort == "none" else {"thinkingLevel": effort.upper()}


def _format(wanted: dict[str, Any]) -> dict[str, Any]:
    if wanted.get("type", "text") == "text":
        return {}
    return {"responseMimeType": "application/json", "responseJsonSchema": wanted.get("json_schema", {}).get("schema")}


def _declaration(tool: dict[str, Any], adaptations: Adaptations) -> dict[str, Any]:
    function = function_of(not_strict(tool, adaptations))
    return picked(function, "name", "description") | {"parametersJsonSchema": function["parameters"]}


def _tool_choice(request: Request, adaptations: Adaptations) -> dict[str, Any] | None:
    match request.pop("tool_choice", None):
        case None:
            return None
        case str(mode):
            return {"mode": MODES.get(mode, mode)}
        case {"type": "function", "function": {"name": name}}:
            return {"mode": "ANY", "allowedFunctionNames": [name]}
        case {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": allowed}}:
            names = [function_of(tool)["name"] for tool in allowed]
            return {"mode": "ANY" if mode == "required" else "VALIDATED", "allowedFunctionNames": names}
        case choice:
            return dict(choice)


def _conversation(messages: list[Message], adaptations: Adaptations) -> tuple[list[Part], list[dict[str, Any]]]:
    """Give the instructions, and the contents, in which a batch of results makes one turn of its own."""
    system: list[Part] = []
    contents: list[dict[str, Any]] = []
    functions: dict[str, str] = {}  # by the call's id, since a result must name its function
    turn_start = max((number for number, message in enumerate(messages) if message["role"] == "user"), default=0)
    previous_kind = None
    for number, message in enumerate(messages):
        role = message["role"]
        if role == "assistant":
            functions |= {call["id"]: call["function"]["name"] for call in message.get("tool_calls") or ()}
            parts = _reply(message, adaptations, is_earlier=number < turn_start)
        else:
            parts = [_result(message, functions)] if role == "tool" else _parts(message)
        if role in INSTRUCTION_ROLES:
            if not contents:
                system += parts
                continue
            adaptations.note("later instructions were sent in the user role")
        kind = "user" if role in INSTRUCTION_ROLES else role
        if kind == previous_kind:
            contents[-1]["parts"] += parts
        else:
            contents.append({"role": "model" if role == "assistant" else "user", "parts": parts})
        previous_kind = kind
    if not contents or contents[0]["role"] != "user":
        contents.insert(0, {"role": "user", "parts": []})
    for content in contents:
        if not content["parts"]:
            adaptations.note("an empty or missing message was given a placeholder")
            content["parts"] = [{"text": NOTHING_SAID}]
    return system, contents


def _reply(message: Message, adaptations: Adaptations, *, is_earlier: bool) -> list[Part]:
    """Write one of the model's turns, with each signature on the part that it came on."""
    kept_steps(non_null(message, but=(GEMINI_EXTRAS,)), adaptations)
    blocks = [each["block"] for each in message.get(GEMINI_EXTRAS, {}).get("blocks", ())]
    signatures = {block.get("call"): block["signature"] for block in blocks if "signature" in block}
    texts, calls = _parts(message), []
    if texts and None in signatures:
        texts[-1]["thoughtSignature"] = signatures[None]
    for number, (stored, call) in enumerate(zip(message.get("tool_calls") or (), tool_calls_of(message), strict=True)):
        if not isinstance(arguments := call.arguments, dict):
            adaptations.note("broken tool arguments in the history were wrapped in an object")
            arguments = {"arguments": arguments}
        from_chat = (stored.get("extra_content") or {}).get("google", {}).get("thought_signature")
        written = {"id": stored["id"], "name": call.name, "args": arguments}
        calls.append(non_null({"functionCall": written, "thoughtSignature": signatures.get(number, from_chat)}))
    # Gemini has refused a signature, as missing or as corrupt. Those of this turn are its own, and it needs them back.
    if calls and adaptations.capabilities.thought_signatures and (is_earlier or "thoughtSignature" not in calls[0]):
        adaptations.note("tool calls were given a placeholder thought signature")
        calls[0]["thoughtSignature"] = UNSIGNED
    thoughts = [{"text": block["text"], "thought": True} for block in blocks if "text" in block]
    return [*thoughts, *(block["part"] for block in blocks if "part" in block), *texts, *calls]


def _result(message: Message, functions: dict[str, str]) -> Part:
    if (call_id := message.get("tool_call_id")) not in functions:
        raise UnsupportedRequest("a tool result in its history answers no call")
    text = text_of(message)
    value = unwrapped(text)
    result = {
        "id": call_id,
        "name": functions[call_id],
        "response": value if isinstance(value, dict) else {"output": text},
    }
    media = [part for part in _parts(message) if "text" not in part]
    return {"functionResponse": result | ({"parts": media} if media else {})}


def _parts(message: Message) -> list[Part]:
    return [_part(part) for part in parts_of(message) if part["type"] != "text" or part["text"]]


def _part(part: Part) -> Part:
    match part:
        case {"type": "text"}:
            return {"text": part["text"]}
        case {"type": "image_url", "image_url": {"url": str(url)}}:
            linked = non_null(
                {"fileUri": url, "mimeType": None if url[:5] == "data:" else mimetypes.guess_type(url)[0]}
            )
            return _inline(url) or {"fileData": linked}
        case {"type": "input_audio", "input_audio": {"data": data, "format": kind}}:
            return {"inlineData": {"mimeType": f"audio/{kind}", "data": data}}
        case {"type": "file", "file": {"file_data": str(data)}}:
            return _inline(data) or {"inlineData": {"mimeType": "application/pdf", "data": data}}
    raise UnsupportedRequest("a message holds a stored file or other content that Gemini's API does not take")


def _inline(url: str) -> Part | None:
    head = DATA_URL.match(url)
    return {"inlineData": {"mimeType": head[1], "data": url[head.end() :]}} if head else None
