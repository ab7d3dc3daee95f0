"""Find a trace's gaps, which are the losses that stop a faithful replay."""

from tracepin.model.chat import Message, tool_schemas
from tracepin.model.gaps import GapKind
from tracepin.model.trace import Call, Trace


def mark_gaps(trace: Trace) -> None:
    """Add the gaps that the calls themselves show to those that their reader reported."""
    for call in trace.calls:
        if found := _gaps_of(call):
            call.gaps = list(dict.fromkeys([*call.gaps, *found]))


def _gaps_of(call: Call) -> list[str]:
    history = call.request["messages"]
    gaps = _unpaired(history) if history else [GapKind.NO_HISTORY.sentence()]
    if call.response is None and call.error is None:
        gaps.append(GapKind.NO_RESPONSE.sentence())
    if call.response and (made := call.response.get("tool_calls")):
        defined = set(map(_letters, tool_schemas(call.request)))
        names = (tool_call["function"]["name"] for tool_call in made)
        gaps += [GapKind.UNDEFINED_TOOL.sentence(name) for name in names if _letters(name) not in defined]
    return gaps


def _letters(name: str) -> str:
    """Keep a name's letters and digits. Apps rename `math.sum` to `math_sum` for providers, and models use both."""
    return "".join(filter(str.isalnum, name))


def _unpaired(history: list[Message]) -> list[str]:
    waiting: list[str] = []
    for message in history:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                return [GapKind.RESULT_WITHOUT_CALL.sentence()]
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        elif made := message.get("tool_calls"):
            waiting = [tool_call["id"] for tool_call in made]
    return [GapKind.CALL_WITHOUT_RESULT.sentence()] if waiting else []
