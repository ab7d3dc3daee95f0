"""A trace, as it is stored and exported."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from tracepin.model.chat import Message, Request, Usage
from tracepin.model.gaps import sentences_of

SCHEMA_VERSION = 1


class ToolRun(Struct, omit_defaults=True):
    """One call of a function under `@tracepin.tool`."""

    name: str
    arguments: dict[str, Any]
    result: Any = None  # or the message of what it raised
    raised: str | None = None
    started_s: float = 0
    ended_s: float = 0


class AgentRun(Struct, omit_defaults=True):
    """One call of a function under `@tracepin.agent`: what the app's own code was given, did and answered."""

    input: Any
    history: Any = None
    context: Any = None
    time: datetime | None = None
    answer: str = ""
    tools: list[ToolRun] = []


class Call(Struct, omit_defaults=True):
    request: Request
    response: Message | None
    error: str | None = None
    served_model: str | None = None
    finish_reason: str | None = None
    usage: Usage | None = None
    latency_ms: float | None = None
    gaps: list[str] = []  # each with its kind; see `model/gaps.py`
    inner: bool = False  # made inside an agent run
    agent_run: AgentRun | None = None  # on the last call of one


class Trace(Struct, omit_defaults=True):
    """One recorded conversation. `usage` and `latency_ms` are totals, for logs that give none for single calls."""

    id: str
    calls: list[Call]
    started_at: datetime | None = None
    metadata: dict[str, Any] = {}
    usage: Usage | None = None
    latency_ms: float | None = None
    notes: list[str] = []
    source: str | None = None  # the format or instrumentation that it came from
    partial: bool = False  # one call of a request log, still to be chained to the others by its history
    redacted: str | None = None  # the mark of the redactor that it has been through

    @property
    def gaps(self) -> list[str]:
        return sentences_of(gap for call in self.calls for gap in call.gaps)
