"""Read a span's input and output where they are only text. This is the last resort."""

import re
from typing import Any

from tracepin.model.chat import Message, read_role
from tracepin.model.gaps import GapKind
from tracepin.traces.spans.limits import is_cut
from tracepin.traces.spans.span import as_text, parsed
from tracepin.traces.spans.span_record import SpanRecord

# OpenLIT and LangChain write a conversation as one text, in which each message opens a line with its role.
SPEAKER = re.compile(r"(?:\A|\n)(system|developer|user|human|assistant|ai|model|tool|function):[ \n]", re.IGNORECASE)
INITIALS = {"system": "s", "developer": "s", "user": "u", "assistant": "a", "tool": "t"}
# In any other order, a message may be quoting a dialogue, and nothing tells where it ends.
SURE_ORDER = re.compile(r"s+u(at+|au)*|u(at+)*")
FLATTENED_PARTS = ("text: ", "image_url: ", "[{'")
NO_TEXT = ("None", "null")
# Python's rendering of messages, or of an SDK's object.
RENDERED_OBJECT = re.compile(
    r"\[*\{'(role|messages|choices)': |\[*\w*(Message|Completion|Response|Result)\w*\(\w+=|(role|content)=['\"<]"
)
ENVELOPE_KEYS = {"candidates", "generations", "toolCalls", "finish_reason", "finishReason", "stop_reason"}


def read_plain(given: Any, made: Any) -> SpanRecord:
    """Read unstructured input as the user's message or as a transcript, and the output as the answer."""
    text = parsed(given)
    record = read_prompt(text) if isinstance(text, str) and text and not is_cut(text) else SpanRecord()
    if made in (None, "") or is_cut(made) or (record.flattened and made in NO_TEXT):
        return record
    answer = parsed(made)
    if not _is_envelope(answer):
        record.response = {"role": "assistant", "content": answer if isinstance(answer, str) else as_text(made)}
    return record


def _is_envelope(answer: Any) -> bool:
    """Say whether an output that no reader knew is a wrapper around the answer, and not the answer."""
    if isinstance(answer, dict):
        return not ENVELOPE_KEYS.isdisjoint(answer)
    return isinstance(answer, str) and bool(RENDERED_OBJECT.match(answer))


def read_prompt(text: str) -> SpanRecord:
    """Read a text as the user's message, unless it is a whole conversation."""
    as_one = [{"role": "user", "content": text}]
    if not (_is_transcript(text) or RENDERED_OBJECT.match(text)):
        return SpanRecord(messages=as_one)
    if messages := _transcript(text):
        return SpanRecord(messages=messages, flattened=True)
    return SpanRecord(messages=as_one, flattened=True, gaps=[GapKind.FLATTENED_HISTORY.gap()])


def _is_transcript(text: str) -> bool:
    """Tell a transcript from a question that happens to open with a label, such as "Model: X200"."""
    opening = SPEAKER.match(text)
    if opening is None:
        return False
    return INITIALS[read_role(opening[1])] in "su" or bool(SPEAKER.search(text, opening.end()))


def _transcript(text: str) -> list[Message] | None:
    before, *pieces = SPEAKER.split(text)
    roles, texts = [read_role(name) for name in pieces[::2]], pieces[1::2]
    order = "".join(INITIALS[role] for role in roles)
    if before or not SURE_ORDER.fullmatch(order) or any(each.startswith(FLATTENED_PARTS) for each in texts):
        return None
    return [
        {"role": role, "content": "" if role == "assistant" and said in NO_TEXT else said}
        for role, said in zip(roles, texts, strict=True)
    ]
