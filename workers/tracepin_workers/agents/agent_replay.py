"""Replay one case on the user's own agent."""

import asyncio
import fnmatch
import time
from collections import deque
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import msgspec

from tracepin import codec
from tracepin.apis.adapter import ModelApi
from tracepin.apis.exchange import read_request
from tracepin.checks.reply_faults import finish_fault
from tracepin.checks.tool_diff import CallComparer
from tracepin.config.project import Config
from tracepin.model.arm import Agent, Arm
from tracepin.model.case import Case
from tracepin.model.chat import INSTRUCTION_ROLES, Reply, Request, ShapeError, declined_as, text_of
from tracepin.model.replay import Isolation
from tracepin.model.run import BASELINE, RunSpec, Unrecorded
from tracepin.redaction.keys import without_keys
from tracepin_workers.agents.gateway import AgentSession, Gateway
from tracepin_workers.agents.own_values import OwnValues, Question
from tracepin_workers.agents.targets import Busy, Target, TargetInfo, Targets
from tracepin_workers.agents.tools import AgentTools
from tracepin_workers.caller import Caller
from tracepin_workers.providers.faults import Misconfigured, Unavailable
from tracepin_workers.replay.transcript import Transcript

WATCH_S, BUSY_WAIT_S, BUSY_PATIENCE_S = 0.5, 0.1, 600
SENT = ("input", "history", "context", "time", "arguments", "state")
RUNS_REMEMBERED = 8
CLOCK_TICK_S = 1  # A timestamp in whole seconds must be seen to vary too.


class PaidReply(NamedTuple):
    request: str  # its fingerprint
    reply: Reply
    cost: float | None


@dataclass
class AgentJob:
    """What every replay of one case by one job needs."""

    spec: RunSpec
    case: Case
    comparer: CallComparer
    caller: Caller


class Attempt(NamedTuple):
    """One run of the agent's code on a case."""

    session: AgentSession
    said: dict[str, Any]
    info: TargetInfo
    paid: list[PaidReply]


