"""Find the losses that a producer did not report, by checking a call's content and its figures against each other.

These checks know no producer, so they also catch those that tracepin has never met.
"""

import re
import string
from collections.abc import Iterator
from typing import Any

from tracepin import codec
from tracepin.apis.reading import as_parts
from tracepin.model.chat import PROVIDER_EXTRAS, UNREAD, Message, asks_for_tools, text_of
from tracepin.model.gaps import GapKind
from tracepin.model.trace import Call, Trace
from tracepin.traces.mending import distinct_messages
from tracepin.traces.placeholders import SDK_OBJECT, ends_with_cut_mark, is_placeholder, marked_loss
from tracepin.traces.spans.limits import shared_length
from tracepin.traces.spans.messages import LOST_PART

# The parts that Chat Completions and its compatible servers take. Each has its content under the name of its type.
SENDABLE_PARTS = (
    *("text", "refusal", "image_url", "input_audio", "file"),
    *("audio_url", "video_url", "document_url", "thinking"),
)
ATTACHMENT_KEYS = frozenset(("images", "attachments", "experimental_attachments", "files", "audios", "videos"))
IMAGE_ADDRESS = re.compile(r"(https?|gs|s3|file)://|data:[^,]*,(?!__|\[|<\w+>|\.\.\.).|[A-Za-z0-9+/]{200}")
ELLIPSES = ("...", "…")
SAME_LENGTH_NOTE = "several texts have exactly {:,} characters, so a limit on length may have cut them short"

# The bound on tokens is about twice the true count for prose, and above it for digits, base64 and any script.
PROSE_BYTES = (string.ascii_lowercase + " ").encode()
TOKENS_A_PROSE_BYTE, TOKENS_ANOTHER_BYTE = 0.5, 1.2
HIDDEN_PROMPT_TOKENS = 750  # Some providers put a prompt of their own before every request.
TOOL_PROMPT_TOKENS = 500  # They add more to explain tools or a schema.
SEARCHING_MODEL = re.compile(r"search|sonar|online|compound", re.IGNORECASE)
SEARCH_KEYS = frozenset((UNREAD, "web_search_options", "search_parameters", "data_sources", "plugins"))
MAX_TOKENS_OF_AN_EMPTY_REPLY = 20


def mark_losses(trace: Trace) -> None:
    """Add to each call the gaps that its content and figures show. A message that calls share is checked once."""
    messages = distinct_messages(trace)
    losses = {id(message): loss for message in messages if (loss := _loss_in(message))}
    losses |= dict.fromkeys(map(id, _cut_to_one_length(messages, trace)), GapKind.CUT_HISTORY)
    tools = {id(call.request.get("tools")): call.request.get("tools") for call in trace.calls}
    losses |= {key: GapKind.CUT_TOOLS for key, each in tools.items() if _is_marked(each)}
    bounds: dict[int, float] = {}
    written_tokens = 0
    for earlier, call in zip([None, *trace.calls], trace.calls, strict=False):
        kinds = list(_losses_of(call, losses)) if losses else []
        if _belies_finish_reason(call):
            kinds.append(GapKind.UNMATCHED_FINISH_REASON)
        # Any other gap says better what is missing.
        if not (kinds or call.gaps) and (
            _has_unexplained_tokens(call, bounds, written_tokens) or (earlier and _hides_a_step(earlier, call))
        ):
            kinds.append(GapKind.UNEXPLAINED_TOKENS)
        if kinds:
            call.gaps = list(dict.fromkeys([*call.gaps, *(kind.gap() for kind in kinds)]))
        written_tokens += call.usage.output_tokens if call.usage else 0


def _losses_of(call: Call, losses: dict[int, GapKind]) -> Iterator[GapKind]:
    sent = [*call.request["messages"], call.request.get("tools")]
    yield from filter(None, map(losses.get, map(id, sent)))
    if loss := losses.get(id(call.response)):
        in_response = {GapKind.CUT_HISTORY: GapKind.CUT_RESPONSE, GapKind.LOST_ATTACHMENT: GapKind.UNREADABLE_PART}
        yield in_response.get(loss, loss)


def _is_marked(tools: Any) -> bool:
    return bool(tools and marked_loss(codec.encode(tools), GapKind.CUT_TOOLS))


def _loss_in(message: Message) -> GapKind | None:
    content = message.get("content")
    if loss := marked_loss(codec.encode(message), GapKind.CUT_HISTORY):
        return loss
    if not ATTACHMENT_KEYS.isdisjoint(message) and any(map(message.get, ATTACHMENT_KEYS)):
        return GapKind.LOST_ATTACHMENT
    if isinstance(content, list) and (loss := next(filter(None, map(_loss_in_part, content)), None)):
        return loss
    if not content and any(message.get(key) for key in ("parts", "blocks", "contents", "text", "value")):
        return GapKind.UNREADABLE_PART
    if _has_sdk_object(message):
        return GapKind.UNREADABLE_PART
    text = text_of(message)
    arguments = (call["function"]["arguments"] for call in message.get("tool_calls") or ())
    if is_placeholder(text) or any(map(is_placeholder, arguments)):
        return GapKind.PLACEHOLDER
    # Apps often shorten a tool's result themselves, and then the model saw the mark too.
    return GapKind.CUT_HISTORY if message["role"] != "tool" and ends_with_cut_mark(text) else None


