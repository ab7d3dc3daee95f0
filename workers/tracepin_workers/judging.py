"""One question to the judge."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from tracepin.checks.quoting import size
from tracepin.checks.rubric import Judge, Judgement, Question, Ruling, Side, read_judgement, read_ruling
from tracepin.runs import JUDGE
from tracepin.suites.cases import Case, ToolSequence
from tracepin.wire.chat import text_of
from tracepin_workers.caller import Caller
from tracepin_workers.providers.faults import OVERFLOWED, Refused, Stubborn

__all__ = ["Ruling", "ask_criterion", "ask_judge"]

T = TypeVar("T", Judgement, Ruling)

ATTEMPTS = 4
LEAST_DATA_BYTES = 1000  # a ruling on less would mean nothing

PARTIAL = " (Part of the answer was cut to fit the judge's context.)"


async def ask_judge(
    caller: Caller, judge: Judge, case: Case, answer: str, reference: str, topic: str, shown_as: Side
) -> Judgement:
    first, second = (answer, reference) if shown_as == "A" else (reference, answer)
    read = partial(read_judgement, shown_as=shown_as)
    return await _ask(caller, judge, topic, partial(judge.comparison, case, first, second), read)


async def ask_criterion(
    caller: Caller, judge: Judge, case: Case, criterion: str, tools: ToolSequence, answer: str | None, topic: str
) -> Ruling:
    return await _ask(caller, judge, topic, partial(judge.criterion, case, criterion, tools, answer), read_ruling)


async def _ask(
    caller: Caller, judge: Judge, topic: str, fit: Callable[[int], Question], read: Callable[[str, str], T | None]
) -> T:
    question, unreadable = fit(judge.room_bytes), 0
    while unreadable < ATTEMPTS:
        reply = await caller.ask(topic, JUDGE, judge.provider, question.request)
        if reply.error:
            if OVERFLOWED not in reply.error or (halved := _halved(question, fit)) is None:
                raise Refused(f"the judge {judge.model} could not take the case: {reply.error}")
            question = halved
        elif found := read(text_of(reply.message), question.data):
            found.reason += PARTIAL if question.is_partial else ""
            return found
        else:
            caller.forget(topic)
            unreadable += 1
    raise Stubborn(
        f"the judge {judge.model} gave no readable judgement in {ATTEMPTS} attempts; "
        "set judge.model to one that follows a JSON schema"
    )


def _halved(question: Question, fit: Callable[[int], Question]) -> Question | None:
    data_bytes = len(question.data.encode()) // 2
    if data_bytes < LEAST_DATA_BYTES:
        return None
    smaller = fit(size(question.request["messages"][0]) + data_bytes)
    return smaller if len(smaller.data) < len(question.data) else None
