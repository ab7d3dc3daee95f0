"""A trace, as it is stored and exported, and the turns that its calls make up."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from msgspec import Struct

from tracepin.model.chat import Message, Request, Usage, text_of
from tracepin.model.gaps import sentences_of

# These keys of an agent's `state` tell a replay that the reference includes a framework's steps, such as handoffs.
HOLDS_STEPS = "holds_steps"
FROM_MODEL_CALLS = "from_model_calls"  # It has every call as the model wrote it, even one that gives the output.
VARIABLES_KEY = "template_variables"  # It is the recorder's label, and the metadata key in any other log.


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
    arguments: dict[str, Any] = {}  # its other arguments, by name
    state: dict[str, Any] = {}  # what each framework needs in a replay, such as a thread's earlier turns
    framework_tools: list[str] = []  # tools that a framework provides, such as an MCP server's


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
    handoff: str | None = None  # the id of the tool call by which another agent handed over, just before this call
    variables: dict[str, Any] = {}  # what its prompt's template was filled in with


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


@dataclass
class Turn:
    number: int  # counted from 1 within its trace
    calls: list[Call]  # the answered ones
    had_failed_call: bool = False
    usage: Usage | None = None
    latency_ms: float | None = None

    @property
    def responses(self) -> list[Message]:
        return [call.response for call in self.calls if call.response]

    @property
    def gaps(self) -> list[str]:
        return sentences_of(gap for call in self.calls for gap in call.gaps)


def turns_of(trace: Trace) -> list[Turn]:
    chains: list[Turn] = []
    unanswered: list[Turn] = []  # the chains that ended on a tool call
    failed: list[Call] = []
    for call in trace.calls:
        turn = next((turn for turn in reversed(unanswered) if _follows(turn.calls[-1], call)), None)
        if call.error is not None:
            failed.append(call)
            if turn:
                turn.had_failed_call = True
            continue
        if turn:
            turn.calls.append(call)
            unanswered = [other for other in unanswered if other is not turn]
        else:
            retried = any(earlier.request["messages"] == call.request["messages"] for earlier in failed)
            chains.append(turn := Turn(0, [call], retried))
        # An agent may return to ask for a tool's approval, and the run that resumes it is a turn of its own.
        if call.response and call.response.get("tool_calls") and not call.agent_run:
            unanswered.append(turn)

    turns = [turn for turn in chains if turn.gaps or _answers_a_user(turn.calls[0])]
    for number, turn in enumerate(turns, 1):
        turn.number = number
        _add_totals(turn, trace if len(chains) == 1 else None)
    return turns


def _answers_a_user(call: Call) -> bool:
    history = call.request["messages"]
    return history[-1]["role"] != "assistant" and any(message["role"] == "user" for message in history)


def _follows(earlier: Call, later: Call) -> bool:
    if later.handoff and earlier.response:
        return any(call["id"] == later.handoff for call in earlier.response["tool_calls"])
    return continues(earlier, later)


def continues(earlier: Call, later: Call) -> bool:
    """Whether the same agent went on from `earlier` with nothing new but its tools' results."""
    before, after = earlier.request["messages"], later.request["messages"]
    added = added_messages(earlier, later)
    if earlier.response is None or len(added) < 2:
        return False
    said, *results = added
    before = before[: len(after) - len(added)]
    return (
        all(message["role"] == "tool" for message in results)
        and _called(said) == _called(earlier.response)
        and all(one == other or gist_of(one) == gist_of(other) for one, other in zip(before, after, strict=False))
        and all(earlier.request.get(key) == later.request.get(key) for key in ("model", "tools"))
    )


def added_messages(earlier: Call, later: Call) -> list[Message]:
    """Give the messages that a later call has beyond an earlier one's."""
    before, after = earlier.request["messages"], later.request["messages"]
    added: list[Message] = after[len(before) :]
    # A handoff may nest the history in an assistant's message, which the Responses API runs together with the reply.
    if earlier.handoff and earlier.response and added and added[0]["role"] == "tool":
        return [earlier.response, *added]
    return added


def gist_of(message: Message) -> tuple[str, ...]:
    """Give the parts of a message that stay the same when it is resent with other cache marks or spelling."""
    return message["role"], text_of(message), *(call["id"] for call in message.get("tool_calls") or ())


def _called(message: Message) -> list[str]:
    return [call["function"]["name"] for call in message.get("tool_calls") or ()]


def _add_totals(turn: Turn, whole: Trace | None) -> None:
    """Sum the calls' figures. A trace's own totals serve only when the turn is all of it."""
    times = [call.latency_ms for call in turn.calls if call.latency_ms is not None]
    usages = [call.usage for call in turn.calls if call.usage]
    if whole:
        turn.latency_ms, turn.usage = whole.latency_ms, whole.usage
    if len(times) == len(turn.calls):
        turn.latency_ms = sum(times)
    if len(usages) == len(turn.calls):
        turn.usage = Usage(sum(usage.input_tokens for usage in usages), sum(usage.output_tokens for usage in usages))
