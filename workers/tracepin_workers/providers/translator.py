"""Turns requests in chat shape into one provider's bodies, by what each model is known or found to take."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

from tracepin import codec
from tracepin.settings.providers import VENDORS, Capabilities, Provider
from tracepin.wire import to_anthropic, to_chat, to_responses
from tracepin.wire.chat import ANTHROPIC_EXTRAS, Request, ShapeError
from tracepin.wire.exchange import Api, CallApi
from tracepin.wire.reading import expecting, given, picked
from tracepin.wire.writing import Adaptations
from tracepin_workers.providers.faults import Untranslatable
from tracepin_workers.providers.lessons import lessons

WRITERS: dict[Api, Callable[[Request, Adaptations], Request]] = {
    "openai-chat": to_chat.write,
    "openai-responses": to_responses.write,
    "anthropic": to_anthropic.write,
}
UNRESTRICTED = Capabilities()
MOST_REMEMBERED = 1000


@dataclass(slots=True)
class Draft:
    """A request, and the body that it is sent as."""

    request: Request
    body: Request
    api: CallApi
    capabilities: Capabilities | None = None  # none for a body that is relayed
    insisted: frozenset[str] = frozenset()
    adaptations: list[str] = field(default_factory=list)
    is_revised: bool = False


class Translator:
    def __init__(self, settings: Provider) -> None:
        self._settings = settings
        self._configured: dict[str, Capabilities] = {}
        self._learnt: dict[bytes, Capabilities] = {}

    def draft(self, request: Request, insisted: frozenset[str] = frozenset()) -> Draft:
        learnt = self._learnt.get(_setting(request, insisted)) if self._learnt else None
        can = learnt or self._capabilities(request["model"])
        if can is UNRESTRICTED and self._settings.api == "openai-chat" and to_chat.is_plain(request):
            return Draft(request, request, "openai-chat", can, insisted)
        return self._write(request, can, insisted)

    def revise(self, draft: Draft, refusal: str) -> Draft | None:
        """Another body to try, if the refusal names something that can be adapted."""
        if draft.capabilities is None:
            return None
        for can in lessons(refusal, draft.request, self._settings.api, draft.capabilities, draft.insisted):
            revised = self._write(draft.request, can, draft.insisted)
            if revised.body != draft.body:
                revised.is_revised = True
                return revised
        return None

    def accepted(self, draft: Draft) -> None:
        """Only a revision that worked is remembered, since a refusal may name a parameter by chance."""
        if draft.is_revised and draft.capabilities:
            if len(self._learnt) >= MOST_REMEMBERED:
                del self._learnt[next(iter(self._learnt))]
            self._learnt[_setting(draft.request, draft.insisted)] = draft.capabilities

    def _write(self, request: Request, can: Capabilities, insisted: frozenset[str]) -> Draft:
        adaptations, api = Adaptations(can, insisted), self._settings.api
        try:
            with expecting("the request"):
                return Draft(request, WRITERS[api](request, adaptations), api, can, insisted, adaptations.made)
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
    """What these servers would ignore in silence, so that no refusal could teach it."""
    address = urlsplit(base_url)
    if address.port == urlsplit(VENDORS["ollama"].url).port:
        return {"output_cap": "max_tokens", "rejects": ("tool_choice",)}
    return {"output_cap": "max_tokens"} if address.hostname == urlsplit(VENDORS["openrouter"].url).hostname else {}


def _setting(request: Request, insisted: frozenset[str]) -> bytes:
    """A lesson holds for one set of parameters: a model may refuse a temperature only while it reasons, say."""
    parameters = given(request, but=("messages", "tools", "seed", ANTHROPIC_EXTRAS))
    own = picked(request.get(ANTHROPIC_EXTRAS, {}), *to_anthropic.CARRIED_OVER)
    return codec.encode([parameters, own, "tools" in request, "seed" in request, sorted(insisted)])
