"""Read the parameters that a body sets beyond those of its API, such as a compatible server's own.

Known ones are kept and replayed. Of any other, only the name is kept, so that its loss can be reported: its value
might be a credential, or switch on a real tool.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

from tracepin import codec
from tracepin.model.chat import UNREAD, Request

# These are from vLLM, SGLang, llama.cpp, OpenRouter, DeepSeek, Qwen, Groq and Mistral.
SERVER_PARAMETERS = frozenset((
    *("chat_template_kwargs", "enable_thinking", "thinking", "thinking_budget", "think", "prompt_mode", "safe_prompt"),
    *("reasoning", "reasoning_format", "include_reasoning", "provider", "transforms"),
    *("repetition_penalty", "repeat_penalty", "repeat_last_n", "length_penalty", "min_p", "top_a", "typical_p"),
    *("mirostat", "mirostat_tau", "mirostat_eta", "random_seed", "min_tokens", "stop_token_ids", "bad_words"),
    *("ignore_eos", "skip_special_tokens", "include_stop_str_in_output"),
    *("add_generation_prompt", "continue_final_message"),
    *("structured_outputs", "guided_json", "guided_regex", "guided_choice", "guided_grammar", "grammar"),
))  # fmt: skip
ONLY_AS_OBJECTS = ("provider", "reasoning", "thinking")  # Logs use the same names for texts that are no parameters.

CREDENTIAL = r"key|secret|password|credentials?|authorization|headers?|cookies?|(?<!s_)token"
HOLDS_CREDENTIAL = re.compile(rf'({CREDENTIAL})":', re.IGNORECASE)
# These say how a call is delivered, billed, cached or logged, and leave its reply as it is.
INERT = re.compile(
    r"n|user|store|usage|include|background|prediction|diagnostics|tags|name|debug|provider|safety_identifier"
    r"|service_tier|inference_geo|storage_routing|background_options|extra_body|extra_query|kwargs|config|model_name"
    rf"|.*({CREDENTIAL}|_id|url|_base|_version|timeout|retries|logprobs|metadata)"
    r"|.*(stream|litellm|prompt_cache).*|cache(_.*)?|caching|aws_.*",
    re.IGNORECASE,
)
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,39}")
ANSWER_KEYS = ("response", "response_body", "responseBody")


def server_parameters(fields: Mapping[str, Any]) -> Request:
    """Give the known parameters of compatible servers, from a body or from a record that has other keys too."""
    return {
        name: value
        for name, value in fields.items()
        if name in SERVER_PARAMETERS
        and value is not None
        and (isinstance(value, dict) or name not in ONLY_AS_OBJECTS)
        and not HOLDS_CREDENTIAL.search(codec.encode_text(value))
    }


def other_parameters(body: Mapping[str, Any], *, read: Collection[str]) -> Request:
    """Give what a body sets beyond the keys that its API's reader has `read`: known parameters, and others' names."""
    given = {name: value for name, value in body.items() if name not in read}
    kept = server_parameters(given)
    if any(key in body for key in ANSWER_KEYS):  # A gateway's log has its own fields beside the request's.
        given = _as_object(body.get("model_parameters")) | _as_object(body.get("extra_body"))
    unread = [name for name in given if name not in read and name not in kept and _matters(name, given[name])]
    return kept | {UNREAD: dict.fromkeys(unread, True)} if unread else kept


def with_extra_body(body: dict[str, Any]) -> dict[str, Any]:
    """Merge in `extra_body`, as the vendors' SDKs do, for logs that hold a call's arguments."""
    return body | _as_object(body.get("extra_body"))


def _matters(name: str, value: Any) -> bool:
    if value in (None, "", [], {}, "NOT_GIVEN") or not NAME.fullmatch(name):
        return False
    return (name in SERVER_PARAMETERS and isinstance(value, dict)) or not INERT.fullmatch(name)


def _as_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
