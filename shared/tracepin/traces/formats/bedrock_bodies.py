"""Rewrite the bodies that Bedrock's InvokeModel takes for Llama, Mistral, Titan, Cohere and older Claude models.

They become Chat Completions bodies. Those of other models are in an API that has its own adapter.
"""

import re
from typing import Any

from tracepin.apis.reading import non_null, objects_in, picked
from tracepin.model.chat import Message, read_role
from tracepin.traces.formats.fields import first_of

TEXT_KEYS = ("prompt", "inputText", "message")
PARAMETERS = {
    **dict.fromkeys(("max_gen_len", "max_tokens_to_sample", "maxTokenCount", "maxTokens"), "max_tokens"),
    **dict.fromkeys(("stop_sequences", "stopSequences"), "stop"),
    **dict.fromkeys(("p", "topP"), "top_p"),
    "k": "top_k",
}
COHERE_ONLY = ("documents", "tools", "tool_results", "search_queries_only")  # Cohere writes these into the prompt.
TEMPLATE_MARK = re.compile(r"<[|｜]|</?s>|\[/?INST\]|<</?SYS>>|\n\n(?:Human|Assistant):")
LLAMA_HEADER = re.compile(r"<\|(?:start_header_id|header_start)\|>(\w+)<\|(?:end_header_id|header_end)\|>")
LLAMA_ENDS = re.compile(r"<\|(?:begin_of_text|eot_id|eot)\|>")
CLAUDE_HEADER = re.compile(r"(?:^|\n\n)(Human|Assistant):")
INSTRUCTION = re.compile(r"\[(/?)INST\]")
LLAMA_2_SYSTEM = re.compile(r"\s*(?:<s>)?\s*\[INST\]\s*<<SYS>>(.*?)<</SYS>>(.*)", re.DOTALL)
ANSWER_LISTS = ("results", "outputs", "generations", "choices")
ANSWER_KEYS = ("generation", "completion", "outputText", "text")
REASON_KEYS = ("stop_reason", "completionReason", "finish_reason")
FINISH_REASONS = {
    **dict.fromkeys(("finish", "complete", "stop_sequence", "stop_criteria_met"), "stop"),
    "max_tokens": "length",
    "content_filtered": "content_filter",
}


def is_request(body: Any) -> bool:
    return isinstance(body, dict) and "messages" not in body and isinstance(first_of(body, *TEXT_KEYS), str)


def as_chat_request(body: dict[str, Any]) -> dict[str, Any]:
    """Rewrite a request. Its history is left empty, which is a gap, if it cannot be told as messages."""
    fields = body | (body.get("textGenerationConfig") or {})
    others = non_null(fields, but=(*TEXT_KEYS, *COHERE_ONLY, "textGenerationConfig", "chat_history", "preamble"))
    messages = _messages_in(first_of(body, *TEXT_KEYS))
    if any(picked(body, *COHERE_ONLY).values()):
        messages = []
    elif messages:
        preamble = [{"role": "system", "content": body["preamble"]}] if body.get("preamble") else []
        earlier = [{"role": each["role"], "content": each["message"]} for each in body.get("chat_history") or ()]
        messages = [*preamble, *earlier, *messages]
    return {PARAMETERS.get(key, key): value for key, value in others.items()} | {"messages": messages}


def _messages_in(prompt: str) -> list[Message]:
    """Take a prompt out of its chat template, which a replay's provider would otherwise apply a second time."""
    if LLAMA_HEADER.search(prompt):
        pieces = LLAMA_HEADER.split(LLAMA_ENDS.sub("", prompt))
    elif "[INST]" in prompt:
        system, rest = found.groups() if (found := LLAMA_2_SYSTEM.match(prompt)) else ("", prompt)
        pieces = INSTRUCTION.split(re.sub(r"</?s>", "", f"{system}[INST]{rest}" if found else rest))
        pieces[1::2] = ["assistant" if closes else "user" for closes in pieces[1::2]]
    elif "\n\nAssistant:" in prompt:
        pieces = CLAUDE_HEADER.split(prompt)
    else:
        pieces = ["", "user", prompt, "assistant", ""]
    roles, texts = ["system", *map(read_role, pieces[1::2])], [text.strip() for text in pieces[::2]]
    is_whole = (roles[-1], texts[-1]) == ("assistant", "") and "user" in roles
    if not is_whole or any(map(TEMPLATE_MARK.search, texts)):
        return []
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True) if text]


def as_chat_response(body: Any) -> Any:
    """Rewrite a response, or a stream's chunks. Give None if it holds no text."""
    chunks = [(objects_in(first_of(each, *ANSWER_LISTS)) or [each])[0] for each in objects_in(_listed(body))]
    choices: list[dict[str, Any]] = [
        {"delta": {"content": first_of(chunk, *ANSWER_KEYS)}, "finish_reason": _finish_reason(chunk)}
        for chunk in chunks
    ]
    if all(choice["delta"]["content"] is None for choice in choices):
        return None
    if isinstance(body, list):
        return [{"choices": [choice]} for choice in choices]
    return {"choices": [{"message": choices[0]["delta"], "finish_reason": choices[0]["finish_reason"]}]}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _finish_reason(chunk: dict[str, Any]) -> str | None:
    reason = str(first_of(chunk, *REASON_KEYS) or "").lower()
    return FINISH_REASONS.get(reason, reason) or None
