"""Replay one case on the user's own agent."""

import asyncio
import fnmatch
import time
from functools import partial
from typing import Any

from tracepin import codec
from tracepin.apis.adapter import ModelApi
from tracepin.apis.exchange import read_request
from tracepin.checks.reply_faults import finish_fault
from tracepin.checks.tool_diff import CallComparer
from tracepin.config.project import Config
from tracepin.model.arm import Agent, Arm
from tracepin.model.case import Case
from tracepin.model.chat import INSTRUCTION_ROLES, Reply, Request, ShapeError, declined_as, text_of
from tracepin.model.run import RunSpec
from tracepin.redaction.keys import without_keys
from tracepin_workers.agents.gateway import AgentSession, Gateway
from tracepin_workers.agents.targets import Busy, Target, Targets
from tracepin_workers.agents.tools import AgentTools
from tracepin_workers.caller import Caller
from tracepin_workers.providers.faults import Misconfigured, Unavailable
from tracepin_workers.replay.transcript import Transcript

WATCH_S, BUSY_WAIT_S, BUSY_PATIENCE_S = 0.5, 0.1, 600


class Agents:
    def __init__(self, config: Config) -> None:
        self._config, self._targets, self._gateway = config, Targets(config), Gateway()

    async def close(self) -> None:
        await asyncio.gather(self._targets.close(), self._gateway.close())

    async def _check(self, spec: RunSpec, agent: Agent) -> set[str]:
        """Give the agent's stubbed tools. It must be in replay mode, and each recorded tool stubbed or `--live`."""
        stubbed = await (await self._targets.of(agent)).stubbed_tools()
        if real := sorted(set(spec.recorded_tools) - stubbed - set(spec.live_tools)):
            raise Misconfigured(
                f"{agent.label} does not stub {', '.join(real)}, so a replay could run it for real; "
                "decorate it with @tracepin.tool, or allow it with --live"
            )
        for tool in spec.asserted_tools:
            if not fnmatch.filter({*stubbed, *spec.live_tools}, tool) and agent == spec.arms[-1].agent:
                raise Misconfigured(f"an assertion names the tool {tool}, which {agent.label} lacks; check its name")
        return stubbed

    async def replay(self, spec: RunSpec, arm: int, case: Case, comparer: CallComparer, caller: Caller) -> Transcript:
        agent = spec.arms[arm].agent
        assert agent
        assert case.agent
        target = await self._targets.of(agent)
        await self._gateway.start()
        costs: list[float | None] = []
        async with target.room:
            stubbed = await self._check(spec, agent)
            tools = AgentTools(case, comparer, spec.live_tools, spec.unrecorded)
            session = AgentSession(
                tools,
                stubbed | set(spec.live_tools),
                spec.live_tools,
                _overrides(spec.arms[arm]),
                partial(self._relay, spec, arm, caller, costs),
            )
            given = {"input": case.agent.input, "history": case.agent.history, "context": case.agent.context}
            with self._gateway.open_for(session) as addresses:
                said = await self._send_case(target, given | {"time": case.agent.time} | addresses, session)
        if session.fault:
            raise session.fault
        answer, error = said.get("answer"), session.error
        has_crashed = not session.is_over and not isinstance(answer, str)
        if has_crashed:
            error = f"the agent failed: {said.get('error') or 'it gave no answer'}"[:500]
        elif session.replies and not session.is_over:
            error = _last_reply_fault(session.replies[-1], case)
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
            unseen_tools=set(spec.live_tools) - stubbed,
            steps=session.steps,
            has_crashed=has_crashed,
        )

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
        self, spec: RunSpec, arm: int, caller: Caller, costs: list[float | None], api: ModelApi, body: dict[str, Any]
    ) -> Reply:
        own = spec.arms[arm]
        if not isinstance(body.get("model"), str):
            raise Misconfigured("the agent made a call that names no model; give --model")
        # By the request's content, since an agent need not ask in the same order when its job is resumed.
        topic, provider = f"arm {arm} {codec.fingerprint(body)}", self._provider(own.provider, api)
        reply = await caller.relay(topic, arm, provider, api, body)
        costs.append(caller.cost_of(provider, body["model"], reply.usage))
        return reply

    def _provider(self, preferred: str, api: ModelApi) -> str:
        """Choose the arm's provider, or else the first that speaks the agent's API, as calls are not translated."""
        for name in (preferred, *self._config.providers, api.vendor):
            if (settings := self._config.provider(name)) and settings.adapter.vendor == api.vendor:
                return name
        raise Misconfigured(f"the agent speaks {api.name}, and no provider does; configure one")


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
