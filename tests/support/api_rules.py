"""What each API refuses: by its SDK's types, then by the rules that types cannot state.

A model whose name begins with `thinker` reasons, and so takes no sampling parameters. A name's ending adds a quirk:
`-new` takes no tools on Chat Completions, `-pro` is only on Responses, `-old` has no later system role, and
`-seek` demands its reasoning back. A model whose name begins with `open` is on a server with parameters of its own.
"""

import json
import re

from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

from tests.support.sdk_types import fault_in

SAMPLING = ("temperature", "top_p", "top_k")
SIGNATURE = "signed-here"


SERVERS_OWN = ("chat_template_kwargs", "enable_thinking", "repetition_penalty", "reasoning", "provider", "thinking")
CONTEXT_TOKENS = 4096  # of the `open` models


class Rejected(Exception):
    status = 400


class NotHere(Rejected):
    status = 404


def need(condition, otherwise, kind=Rejected):
    if not condition:
        raise kind(otherwise)


def reasons(body):
    return body["model"].startswith("thinker")


def check(api, body):
    kind, rules = RULES[api]
    # Anthropic's SDK has dropped these from its types, while its older models still take them.
    untyped = ("stream", *SAMPLING) if api == "anthropic" else ("stream",)
    untyped += SERVERS_OWN if body["model"].startswith("open") else ()
    fault = fault_in(_as_typed(api, {key: value for key, value in body.items() if key not in untyped}), kind)
    need(not fault, fault)
    need(body.get("tools") or "tool_choice" not in body, "tool_choice needs tools")
    for name in (*SAMPLING, "stop") if reasons(body) else ():
        need(name not in body, f"Unsupported parameter: '{name}' is not supported with this model.")
    rules(body)


def _as_typed(api, body):
    """Allow for where a server differs from the SDK's types."""
    if api == "openai-responses" and "tools" in body:  # The type demands `strict`, which the API lets one omit.
        return body | {"tools": [{"strict": None} | t if t["type"] == "function" else t for t in body["tools"]]}
    if body["model"].endswith("-seek"):
        return body | {"messages": [{k: v for k, v in m.items() if k != "reasoning_content"} for m in body["messages"]]}
    return body


def _objects(schema):
    if isinstance(schema, dict):
        if schema.get("type") == "object":
            yield schema
        for inner in schema.values():
            yield from _objects(inner)


def _openai_strict(definition, schema_key, whose):
    for each in _objects(definition.get(schema_key)) if definition.get("strict") else ():
        is_whole = set(each.get("required", ())) == set(each["properties"])
        need(is_whole and each.get("additionalProperties") is False, f"Invalid schema for {whose}")


def _chat_quirks(body):
    model, cap = body["model"], body.get("max_tokens", 0)
    only_responses = "This model is only supported in v1/responses and not in v1/chat/completions."
    need(not model.endswith("-pro"), only_responses, NotHere)
    need(
        not (model.endswith("-new") and "tools" in body) or body.get("reasoning_effort") == "none",
        f"Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. "
        "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
    )
    replies = [message for message in body["messages"] if message["role"] == "assistant"]
    need(
        not model.endswith("-seek") or all("reasoning_content" in reply for reply in replies),
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    )
    need(
        not model.startswith("open") or cap + 100 <= CONTEXT_TOKENS,
        f"'max_tokens' or 'max_completion_tokens' is too large: {cap}. This model's maximum context length is "
        f"{CONTEXT_TOKENS} tokens and your request has 100 input tokens ({cap} > {CONTEXT_TOKENS} - 100).",
    )


def _chat(body):
    _chat_quirks(body)
    need(not (reasons(body) and "max_tokens" in body), "Unsupported parameter: 'max_tokens'. Use the newer name.")
    for tool in body.get("tools", ()):
        _openai_strict(tool["function"], "parameters", "function")
    _openai_strict(body.get("response_format", {}).get("json_schema", {}), "schema", "response_format")
    waiting = []
    for number, message in enumerate(body["messages"]):
        if message["role"] == "tool":
            need(message["tool_call_id"] in waiting, "a result answers no call")
            waiting.remove(message["tool_call_id"])
        else:
            need(not waiting, "a call has no result")
            waiting = [call["id"] for call in message.get("tool_calls", ())]
            need(all(len(name) <= 40 for name in waiting), f"'messages[{number}].tool_calls[0].id': string too long")
    need(not waiting, "a call has no result")


