"""Replay one case on the user's own agent, in as many attempts as it takes to tell its own values from a change."""

import asyncio
from collections import deque
from typing import Any

from tracepin.apis.exchange import read_request
from tracepin.checks.reply_faults import finish_fault
from tracepin.config.project import Config
from tracepin.model.case import Case
from tracepin.model.chat import INSTRUCTION_ROLES, Reply, Request, ShapeError, declined_as, text_of
from tracepin.model.replay import Isolation
from tracepin.model.run import BASELINE, RunSpec
from tracepin.redaction.keys import without_keys
from tracepin_workers.agents.attempt import AgentJob, AgentRunner, Attempt, PaidReply
from tracepin_workers.agents.own_values import OwnValues, Question
from tracepin_workers.replay.transcript import Transcript

RUNS_REMEMBERED, MAX_REDOS = 8, 50
CLOCK_TICK_S = 1  # A timestamp in whole seconds must be seen to vary too.


class Agents:
    def __init__(self, config: Config) -> None:
        self._runner = AgentRunner(config)
        self._learnt: deque[tuple[RunSpec, OwnValues, asyncio.Lock]] = deque(maxlen=RUNS_REMEMBERED)

    async def close(self) -> None:
        await self._runner.close()

    async def replay(self, job: AgentJob, arm: int) -> Transcript:
        """Replay a case. If a call differs only by values that are the code's own, learn that, and go on from there."""
        own_values, learning = self._learnt_in(job.spec)
        attempt, redos = await self._runner.run(job, arm, own_values), 0
        while mismatches := attempt.session.mismatches:
            if redos < MAX_REDOS and _is_now_explained(attempt, own_values):
                redos += 1
                replies = attempt.paid[: mismatches[0].replies_before]
                attempt = await self._runner.run(job, arm, own_values, replies)
                continue
            said_by_models = attempt.said_by_models
            asked = (own_values.questions(each.call, each.recorded, said_by_models) for each in mismatches)
            questions: set[Question] = set().union(*asked)
            if not questions:
                break
            if arm == BASELINE or not own_values.needs_own_replies(questions):
                await self._learn(job, own_values, questions, attempt.paid, are_own=arm == BASELINE)
            else:
                async with learning:  # One job pays for what all may need.
                    if questions := own_values.still_open(questions):
                        await self._learn(job, own_values, questions, None, are_own=True)
        return _transcript(job, attempt)

    def _learnt_in(self, spec: RunSpec) -> tuple[OwnValues, asyncio.Lock]:
        """Each run learns for itself, since a target's code may change between runs."""
        if not any(each is spec for each, *_ in self._learnt):
            self._learnt.append((spec, OwnValues(), asyncio.Lock()))
        return next((values, lock) for each, values, lock in self._learnt if each is spec)

    async def _learn(
        self,
        job: AgentJob,
        own_values: OwnValues,
        questions: set[Question],
        replies: list[PaidReply] | None,
        are_own: bool,
    ) -> None:
        """Run the baseline twice on the same model replies. Only with none given does it pay for any."""
        first = await self._runner.run(job, BASELINE, None, replies or [], may_pay=replies is None)
        await asyncio.sleep(CLOCK_TICK_S)
        second = await self._runner.run(job, BASELINE, None, first.paid, may_pay=False)
        sequences = first.session.tools.sequence, second.session.tools.sequence
        own_values.learn(questions, first.recorded_calls, *sequences, first.said_by_models if are_own else None)


def _is_now_explained(attempt: Attempt, own_values: OwnValues) -> bool:
    """Say whether what has been learnt since an attempt would have aligned one of its calls differently."""
    for mismatch in attempt.session.mismatches:
        if own_values.as_recorded(mismatch.call, mismatch.recorded)[0] != mismatch.call:
            return True
        others = (each for each in attempt.recorded_calls if each.name == mismatch.call.name)
        if any(own_values.as_recorded(mismatch.call, other)[0] == other for other in others):
            return True
    return False


def _transcript(job: AgentJob, attempt: Attempt) -> Transcript:
    session, tools, answer = attempt.session, attempt.session.tools, attempt.said.get("answer")
    error, has_crashed = session.error, not session.is_over and not isinstance(answer, str)
    if has_crashed:
        error = f"the agent failed: {attempt.said.get('error') or 'it gave no answer'}"[:500]
    elif not session.is_over:
        error = _last_reply_fault(session.replies[-1], job.case) if session.replies else error
        if not (error or str(answer).strip()) and (job.case.reference.answer or "").strip():
            error = "the agent's answer is empty"
    called = {call.name for step in session.steps for call in step.calls}
    costs = [each.cost for each in attempt.paid]
    return Transcript(
        _instructions_and_tools(session.request),
        session.replies,
        tools.sequence,
        answer=answer if isinstance(answer, str) and not session.is_over else None,
        error=error,
        rejoined=tools.responder.rejoined,
        stopped=tools.responder.stopped,
        input_length=session.input_length,
        cost=None if None in costs else sum(filter(None, costs)),
        unseen_tools=set(job.spec.live_tools) - attempt.info.stubbed_tools - called,
        steps=session.steps,
        has_crashed=has_crashed,
        isolation=Isolation(attempt.info.guard, tuple(attempt.info.allowed)),
        uncompared=sorted(tools.uncompared),
    )


def _last_reply_fault(reply: Reply, case: Case) -> str | None:
    """Give the fault if an agent's last reply was cut off or declined. It may recover from an earlier or empty one."""
    has_ended_badly = reply.finish_reason == "length" or declined_as(reply.message, reply.finish_reason)
    return finish_fault(reply, case) if has_ended_badly else None


def _instructions_and_tools(body: dict[str, Any] | None) -> Request:
    """Take from an agent's request what the judge is shown of it."""
    try:
        request = read_request(body)
    except ShapeError:
        return {"messages": []}
    prompts = (text_of(message) for message in request["messages"] if message["role"] in INSTRUCTION_ROLES)
    messages = [{"role": "system", "content": without_keys(prompt)} for prompt in prompts]
    return {"messages": messages, "tools": request.get("tools", [])}
