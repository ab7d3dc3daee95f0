"""Turn requests in chat shape into one provider's bodies, by what each model is known or found to accept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

from tracepin import codec
from tracepin.apis.adapter import Api, ModelApi
from tracepin.apis.capabilities import Capabilities
from tracepin.apis.openai_chat import CHAT
from tracepin.apis.reading import expecting, non_null
from tracepin.apis.registry import APIS
from tracepin.apis.writing import OUTPUT_CAPS, Adaptations, parameters_of
from tracepin.config.providers import VENDORS, ProviderSettings
from tracepin.model.chat import PROVIDER_EXTRAS, RESPONSES_EXTRAS, UNREAD, Request, ShapeError
from tracepin_workers.providers.faults import NOT_SERVED, OTHER_API, Untranslatable

UNRESTRICTED = Capabilities()
MAX_REMEMBERED = 1000
RESPONSES = APIS["openai-responses"]

# Without these it would be another question.
ESSENTIAL = ("model", "messages", "tools", "tool_choice", "response_format", UNREAD, *PROVIDER_EXTRAS)
GIVEN_UP_LAST = ("temperature", "reasoning_effort", "thinking")  # when a refusal names two that clash
ANY_CAP = (
    "max_tokens|max_completion_tokens|max_output_tokens|max(Output)?Tokens"
    r"|\d+ output tokens|\d+ (in|for) the (completion|output)|maximum tokens you requested"
)
PLAIN_WORDS = ("provider", "reasoning", "store")  # A refusal names one of these only where it is quoted or listed.
SPELLINGS = {
    "stop": "stop|stop_sequences",
    "reasoning_effort": "reasoning_effort|effort",
    "response_format": r"response_format|text\.format|output_config\.format|output.format|json_schema",
    **{word: rf"(?<=['\"`.]){word}|(?<=[:,] ){word}(?! \w)|{word}(?=:)" for word in PLAIN_WORDS},
    **dict.fromkeys(OUTPUT_CAPS, ANY_CAP),
}
UNKNOWN = re.compile(r"unsupported|not supported|unknown|unrecognized|not permitted|extra.forbidden", re.I)
HIGHEST_CAP = re.compile(r"max_tokens: \d+ > ([1-9]\d*)")
FORCING = re.compile(r"tool.choice", re.I)
MISSING_REASONING = re.compile(r"missing .?reasoning_content|reasoning_content.{0,40}(passed back|is missing)", re.I)
FOREIGN_REASONING = re.compile(
    r"invalid.{1,3}signature|invalid_encrypted_content|of type .reasoning|reasoning_(content|details)", re.I
)
SIGNS: list[tuple[re.Pattern[str], dict[str, Any]]] = [
    (re.compile(r"thought.signature", re.I), {"thought_signatures": True}),
    (re.compile(r"tool.call.id|tool_calls\W+\d+\W+id\b", re.I), {"call_ids": "nine"}),
    (re.compile(r"invalid schema for function|\bstrict\b", re.I), {"strict_tools": False}),
    (re.compile(r"role\W+system|system\W+role|messages\W+\d+\W+role", re.I), {"later_system": False}),
    (re.compile(r"role.*\bdeveloper\b|\bdeveloper\b.*role", re.I), {"instruction_role": "system"}),
    (re.compile(r"role.{0,30}support .system|system.{0,10}role.{0,10}not support", re.I), {"instruction_role": "user"}),
]


@dataclass(slots=True)
class PreparedRequest:
    """A request, and the body that it is sent as."""

    request: Request
    body: Request
    api: Api
    capabilities: Capabilities | None = None  # none for a body that is relayed
    user_set_params: frozenset[str] = frozenset()
    adaptations: list[str] = field(default_factory=list)
    is_revised: bool = False


class Translator:
    def __init__(self, settings: ProviderSettings) -> None:
        self._settings, self._api = settings, settings.adapter
        self._is_openai = _is_openai(settings)
        self._follows_recording = _may_serve_responses(settings)
        self._configured: dict[str, Capabilities] = {}
        self._learnt: dict[bytes, Capabilities] = {}

    def draft(self, request: Request, user_set_params: frozenset[str] = frozenset()) -> PreparedRequest:
        learnt = self._learnt.get(_fallback_key(request, user_set_params)) if self._learnt else None
        can = learnt or self._capabilities(request["model"])
        return self._write(request, can, user_set_params)

    def revise(self, draft: PreparedRequest, refusal: str) -> PreparedRequest | None:
        """Give another body to try, or None if the refusal names nothing that can be adapted."""
        if draft.capabilities is None or not isinstance(draft.api, ModelApi):
            return None
        if refusal == NOT_SERVED and draft.api is not self._api and draft.capabilities.api is None:
            configured = draft.capabilities.model_copy(update={"api": self._api.name})
            return replace(self._write(draft.request, configured, draft.user_set_params), is_revised=True)
        for change in _fallbacks(refusal, draft, draft.capabilities, draft.api):
            revised = self._write(draft.request, draft.capabilities.model_copy(update=change), draft.user_set_params)
            if revised.body != draft.body:
                revised.is_revised = True
                return revised
        return None

    def accepted(self, draft: PreparedRequest) -> None:
        """Remember a revision that worked. Others are not kept, since a refusal may name a parameter by chance."""
        if draft.is_revised and draft.capabilities:
            if len(self._learnt) >= MAX_REMEMBERED:
                del self._learnt[next(iter(self._learnt))]
            self._learnt[_fallback_key(draft.request, draft.user_set_params)] = draft.capabilities

    def _write(self, request: Request, can: Capabilities, user_set_params: frozenset[str]) -> PreparedRequest:
        adaptations, api = Adaptations(can, user_set_params), self._api_for(request, can)
        if api is RESPONSES and self._api is CHAT and RESPONSES_EXTRAS not in request:
            adaptations.note("the Responses API was used in place of Chat Completions")
        if can is UNRESTRICTED and api.takes_as_stored(request):
            body = request
        else:
            try:
                with expecting("the request"):
                    body = api.write_request(request, adaptations)
            except ShapeError as error:
                raise Untranslatable(f"the request cannot be sent: {error}") from None
        if api is CHAT and self._is_openai and "store" not in can.rejects:
            body = body | {"store": False}  # or else a project that logs by default would keep every replay
        return PreparedRequest(request, body, api, can, user_set_params, adaptations.made)

    def _api_for(self, request: Request, can: Capabilities) -> ModelApi:
        if self._api in (CHAT, RESPONSES) and can.api:
            return APIS[can.api]
        return RESPONSES if self._follows_recording and RESPONSES_EXTRAS in request else self._api

    def _capabilities(self, model: str) -> Capabilities:
        if model not in self._configured:
            known = _usual_at(self._settings.base_url)
            for pattern, block in self._settings.capabilities.items():
                if fnmatchcase(model, pattern):
                    known |= block.model_dump(exclude_unset=True)
            self._configured[model] = Capabilities(**known) if known else UNRESTRICTED
        return self._configured[model]


def _is_openai(settings: ProviderSettings) -> bool:
    """Say whether OpenAI's own service answers: directly, on Azure, or through a proxy that is given its key."""
    openai = VENDORS["openai"]
    return bool(settings.azure) or settings.base_url == openai.url or settings.api_key_env == openai.key_env


