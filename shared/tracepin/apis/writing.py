"""What the writers of all three APIs share."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any

from tracepin.apis.reading import Part, text_part
from tracepin.model.chat import ANTHROPIC_EXTRAS, DECODING_PARAMETERS, RESPONSES_EXTRAS, Message, Request, ShapeError

if TYPE_CHECKING:  # The recorder imports the adapters, and should not load pydantic for that.
    from tracepin.apis.capabilities import Capabilities

OUTPUT_CAPS = ("max_tokens", "max_completion_tokens")
CHAT_ONLY = ("seed", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "top_logprobs", "prediction")
NAMEABLE = (*DECODING_PARAMETERS, *CHAT_ONLY, "thinking", "user")
NINE_CHARACTERS = re.compile(r"[A-Za-z0-9]{9}")
REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")  # as compatible servers add them
REASONING_DROPPED = "reasoning in the history was dropped"
PROVIDER_STEPS_DROPPED = "steps that the provider ran were dropped from the history"


class UnsupportedRequest(ShapeError):
    """No adaptation lets this API take the request."""


@dataclass
class Adaptations:
    """The capabilities of a request's model, and a record of what was altered to suit them."""

    capabilities: "Capabilities"
    user_set_params: frozenset[str] = frozenset()
    made: list[str] = field(default_factory=list)

    def note(self, phrase: str) -> None:
        if phrase not in self.made:
            self.made.append(phrase)

    def alter(self, parameter: str, how: str) -> None:
        if parameter in self.user_set_params:
            raise UnsupportedRequest(
                f"it does not take {parameter} as it was set; leave that parameter out, or change it"
            )
        self.note(f"{parameter if parameter in NAMEABLE else 'a parameter'} {how}")

    def drop(self, request: Request, *parameters: str) -> None:
        for parameter in parameters:
            if request.pop(parameter, None) is not None:
                self.alter(parameter, "was dropped")

    def take_output_cap(self, request: Request) -> Any:
        """Remove and give the output cap. If both spellings are there, the user's outranks the recorded one."""
        names = sorted((name for name in request if name in OUTPUT_CAPS), key=self.user_set_params.__contains__)
        caps = [request.pop(name) for name in names]
        return caps[-1] if caps else None


def parts_of(message: Message) -> list[Part]:
    content = message.get("content") or message.get("refusal") or []
    parts = [text_part(content)] if isinstance(content, str) else content
    return [text_part(part["refusal"]) if part["type"] == "refusal" else part for part in parts]


def kept_steps(
    message: Message, adaptations: Adaptations, is_wanted: Callable[[Part], bool] = lambda _: False
) -> list[tuple[int, Part]]:
    """List a message's extra blocks and items that are to be sent back, with their places. Note the dropped ones."""
    blocks = [(each["index"], each["block"]) for each in message.get(ANTHROPIC_EXTRAS, {}).get("blocks", ())]
    items = [(each["index"], each["item"]) for each in message.get(RESPONSES_EXTRAS, {}).get("items", ())]
    for _, step in (*blocks, *items):
        if not is_wanted(step):
            is_reasoning = step.get("type") in ("thinking", "redacted_thinking", "reasoning")
            adaptations.note(REASONING_DROPPED if is_reasoning else PROVIDER_STEPS_DROPPED)
    return [(index, step) for index, step in (*blocks, *items) if is_wanted(step)]


def with_fit_ids(messages: list[Message], allowed: re.Pattern[str], adaptations: Adaptations) -> list[Message]:
    """Replace each tool-call id that is repeated or not allowed, in the call and in its result."""
    taken: set[str] = set()
    spare = (name for number in count() if (name := f"id{number:07d}") not in taken)
    waiting: dict[str, list[str]] = {}
    fitted = []
    for message in messages:
        if calls := message.get("tool_calls"):
            ids = list(_fit_ids(calls, allowed, taken, spare))
            waiting = {}
            for call, new in zip(calls, ids, strict=True):
                waiting.setdefault(call["id"], []).append(new)
                if new != call["id"]:
                    adaptations.note("tool-call ids were replaced")
            fitted.append(message | {"tool_calls": [call | {"id": new} for call, new in zip(calls, ids, strict=True)]})
        elif unanswered := waiting.get(message.get("tool_call_id", "")):
            fitted.append(message | {"tool_call_id": unanswered.pop(0)})
        else:
            fitted.append(message)
    return fitted


def _fit_ids(calls: list[Part], allowed: re.Pattern[str], taken: set[str], spare: Iterator[str]) -> Iterator[str]:
    for call in calls:
        fit = call["id"] if allowed.fullmatch(call["id"]) and call["id"] not in taken else next(spare)
        taken.add(fit)
        yield fit


def function_of(tool: dict[str, Any]) -> dict[str, Any]:
    if "function" not in tool:
        raise UnsupportedRequest("it offers a free-form tool, which is replayed only on Chat Completions")
    return {"parameters": {"type": "object", "properties": {}}} | {
        key: value for key, value in tool["function"].items() if value is not None
    }


def note_foreign_parameters(request: Request, adaptations: Adaptations, own: str | None = None) -> None:
    """Note the dropped settings that only another API has, if they shape the answer."""
    if own != ANTHROPIC_EXTRAS:
        for name in ("thinking", "top_k"):
            if name in request.get(ANTHROPIC_EXTRAS, ()) and name not in request:
                adaptations.note(f"{name} was dropped")
        if any("is_error" in message.get(ANTHROPIC_EXTRAS, ()) for message in request["messages"]):
            adaptations.note("the error mark on tool results was dropped")
    for message in request["messages"] if own else ():
        if any(message.get(key) for key in REASONING_FIELDS):
            adaptations.note(REASONING_DROPPED)
        if message.get("name") and message["role"] != "tool":
            adaptations.note("speakers' names were dropped")
    if own != RESPONSES_EXTRAS and request.get(RESPONSES_EXTRAS, {}).get("truncation") == "auto":
        adaptations.note("truncation was dropped")
