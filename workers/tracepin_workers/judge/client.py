"""The client for every question to the judge: in runs, for snapshots, and in its own calibration."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from tracepin.checks.quoting import size
from tracepin.checks.rubric import Pair, Question, comparison_question, criterion_question, read_judgement, read_ruling
from tracepin.model.case import Case, ToolSequence
from tracepin.model.chat import text_of
from tracepin.model.judge import Judge, Judgement, Ruling, Side, in_both_orders
from tracepin.model.run import JUDGE
from tracepin_workers.caller import Caller
from tracepin_workers.providers.faults import Refused, RetriesExhausted
from tracepin_workers.providers.truncation import REMEDY, has_size_of_a_cut, was_truncated
from tracepin_workers.replay.transcript import input_length

T = TypeVar("T", Judgement, Ruling)

MAX_ATTEMPTS = 4
MIN_DATA_BYTES = 1000  # A ruling on less would mean nothing.

PARTIAL = " (Part of the answer was cut to fit the judge's context.)"


class JudgeClient:
    """Asks the judge. Every method raises `Refused` if it will not take the question, or gives no readable reply.

    A topic names one question, so that a resumed job does not pay for it twice.
    """

    def __init__(self, judge: Judge, caller: Caller) -> None:
        self._judge, self._caller = judge, caller

    @property
    def served_model(self) -> str | None:
        return self._caller.served_model

    async def compare(self, pair: Pair, topic: str, shown_as: Side) -> Judgement:
        """Ask in one order. That is enough to flag a case, but not to count toward a regression."""
        question = partial(comparison_question, self._judge, pair, shown_as)
        return await self._ask(topic, question, partial(read_judgement, shown_as=shown_as))

    async def confirm(self, pair: Pair, topic: str, shown_as: Side) -> Judgement:
        """Ask in one order, and unless the sides are equivalent, again with the sides swapped."""
        first = await self.compare(pair, topic, shown_as)
        if first.outcome == "equivalent":
            return first
        return in_both_orders(first, await self.compare(pair, f"{topic} swapped", "B" if shown_as == "A" else "A"))

    async def criterion(self, case: Case, rule: str, tools: ToolSequence, answer: str | None, topic: str) -> Ruling:
        return await self._ask(topic, partial(criterion_question, self._judge, case, rule, tools, answer), read_ruling)

    async def intent(self, case: Case, change: str, tools: ToolSequence, answer: str | None, topic: str) -> Ruling:
        question = partial(criterion_question, self._judge, case, change, tools, answer, is_intent=True)
        return await self._ask(topic, question, read_ruling)

    async def _ask(self, topic: str, fit: Callable[[int], Question], read: Callable[[str, str], T | None]) -> T:
        judge = self._judge
        question, unreadable = fit(judge.room_bytes), 0
        while unreadable < MAX_ATTEMPTS:
            reply = await self._caller.ask(topic, JUDGE, judge.provider, question.request)
            if reply.error:
                if not reply.has_overflowed or (halved := _halved(question, fit)) is None:
                    raise Refused(f"the judge {judge.model} could not take the case: {reply.error}")
                question = halved
            elif has_size_of_a_cut(reply) or was_truncated(question.request, reply, input_length(question.request)):
                if (halved := _halved(question, fit)) is None:
                    raise Refused(f"the server cut the question to fit the context of {judge.model}; {REMEDY}")
                question = halved
            elif found := read(text_of(reply.message), question.data):
                found.reason += PARTIAL if question.is_partial else ""
                return found
            else:
                self._caller.forget(topic)
                unreadable += 1
        raise RetriesExhausted(
            f"the judge {judge.model} gave no readable judgement in {MAX_ATTEMPTS} attempts; "
            "set judge.model to one that follows a JSON schema"
        )


def _halved(question: Question, fit: Callable[[int], Question]) -> Question | None:
    data_bytes = len(question.data.encode()) // 2
    if data_bytes < MIN_DATA_BYTES:
        return None
    smaller = fit(size(question.request["messages"][0]) + data_bytes)
    return smaller if len(smaller.data) < len(question.data) else None