def _may_serve_responses(settings: ProviderSettings) -> bool:
    """Say whether a provider that is asked on Chat Completions by default is worth trying on Responses."""
    if settings.adapter is not CHAT or (settings.azure and settings.azure.api_version):
        return False
    return _is_openai(settings) or "api" not in settings.model_fields_set


def _usual_at(base_url: str) -> dict[str, Any]:
    """Give the capabilities of known servers that silently ignore some parameters, so no refusal could teach them."""
    address = urlsplit(base_url)
    if address.port == urlsplit(VENDORS["ollama"].url).port:
        return {"output_cap": "max_tokens", "rejects": ("tool_choice",)}
    return {"output_cap": "max_tokens"} if address.hostname == urlsplit(VENDORS["openrouter"].url).hostname else {}


def _fallback_key(request: Request, user_set_params: frozenset[str]) -> bytes:
    """Give the key that a fallback is remembered under.

    A fallback holds for one set of parameters: a model may refuse a temperature only while it reasons, say.
    """
    parameters = non_null(parameters_of(request), but=("seed",))
    return codec.encode([parameters, "tools" in request, "seed" in request, sorted(user_set_params)])


def _fallbacks(refusal: str, draft: PreparedRequest, can: Capabilities, api: ModelApi) -> Iterator[dict[str, Any]]:
    """Yield the changes to a model's capabilities that might avoid a refusal, the likeliest first."""
    user_set_params = draft.user_set_params
    if OTHER_API.search(refusal):
        yield {"api": RESPONSES.name}
        return  # It names `reasoning_effort` too, but without that the model would answer otherwise.
    if MISSING_REASONING.search(refusal):
        yield {"demands_reasoning": True, "earlier_reasoning": True}
        return
    if FOREIGN_REASONING.search(refusal):
        yield {"earlier_reasoning": False}
        return  # it names `thinking` too, but not as a parameter
    yield from (change for sign, change in SIGNS if sign.search(refusal))
    if FORCING.search(refusal) and "tool_choice" not in user_set_params:
        yield {"forced_tools": False}
        if api.can_omit_tool_choice:
            yield {"rejects": (*can.rejects, "tool_choice")}
    if _names(refusal, "response_format") and "response_format" not in user_set_params:
        yield {"structured_output": "prompt"}
    if _names(refusal, "store"):
        yield {"rejects": (*can.rejects, "store")}
    for name in api.parameters_to_drop(refusal):
        yield {"rejects": (*can.rejects, name)}
    if highest := HIGHEST_CAP.search(refusal):
        yield {"default_output_cap": int(highest[1])}

    optional = (name for name in parameters_of(draft.request) if name not in ESSENTIAL and name not in user_set_params)
    named = [name for name in optional if _names(refusal, name)]
    for name in sorted(named, key=lambda name: GIVEN_UP_LAST.index(name) if name in GIVEN_UP_LAST else -1):
        if name in OUTPUT_CAPS and api.has_two_output_caps and can.output_cap is None and UNKNOWN.search(refusal):
            yield {"output_cap": next(other for other in OUTPUT_CAPS if other != name)}
        yield {"rejects": (*can.rejects, name)}


def _names(refusal: str, parameter: str) -> bool:
    return bool(re.search(rf"\b({SPELLINGS.get(parameter) or re.escape(parameter)})\b", refusal))
