"""The events that the app's threads pass to the recorder's thread."""

import threading
from dataclasses import dataclass, field
from typing import Any

from tracepin.model.trace import AgentRun

Labels = dict[str, Any]  # a trace's metadata; never changed once made

AGENT_RUN_LABEL = "tracepin_agent_run"
OVERHEAD_BYTES = 1000  # roughly what the objects round the bodies take


@dataclass(slots=True)
class Exchange:
    """One attempt at a call. The bodies are the bytes on the wire, which the app cannot change afterwards."""

    labels: Labels
    started_at_s: float
    request: bytes
    response: bytes = b""
    status: int = 0
    error: str | None = None
    latency_ms: float = 0.0
    model: str | None = None  # as the path names it, for a body that does not

    @property
    def size(self) -> int:
        return len(self.request) + len(self.response) + OVERHEAD_BYTES


@dataclass(slots=True)
class Rating:
    session_id: str
    labels: Labels
    size = OVERHEAD_BYTES


@dataclass(slots=True)
class Answered:
    """An agent run has ended. Its calls carry its id as a label."""

    session_id: str
    run_id: str
    run: AgentRun
    size: int


@dataclass(slots=True)
class Flush:
    done: threading.Event = field(default_factory=threading.Event)
    complete: bool = True