class Agents:
    def __init__(self, config: Config) -> None:
        self._config, self._targets, self._gateway = config, Targets(config), Gateway()
        self._learnt: deque[tuple[RunSpec, OwnValues, asyncio.Lock]] = deque(maxlen=RUNS_REMEMBERED)

    async def close(self) -> None:
        await asyncio.gather(self._targets.close(), self._gateway.close())

    async def replay(self, job: AgentJob, arm: int) -> Transcript:
        """Replay a case. If a call differs only by values that are the code's own, learn that, and go on from there."""
        own_values, learning = self._learnt_in(job.spec)
        reused: list[PaidReply] = []
        while True:
            known = own_values.known
            attempt = await self._attempt(job, arm, own_values, job.spec.unrecorded, reused)
            if not attempt.session.mismatches:
                break
            said = _said_by_models(attempt)
            asked = (own_values.questions(each.call, each.recorded, said) for each in attempt.session.mismatches)
            questions: set[Question] = set().union(*asked)
            reused = attempt.paid[: attempt.session.mismatches[0].replies_before]
            async with learning:
                if own_values.known == known and (questions := own_values.still_open(questions)):
                    await self._learn(job, own_values, questions, reused if arm == BASELINE else [])
            if own_values.known == known:
                break
        return _transcript(job, attempt)

    def _learnt_in(self, spec: RunSpec) -> tuple[OwnValues, asyncio.Lock]:
        """Each run learns for itself, since a target's code may change between runs."""
        if not any(each is spec for each, *_ in self._learnt):
            self._learnt.append((spec, OwnValues(), asyncio.Lock()))
        return next((values, lock) for each, values, lock in self._learnt if each is spec)

    async def _learn(
        self, job: AgentJob, own_values: OwnValues, questions: set[Question], reused: list[PaidReply]
    ) -> None:
        """Run the baseline twice on the same model replies, past any call that differs. The second run is free."""
        first = await self._attempt(job, BASELINE, OwnValues(), "rejoin", reused, is_trial=True)
        await asyncio.sleep(CLOCK_TICK_S)
        second = await self._attempt(job, BASELINE, OwnValues(), "rejoin", first.paid, is_trial=True)
        recorded = [each.call for each in first.session.tools.responder.recorded]
        sequences = first.session.tools.sequence, second.session.tools.sequence
        own_values.learn(questions, recorded, *sequences, _said_by_models(first))

    async def _attempt(
        self,
        job: AgentJob,
        arm: int,
        own_values: OwnValues,
        unrecorded: Unrecorded,
        reused: list[PaidReply],
        is_trial: bool = False,
    ) -> Attempt:
        """Run the agent once. Its first model calls get the `reused` replies. In a trial, no live tool runs."""
        spec, agent, given = job.spec, job.spec.arms[arm].agent, job.case.agent
        assert agent
        assert given
        target = await self._targets.of(agent)
        await self._gateway.start()
        paid: list[PaidReply] = []
        async with target.room:
            info = await target.describe()
            _check_tools(spec, agent, info.stubbed_tools)
            session = AgentSession(
                AgentTools(job.case, job.comparer, () if is_trial else spec.live_tools, unrecorded, own_values),
                info.stubbed_tools | set(spec.live_tools),
                spec.live_tools,
                _overrides(spec.arms[arm]),
                partial(self._relay, job, arm, list(reused), paid),
            )
            case = {name: value for name, value in msgspec.structs.asdict(given).items() if name in SENT}
            with self._gateway.open_for(session) as addresses:
                said = await self._send_case(target, case | addresses, session)
        if session.fault:
            raise session.fault
        return Attempt(session, said, info, paid)

    async def _send_case(self, target: Target, case: dict[str, Any], session: AgentSession) -> dict[str, Any]:
        """Send a case to the target. Only the agent's own silence times out, not a provider's or the limiter's."""
        timeout_s, give_up_at = self._config.replay.timeout_s, time.monotonic() + BUSY_PATIENCE_S
        while time.monotonic() < give_up_at:
            session.heard_at, replying = time.monotonic(), asyncio.create_task(target.replay(case))
            try:
                while (await asyncio.wait([replying], timeout=WATCH_S))[1]:
                    if not session.waiting and time.monotonic() - session.heard_at > timeout_s:
                        return {"error": f"it was silent for {timeout_s:g} s"}
                return replying.result()
            except Busy:
                await asyncio.sleep(BUSY_WAIT_S)
            finally:
                replying.cancel()
        raise Unavailable(f"the target {target.name} stays busy; give it more processes")

    async def _relay(
        self,
        job: AgentJob,
        arm: int,
        reused: list[PaidReply],
        paid: list[PaidReply],
        api: ModelApi,
        body: dict[str, Any],
    ) -> Reply:
        if not isinstance(body.get("model"), str):
            raise Misconfigured("the agent made a call that names no model; give --model")
        # Replies go by the request's content, since an agent need not ask in the same order each time.
        request = codec.fingerprint(body)
        if reused:
            place = next((place for place, each in enumerate(reused) if each.request == request), 0)
            paid.append(reused.pop(place))
        else:
            provider = self._provider(job.spec.arms[arm].provider, api)
            reply = await job.caller.relay(f"arm {arm} {request}", arm, provider, api, body)
            paid.append(PaidReply(request, reply, job.caller.cost_of(provider, body["model"], reply.usage)))
        return paid[-1].reply

    def _provider(self, preferred: str, api: ModelApi) -> str:
        """Choose the arm's provider, or else the first that speaks the agent's API, as calls are not translated."""
        for name in (preferred, *self._config.providers, api.vendor):
            if (settings := self._config.provider(name)) and settings.adapter.vendor == api.vendor:
                return name
        raise Misconfigured(f"the agent speaks {api.name}, and no provider does; configure one")


def _check_tools(spec: RunSpec, agent: Agent, stubbed: set[str]) -> None:
    """Refuse an agent in which a recorded tool is neither stubbed nor `--live`, or an asserted one is missing."""
    if real := sorted(set(spec.recorded_tools) - stubbed - set(spec.live_tools) - set(spec.framework_tools)):
        raise Misconfigured(
            f"{agent.label} does not stub {', '.join(real)}, so a replay could run it for real; "
            "decorate it with @tracepin.tool, or allow it with --live"
        )
    for tool in spec.asserted_tools:
        if (
            not fnmatch.filter({*stubbed, *spec.live_tools, *spec.framework_tools}, tool)
            and agent == spec.arms[-1].agent
        ):
            raise Misconfigured(f"an assertion names the tool {tool}, which {agent.label} lacks; check its name")


def _transcript(job: AgentJob, attempt: Attempt) -> Transcript:
    session, tools, answer = attempt.session, attempt.session.tools, attempt.said.get("answer")
    error, has_crashed = session.error, not session.is_over and not isinstance(answer, str)
    if has_crashed:
        error = f"the agent failed: {attempt.said.get('error') or 'it gave no answer'}"[:500]
    elif session.replies and not session.is_over:
        error = _last_reply_fault(session.replies[-1], job.case)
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


def _said_by_models(attempt: Attempt) -> str:
    return codec.encode_text([step.said for step in attempt.session.steps])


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


def _overrides(arm: Arm) -> dict[str, Any]:
    model = arm.change.model or arm.production.model
    return arm.production.parameters | arm.change.parameters | ({"model": model} if model else {})