def _has_sdk_object(message: Message) -> bool:
    """Say whether a reply was logged as Python renders it. A user or a tool may really have sent such a text."""
    parts = as_parts(message.get("content")) if message["role"] == "assistant" else ()
    return any(SDK_OBJECT.fullmatch(str(part.get("text"))) for part in parts)


def _loss_in_part(part: dict[str, Any]) -> GapKind | None:
    kind = part["type"]
    if kind == LOST_PART:
        return GapKind.LOST_ATTACHMENT
    if kind not in SENDABLE_PARTS or part.get(kind) is None:
        return GapKind.UNREADABLE_PART
    content = part[kind]
    values = content.values() if isinstance(content, dict) else [content]
    if any(isinstance(value, str) and is_placeholder(value) for value in values):
        return GapKind.PLACEHOLDER if kind == "text" else GapKind.LOST_ATTACHMENT
    if kind == "image_url":
        url = str(content.get("url")) if isinstance(content, dict) else ""
        if not IMAGE_ADDRESS.match(url) or url.endswith(ELLIPSES) or ends_with_cut_mark(url):
            return GapKind.LOST_ATTACHMENT
    return None


def _cut_to_one_length(messages: list[Message], trace: Trace) -> list[Message]:
    """Give the messages that a logger cut to one length and ended with dots. With no dots, it only gets a note."""
    texts = [text_of(message) for message in messages]
    if not (length := shared_length(texts)):
        return []
    longest = [message for message, text in zip(messages, texts, strict=True) if len(text) == length]
    if all(message["role"] == "tool" for message in longest):
        return []
    if all(text_of(message).endswith(ELLIPSES) for message in longest):
        return longest
    note = SAME_LENGTH_NOTE.format(length)
    if note not in trace.notes and not trace.gaps:
        trace.notes = [*trace.notes, note]
    return []


def _belies_finish_reason(call: Call) -> bool:
    """Say whether a response lacks the tool calls, or the text, that its call is said to have ended with."""
    response, usage = call.response, call.usage
    if not response or response.get("tool_calls") or _has_provider_steps(response):
        return False
    if asks_for_tools(call.finish_reason):
        return True
    is_empty = not any(value for key, value in response.items() if key != "role")
    shown_tokens = usage.output_tokens - usage.reasoning_tokens if usage else 0
    return is_empty and call.finish_reason == "stop" and shown_tokens > MAX_TOKENS_OF_AN_EMPTY_REPLY


def _has_unexplained_tokens(call: Call, bounds: dict[int, float], written_tokens: int) -> bool:
    """Say whether the provider counted far more input than the request could hold.

    `bounds` remembers the bounds of shared parts. Reasoning that earlier calls wrote may come back as input unseen,
    so their `written_tokens` are allowed for.
    """
    if call.usage is None:
        return False
    request = call.request
    # Producers disagree on whether cached tokens are part of the input, and some count them twice.
    cached = call.usage.cached_tokens + call.usage.cache_write_tokens
    tokens = max(call.usage.input_tokens - cached, cached) - HIDDEN_PROMPT_TOKENS - written_tokens
    if tokens <= 0 or _may_fetch_input(call):
        return False
    settings = {key: value for key, value in request.items() if key not in ("messages", "tools")}
    bound = _token_bound(settings) + (TOOL_PROMPT_TOKENS if request.keys() & {"tools", "response_format"} else 0)
    for part in (request.get("tools"), *request["messages"]):
        if id(part) not in bounds:
            bounds[id(part)] = float("inf") if isinstance(part, dict) and _is_opaque(part) else _token_bound(part)
        bound += bounds[id(part)]
    return tokens > bound


def _hides_a_step(earlier: Call, call: Call) -> bool:
    """Say whether a call shows the same request as the tool call before it, although its input grew by that step."""
    before, after, step = earlier.usage, call.usage, earlier.response
    if not (before and after and step and (step.get("tool_calls") or _has_sdk_object(step))):
        return False
    # Some producers count cached tokens twice, so those are no sign of growth.
    growth = after.input_tokens - before.input_tokens - max(after.cached_tokens - before.cached_tokens, 0)
    has_grown = growth >= before.output_tokens - before.reasoning_tokens > 0
    return has_grown and call.request == earlier.request and not _may_fetch_input(call)


def _token_bound(value: Any) -> float:
    data = codec.encode(value)
    other = len(data.translate(None, PROSE_BYTES))
    return TOKENS_ANOTHER_BYTE * other + TOKENS_A_PROSE_BYTE * (len(data) - other)


def _may_fetch_input(call: Call) -> bool:
    """Say whether the provider may have added input of its own, such as the pages that it searched."""
    request, response = call.request, call.response or {}
    return (
        not SEARCH_KEYS.isdisjoint(request)
        or any("function" not in tool for tool in request.get("tools") or ())
        or bool(SEARCHING_MODEL.search(f"{request.get('model')} {call.served_model}"))
        or bool(response.get("annotations"))
        or _has_provider_steps(response)
    )


def _is_opaque(message: Message) -> bool:
    """Say whether a message's size tells nothing of its tokens, as with a picture, a sound or a file."""
    content = message.get("content")
    has_media = isinstance(content, list) and any(part["type"] != "text" for part in content)
    return has_media or bool(message.get("audio")) or _has_provider_steps(message)


def _has_provider_steps(message: Message) -> bool:
    extras = (message[key] for key in PROVIDER_EXTRAS if isinstance(message.get(key), dict))
    return any(each.keys() & {"blocks", "items", "parts"} for each in extras)
