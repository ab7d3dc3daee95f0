"""Turn a trace into cases that say how each of its turns went, the failed ones included."""

from collections.abc import Iterator

from tracepin import codec
from tracepin.model.case import Case, Observed, Reference, case_from_turn
from tracepin.model.chat import CHARACTERS_A_TOKEN, REFUSAL, message_length
from tracepin.model.trace import Call, Trace, Turn, turns_of
from tracepin.traces.traits import traits_of

MAX_ERROR_LENGTH = 300


def observed_cases(trace: Trace) -> Iterator[Case | None]:
    """Give a case for each turn, or None for one with a gap. A question that only got errors is a turn here too."""
    turns = turns_of(trace)
    for turn in turns:
        yield None if turn.gaps else _answered(trace, turn)
    asked = [call.request["messages"] for turn in turns for call in turn.calls]
    number = len(turns)
    for call in trace.calls:
        messages = call.request["messages"]
        if call.error is not None and messages and messages[-1]["role"] == "user" and messages not in asked:
            asked.append(messages)
            number += 1
            yield _unanswered(trace, call, number)


def _answered(trace: Trace, turn: Turn) -> Case:
    case, traits = case_from_turn(trace, turn), traits_of(trace, turn)
    reasoning_tokens = sum(call.usage.reasoning_tokens for call in turn.calls if call.usage)
    error = _error_of(case.reference, turn.had_failed_call)
    case.observed = Observed(
        served_model=turn.calls[0].served_model or case.request.get("model"),
        error=error,
        retried_share=(turn.had_failed_call and error is None) / len(turn.calls),
        input_length=sum(len(codec.encode([c.request["messages"], c.request.get("tools")])) for c in turn.calls),
        output_length=sum(map(message_length, turn.responses)) + CHARACTERS_A_TOKEN * reasoning_tokens,
        reasoning_tokens=reasoning_tokens,
        has_failed_tool=traits.erred and not turn.had_failed_call,
        has_bad_feedback=traits.bad_feedback,
    )
    return case


def _error_of(reference: Reference, had_failed_call: bool) -> str | None:
    if reference.answer is None and had_failed_call:
        return "a model call failed, and the turn never got an answer"
    if reference.cut_off:
        return "the answer was cut off at the token limit"
    if reference.declined == REFUSAL:
        return "the model refused to answer"
    if reference.declined:
        return f"the reply ended with the finish reason {reference.declined}"
    return "the reply is empty" if reference.answer is not None and not reference.answer.strip() else None


def _unanswered(trace: Trace, call: Call, number: int) -> Case:
    case = _answered(trace, Turn(number, [Call(call.request, {"role": "assistant", "content": ""})]))
    assert case.observed
    case.reference.answer, case.observed.error = None, f"the call failed: {call.error}"[:MAX_ERROR_LENGTH]
    return case
