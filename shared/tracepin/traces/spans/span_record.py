"""What one span, log record or request-log line tells of a conversation."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from tracepin.model.chat import Message, Usage, instructions_of, text_of
from tracepin.model.trace import Call

Kind = Literal[
    "model",  # a model call, or one instrumentation's view of it
    "logged",  # a line of a request log: a whole call, with nothing to recover
    "message",  # a log record with one message of a call
    "patch",  # a later addition to a span
    "tool",
    "agent",
    "context",  # only metadata
]
READER_VERSION = 2  # Raise it when spans are read or joined differently, so that importing them again takes effect.
CONTENT = ("messages", "tools", "response")
FACTS = ("served_model", "finish_reason", "usage", "latency_ms", "response_id")


class SpanRecord(Struct, omit_defaults=True):
    """What one span says of a call. Content that is None was not recorded, and what `cut` names is only partial."""

    kind: Kind = "model"
    key: str = ""  # the same whenever this span record is sent
    trace_id: str = ""
    span_id: str = ""
    parent_id: str = ""
    start_ns: int = 0
    end_ns: int = 0
    source: str | None = None
    observers: list[str] = []  # digests of the instrumentation that saw it
    messages: list[Message] | None = None
    tools: list[dict[str, Any]] | None = None
    settings: dict[str, Any] = {}  # the model and the decoding parameters
    response: Message | None = None
    error: str | None = None
    served_model: str | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    latency_ms: float | None = None
    response_id: str | None = None
    terse: bool = False  # its history may omit the text that came with tool calls
    flattened: bool = False  # its history was one text
    has_sent_tools: bool = False  # its tools are from the request's own body, so one with only a name had no more
    has_only_instructions: bool = False  # its other messages may come as log records
    reader: int = 0  # the READER_VERSION that it was read by
    cut: list[str] = []
    gaps: list[str] = []
    notes: list[str] = []
    metadata: dict[str, Any] = {}
    redacted: str | None = None
    variables: dict[str, Any] = {}  # of a prompt's template

    def as_call(self) -> Call:
        request = self.settings | {"messages": self.messages or []} | ({"tools": self.tools} if self.tools else {})
        facts = self.served_model, self.finish_reason, self.usage, self.latency_ms
        return Call(request, self.response, self.error, *facts, gaps=list(self.gaps), variables=self.variables)

    def take_content(self, call: Call) -> None:
        self.settings = {key: value for key, value in call.request.items() if key not in CONTENT}
        self.messages, self.tools = call.request["messages"] or None, call.request.get("tools", self.tools)
        self.response, self.error, self.variables = call.response, call.error, call.variables


def combined(views: Sequence[SpanRecord]) -> SpanRecord:
    """Merge views of one call, given the most trusted first. Each part comes from a view that has it whole, if any."""
    # A view with real messages is trusted more than a transcript, if it has as many.
    most = max((len(view.messages or ()) for view in views if not view.flattened), default=0)
    by_content = sorted(views, key=lambda view: view.flattened and len(view.messages or ()) <= most)

    def giver(part: str) -> SpanRecord:
        having = [view for view in by_content if getattr(view, part) is not None]
        having = having or [view for view in views if part in view.cut]
        return min(having, key=lambda view: part in view.cut, default=views[0])

    def known(name: str) -> Any:
        return next((value for view in views if (value := getattr(view, name))), None)

    main, givers = giver("messages"), {part: giver(part) for part in CONTENT}
    whole = replace(main, **{part: getattr(view, part) for part, view in givers.items()})
    whole = replace(whole, **{name: known(name) for name in FACTS})
    whole.cut = [part for part, view in givers.items() if part in view.cut]
    whole.messages = whole.messages and _with_lost_instructions(whole.messages, views)
    whole.has_sent_tools = givers["tools"].has_sent_tools
    whole.variables = known("variables") or {}
    whole.error = None if whole.response else known("error")
    # Views add defaults that were never sent, so the parameters are taken from one alone.
    settings = next((view.settings for view in (main, *views) if view.settings.keys() - {"model"}), {})
    model = next((view.settings["model"] for view in (main, *views) if "model" in view.settings), None)
    whole.settings = settings | ({"model": model} if model else {})
    # A schema is never such a default.
    formats = (each.get("response_format") for each in (settings, *(view.settings for view in views)))
    if schema := next((each for each in formats if isinstance(each, dict) and "json_schema" in each), None):
        whole.settings["response_format"] = schema
    whole.notes = [note for view in views if view is main or view.settings is settings for note in view.notes]
    whole.start_ns = min((view.start_ns for view in views if view.start_ns), default=0)
    whole.end_ns = max(view.end_ns for view in views)
    whole.observers = sorted({observer for view in views for observer in view.observers})
    return whole


def _with_lost_instructions(messages: list[Message], views: Sequence[SpanRecord]) -> list[Message]:
    """Add a system prompt that only another view has. A client may have sent it as the user's first message."""
    whole_views = (view for view in views if "messages" not in view.cut)
    system = instructions_of(message for view in whole_views for message in (view.messages or [])[:1])
    if system is None or instructions_of(messages) or text_of(system) in text_of(messages[0]):
        return messages
    return [system, *messages]
