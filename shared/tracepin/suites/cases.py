"""A case: an input, and the reference that a replay is compared with."""

from datetime import datetime
from itertools import zip_longest
from typing import Any

from msgspec import Struct

from tracepin.traces.schema import Trace
from tracepin.traces.turns import Turn
from tracepin.wire.chat import Message, Request, ToolCall, Usage, text_of, tool_calls_of

ToolSequence = list[list[ToolCall]]  # the batches of parallel calls, in order


class Step(Struct, omit_defaults=True):
    """One recorded batch of tool calls."""

    message: Message
    results: list[Message]  # in the order of the calls; none if the recording ends here
    next_tool_choice: Any = None


class Reference(Struct, omit_defaults=True):
    steps: list[Step]
    answer: str | None  # none when the turn ended on a tool call
    cut_off: bool = False
    usage: Usage | None = None
    latency_ms: float | None = None
    accepted_tools: ToolSequence | None = None  # replaces the steps' calls in the diff; the steps still give results

    def tool_sequence(self) -> ToolSequence:
        if self.accepted_tools is not None:
            return self.accepted_tools
        return [tool_calls_of(step.message) for step in self.steps]


class Case(Struct, omit_defaults=True):
    name: str
    request: Request
    reference: Reference
    trace_id: str | None = None
    recorded_at: datetime | None = None
    metadata: dict[str, Any] = {}
    redacted_with: str | None = None  # which secret its stand-ins were made with
    provider: str | None = None  # set with an accepted model; otherwise the default provider serves the case
    supersedes: str | None = None  # the fingerprint of the configured baseline that an accepted change replaced


def case_name(trace_id: str, turn_number: int) -> str:
    return trace_id if turn_number == 1 else f"{trace_id}#{turn_number}"


def case_from_turn(trace: Trace, turn: Turn) -> Case:
    steps = []
    for call, following in zip_longest(turn.calls, turn.calls[1:]):
        if following:
            message, *results = following.request["messages"][len(call.request["messages"]) :]
            place = {made["id"]: index for index, made in enumerate(message["tool_calls"])}
            results.sort(key=lambda result: place[result["tool_call_id"]])
            steps.append(Step(message, results, following.request.get("tool_choice")))
        elif call.response and call.response.get("tool_calls"):
            steps.append(Step(call.response, []))
    last = turn.responses[-1]
    reference = Reference(
        steps,
        answer=None if last.get("tool_calls") else text_of(last),
        cut_off=turn.calls[-1].finish_reason == "length",
        usage=turn.usage,
        latency_ms=turn.latency_ms,
    )
    name = case_name(trace.id, turn.number)
    secret_id = trace.redacted and trace.redacted.partition("/")[2]
    return Case(name, turn.calls[0].request, reference, trace.id, trace.started_at, trace.metadata, secret_id)
