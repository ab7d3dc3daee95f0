"""Chain a trace's calls into turns: an input, and the tool calls and answer that followed."""

from dataclasses import dataclass

from tracepin.model.chat import Message, Usage, text_of
from tracepin.model.gaps import sentences_of
from tracepin.model.trace import Call, Trace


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
        turn = next((turn for turn in reversed(unanswered) if _continues(turn.calls[-1], call)), None)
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
        if call.response and call.response.get("tool_calls"):
            unanswered.append(turn)

    turns = [turn for turn in chains if turn.gaps or _answers_a_user(turn.calls[0])]
    for number, turn in enumerate(turns, 1):
        turn.number = number
        _add_totals(turn, trace if len(chains) == 1 else None)
    return turns


def _answers_a_user(call: Call) -> bool:
    history = call.request["messages"]
    return history[-1]["role"] != "assistant" and any(message["role"] == "user" for message in history)


def _continues(earlier: Call, later: Call) -> bool:
    """Whether the same agent went on from `earlier` with nothing new but its tools' results."""
    before, after = earlier.request["messages"], later.request["messages"]
    if earlier.response is None or len(after) < len(before) + 2:
        return False
    said, *results = after[len(before) :]
    return (
        all(message["role"] == "tool" for message in results)
        and _called(said) == _called(earlier.response)
        and all(one == other or gist_of(one) == gist_of(other) for one, other in zip(before, after, strict=False))
        and all(earlier.request.get(key) == later.request.get(key) for key in ("model", "tools"))
    )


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
