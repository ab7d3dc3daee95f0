"""Work out from a provider's refusal what a model does not accept. This module is pure."""

import re
from collections.abc import Iterator
from typing import Any

from tracepin.apis.adapter import ModelApi
from tracepin.apis.capabilities import Capabilities
from tracepin.apis.writing import OUTPUT_CAPS
from tracepin.model.chat import ANTHROPIC_EXTRAS, PROVIDER_EXTRAS, Request

# Without these it would be another question.
ESSENTIAL = ("model", "messages", "tools", "tool_choice", "response_format", *PROVIDER_EXTRAS)
GIVEN_UP_LAST = ("temperature", "reasoning_effort", "thinking")  # when a refusal names two that clash
ANY_CAP = "max_tokens|max_completion_tokens|max_output_tokens"
SPELLINGS = {
    "stop": "stop|stop_sequences",
    "reasoning_effort": "reasoning_effort|effort",
    "response_format": r"response_format|text\.format|output_config\.format|output.format|json_schema",
    **dict.fromkeys(OUTPUT_CAPS, ANY_CAP),
}
UNKNOWN = re.compile(r"unsupported|not supported|unknown|unrecognized|not permitted|extra.forbidden", re.I)
HIGHEST_CAP = re.compile(r"max_tokens: \d+ > ([1-9]\d*)")
FORCING = re.compile(r"tool.choice", re.I)
FOREIGN_REASONING = re.compile(
    r"invalid.{1,3}signature|invalid_encrypted_content|of type .reasoning|reasoning_(content|details)", re.I
)
SIGNS: list[tuple[re.Pattern[str], dict[str, Any]]] = [
    (re.compile(r"thought.signature", re.I), {"thought_signatures": True}),
    (re.compile(r"tool.call.id|tool_calls\W+\d+\W+id\b", re.I), {"call_ids": "nine"}),
    (re.compile(r"invalid schema for function|\bstrict\b", re.I), {"strict_tools": False}),
    (re.compile(r"role.*\bdeveloper\b|\bdeveloper\b.*role", re.I), {"instruction_role": "system"}),
    (re.compile(r"role.{0,30}support .system|system.{0,10}role.{0,10}not support", re.I), {"instruction_role": "user"}),
]


def capability_fallbacks(
    said: str, request: Request, api: ModelApi, can: Capabilities, user_set_params: frozenset[str]
) -> Iterator[Capabilities]:
    """Yield narrower capabilities that might avoid the refusal, the likeliest first."""
    for change in _changes(said, request, api, can, user_set_params):
        yield can.model_copy(update=change)


def _changes(
    said: str, request: Request, api: ModelApi, can: Capabilities, user_set_params: frozenset[str]
) -> Iterator[dict[str, Any]]:
    if FOREIGN_REASONING.search(said):
        yield {"earlier_reasoning": False}
        return  # it names `thinking` too, but not as a parameter
    yield from (change for sign, change in SIGNS if sign.search(said))
    if FORCING.search(said) and "tool_choice" not in user_set_params:
        yield {"forced_tools": False}
        if api.can_omit_tool_choice:
            yield {"rejects": (*can.rejects, "tool_choice")}
    if _names(said, "response_format") and "response_format" not in user_set_params:
        yield {"structured_output": "prompt"}
    for name in api.parameters_to_drop(said):
        yield {"rejects": (*can.rejects, name)}
    if highest := HIGHEST_CAP.search(said):
        yield {"default_output_cap": int(highest[1])}

    present = dict.fromkeys((*request, *request.get(ANTHROPIC_EXTRAS, ())))
    named = [name for name in present if name not in ESSENTIAL and name not in user_set_params and _names(said, name)]
    for name in sorted(named, key=lambda name: GIVEN_UP_LAST.index(name) if name in GIVEN_UP_LAST else -1):
        if name in OUTPUT_CAPS and api.has_two_output_caps and can.output_cap is None and UNKNOWN.search(said):
            yield {"output_cap": next(other for other in OUTPUT_CAPS if other != name)}
        yield {"rejects": (*can.rejects, name)}


def _names(said: str, parameter: str) -> bool:
    return bool(re.search(rf"\b({SPELLINGS.get(parameter) or re.escape(parameter)})\b", said))