def _responses(body):
    need(body.get("store") is False and "previous_response_id" not in body, "this server stores nothing")
    need(reasons(body) or "include" not in body, "Encrypted content is not supported with this model.")
    need(body.get("max_output_tokens", 16) >= 16, "max_output_tokens is below the minimum")
    for tool in body.get("tools", ()):
        need(tool["type"] in ("function", "namespace"), "a real tool would have run")
        _openai_strict(tool, "parameters", "function")
        for function in tool.get("tools", ()):
            calls = [item for item in body["input"] if item.get("name") == function["name"]]
            need(all(call.get("namespace") == tool["name"] for call in calls), "Missing namespace for function_call")
    _openai_strict(body.get("text", {}).get("format", {}), "schema", "response_format")
    items = body["input"]
    calls, results = (
        sorted(item["call_id"] for item in items if item.get("type") == kind)
        for kind in ("function_call", "function_call_output")
    )
    need(calls == results, "calls and outputs differ")
    need(len(set(calls)) == len(calls) and all(len(name) <= 64 for name in calls), "a call's name is unfit")
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item.get("type") == "reasoning":
            need(item.get("encrypted_content") == SIGNATURE, "It cannot be verified [invalid_encrypted_content]")
            need("id" in following, "An item of type 'reasoning' came without its required following item")


def _anthropic(body):
    need(0 <= body.get("temperature", 0) <= 1, "temperature: range: 0..1")
    need(not {"temperature", "top_p"} <= body.keys(), "`temperature` and `top_p` cannot both be specified")
    thinking = body.get("thinking", {})
    need(thinking.get("budget_tokens", 0) < body["max_tokens"], "max_tokens must exceed thinking.budget_tokens")
    is_forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    need(not (thinking and is_forced), "Thinking may not be enabled when tool_choice forces tool use.")
    need(all("input_schema" in tool for tool in body.get("tools", ())), "a real tool would have run")
    strict = [tool["input_schema"] for tool in body.get("tools", ()) if tool.get("strict")]
    for schema in (*strict, body.get("output_config", {}).get("format", {})):
        need(all(each.get("additionalProperties") is False for each in _objects(schema)), "an object is left open")
        need(not re.search(r'[^\\]"(minimum|maximum|minLength|maxLength)":', json.dumps(schema)), "a bound is set")
    roles = [message["role"] for message in body["messages"]]
    for before, role, after in zip([None, *roles], roles, [*roles[1:], "assistant"], strict=False):
        if role == "system":
            need(not body["model"].endswith("-old"), "role 'system' is not supported on this model")
            need((before, after) == ("user", "assistant"), "instructions must stand between the user and the model")
    roles = [role for role in roles if role != "system"]
    need(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "roles must alternate, from and to the user")
    waiting, seen = [], []
    for message in body["messages"]:
        blocks = message["content"]
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        need(blocks and all(block.get("text", "x").strip() for block in blocks), "content must not be empty")
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        leading = [block.get("tool_use_id", "") for block in blocks[: len(results)]]
        need(sorted(leading) == sorted(waiting), "results must open the message after their calls")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        seen += waiting
        for block in blocks:
            need(block.get("signature", SIGNATURE) == SIGNATURE, "Invalid `signature` in `thinking` block")
    need(len(set(seen)) == len(seen), "tool_use names must be unique")
    need(all(re.fullmatch(r"[\w-]+", name, re.ASCII) for name in seen), "a tool_use name has other characters")
    if thinking and len(roles) > 1 and body["messages"][-1]["content"][0]["type"] == "tool_result":
        need(body["messages"][-2]["content"][0]["type"] == "thinking", "the turn's first block was not sent back")


RULES = {
    "openai-chat": (CompletionCreateParamsNonStreaming, _chat),
    "openai-responses": (ResponseCreateParamsNonStreaming, _responses),
    "anthropic": (MessageCreateParamsNonStreaming, _anthropic),
}
