"""Turns requests in chat shape into one provider's bodies, by what each model is known or found to take."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

from tracepin import codec
from tracepin.apis.adapter import Api
from tracepin.apis.anthropic.write import CARRIED_OVER
from tracepin.apis.capabilities import Capabilities
from tracepin.apis.reading import expecting, given, picked
from tracepin.apis.writing import Adaptations
from tracepin.config.providers import VENDORS, ProviderSettings
from tracepin.model.chat import ANTHROPIC_EXTRAS, Request, ShapeError
from tracepin_workers.providers.capability_fallbacks import capability_fallbacks
from tracepin_workers.providers.faults import Untranslatable

UNRESTRICTED = Capabilities()
MAX_REMEMBERED = 1000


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
        self._configured: dict[str, Capabilities] = {}
        self._learnt: dict[bytes, Capabilities] = {}

    def draft(self, request: Request, user_set_params: frozenset[str] = frozenset()) -> PreparedRequest:
        learnt = self._learnt.get(_fallback_key(request, user_set_params)) if self._learnt else None
        can = learnt or self._capabilities(request["model"])
        if can is UNRESTRICTED and self._api.takes_as_stored(request):
            return PreparedRequest(request, request, self._api, can, user_set_params)
        return self._write(request, can, user_set_params)

    def revise(self, draft: PreparedRequest, refusal: str) -> PreparedRequest | None:
        """Give another body to try, or None if the refusal names nothing that can be adapted."""
        if draft.capabilities is None:
            return None
        for can in capability_fallbacks(refusal, draft.request, self._api, draft.capabilities, draft.user_set_params):
            revised = self._write(draft.request, can, draft.user_set_params)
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
        adaptations, api = Adaptations(can, user_set_params), self._api
        try:
            with expecting("the request"):
                return PreparedRequest(
                    request, api.write_request(request, adaptations), api, can, user_set_params, adaptations.made
                )
        except ShapeError as error:
            raise Untranslatable(f"the request cannot be sent: {error}") from None

    def _capabilities(self, model: str) -> Capabilities:
        if model not in self._configured:
            known = _usual_at(self._settings.base_url)
            for pattern, block in self._settings.capabilities.items():
                if fnmatchcase(model, pattern):
                    known |= block.model_dump(exclude_unset=True)
            self._configured[model] = Capabilities(**known) if known else UNRESTRICTED
        return self._configured[model]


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
    parameters = given(request, but=("messages", "tools", "seed", ANTHROPIC_EXTRAS))
    own = picked(request.get(ANTHROPIC_EXTRAS, {}), *CARRIED_OVER)
    return codec.encode([parameters, own, "tools" in request, "seed" in request, sorted(user_set_params)])
