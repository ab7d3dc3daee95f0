"""One question to the judge."""

from tracepin.checks.rubric import Judge, Judgement, Side, read_judgement
from tracepin.runs import JUDGE
from tracepin.suites.cases import Case
from tracepin.wire.chat import text_of
from tracepin_workers.caller import Caller
from tracepin_workers.providers.faults import Refused, Stubborn

ATTEMPTS = 4


async def ask_judge(
    caller: Caller, judge: Judge, case: Case, answer: str, reference: str, topic: str, shown_as: Side
) -> Judgement:
    request = judge.request(case, *((answer, reference) if shown_as == "A" else (reference, answer)))
    for _ in range(ATTEMPTS):
        reply = await caller.ask(topic, JUDGE, judge.provider, request)
        if reply.error:
            raise Refused(f"the judge {judge.model} could not take the case: {reply.error}")
        if judgement := read_judgement(text_of(reply.message), shown_as):
            return judgement
        caller.forget(topic)
    raise Stubborn(
        f"the judge {judge.model} gave no readable judgement in {ATTEMPTS} attempts; "
        "set judge.model to one that follows a JSON schema"
    )
