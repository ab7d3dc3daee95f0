"""Converts a request in chat shape to the body of a Chat Completions call."""

from itertools import groupby

from tracepin.apis.fitting import PROVIDER_TOOL_PARAMETERS, SERVER_STATE, fit
from tracepin.apis.writing import OUTPUT_CAPS, Adaptations, kept_steps, note_foreign_parameters, parts_of
from tracepin.model.chat import (
    ANTHROPIC_EXTRAS,
    PROVIDER_EXTRAS,
    RESPONSES_EXTRAS,
    Message,
    Request,
    text_of,
    without_provider_extras,
)

NOT_PLAIN = frozenset((*PROVIDER_EXTRAS, *PROVIDER_TOOL_PARAMETERS, *SERVER_STATE))
# What Gemini takes in place of a signature, on calls that another model made.
UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def is_plain(request: Request) -> bool:
    """Say whether a stored request is a valid body already. Most are, so this is kept cheap."""
    for message in request["messages"]:
        if ANTHROPIC_EXTRAS in message or RESPONSES_EXTRAS in message:
            return False
        if isinstance(message.get("content"), list) and message["role"] == "tool":
            return False
    tools = request.get("tools") or ()
    return NOT_PLAIN.isdisjoint(request) and all(len(tool) == 2 and "function" in tool for tool in tools)


def write(request: Request, adaptations: Adaptations) -> Request:
    request, can = fit(request, adaptations), adaptations.capabilities
    note_foreign_parameters(request, adaptations)
    for message in request["messages"]:
        kept_steps(message, adaptations)
    body = without_provider_extras(request)
    if can.output_cap and any(name in body for name in OUTPUT_CAPS if name != can.output_cap):
        body[can.output_cap] = adaptations.take_output_cap(body)
        adaptations.note(f"the output cap was sent as {can.output_cap}")
    body["messages"] = _with_images_after_results(body["messages"], adaptations)
    if can.thought_signatures:
        body["messages"] = [_signed(message, adaptations) for message in body["messages"]]
    return body


def _with_images_after_results(messages: list[Message], adaptations: Adaptations) -> list[Message]:
    """Move images from tool results, which hold only text here, to a user message after their unbroken batch."""
    written: list[Message] = []
    for are_results, run in groupby(messages, lambda message: message["role"] == "tool"):
        together = list(run)
        images = [part for each in together if are_results for part in parts_of(each) if part["type"] != "text"]
        if images:
            adaptations.note("images in tool results were moved to a user message")
            together = [*(each | {"content": text_of(each)} for each in together), {"role": "user", "content": images}]
        written += together
    return written


def _signed(message: Message, adaptations: Adaptations) -> Message:
    """Give a batch's first call a placeholder thought signature if it has none. The other calls need none."""
    calls = message.get("tool_calls")
    if not calls or calls[0].get("extra_content"):
        return message
    adaptations.note("tool calls were given a placeholder thought signature")
    return message | {"tool_calls": [calls[0] | {"extra_content": UNSIGNED}, *calls[1:]]}
