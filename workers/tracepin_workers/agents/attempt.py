"""Run the user's agent once on a case: send it to its target, and pass its model calls on to a provider."""

import asyncio
import fnmatch
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import msgspec

from tracepin import codec
from tracepin.apis.adapter import ModelApi
from tracepin.checks.tool_diff import CallComparer
from tracepin.config.project import Config
from tracepin.model.arm import Agent, Arm
from tracepin.model.case import Case
from tracepin.model.chat import Reply, ToolCall
from tracepin.model.run import BASELINE, Mode, RunSpec, Unrecorded
from tracepin_workers.agents.gateway import AgentSession, Gateway
from tracepin_workers.agents.own_values import OwnValues
from tracepin_workers.agents.targets import Busy, Target, TargetInfo, Targets
from tracepin_workers.agents.tools import AgentTools
from tracepin_workers.caller import Caller
from tracepin_workers.providers.faults import Misconfigured, Unavailable

WATCH_S, BUSY_WAIT_S, BUSY_PATIENCE_S = 0.5, 0.1, 600
SENT = ("input", "history", "context", "time", "arguments", "state")
REJOIN: Unrecorded = "rejoin"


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

    @property
    def recorded_calls(self) -> list[ToolCall]:
        return [each.call for each in self.session.tools.responder.recorded]

    @property
    def said_by_models(self) -> str:
        return codec.encode_text([step.said for step in self.session.steps])


class AgentRunner:
    def __init__(self, config: Config) -> None:
        self._config, self._targets, self._gateway = config, Targets(config), Gateway()

    async def close(self) -> None:
        await asyncio.gather(self._targets.close(), self._gateway.close())

    async def run(
        self,
        job: AgentJob,
        arm: int,
        own_values: OwnValues | None,
        reused: Sequence[PaidReply] = (),
        may_pay: bool = True,
    ) -> Attempt:
        """Run the agent once. Its first model calls get the `reused` replies.

        With no `own_values` this is a run to learn from: it goes on past a call that differs, and no live tool runs.
        """
        spec, agent, given = job.spec, job.spec.arms[arm].agent, job.case.agent
        assert agent
        assert given
        target = await self._targets.of(agent)
        await self._gateway.start()
        paid: list[PaidReply] = []
        old_agent, old_defaults = spec.arms[BASELINE].agent, {}
        if old_agent and old_agent != agent and spec.mode is Mode.PAIRED:
            old_defaults = (await (await self._targets.of(old_agent)).describe()).defaults
        live, unrecorded = (spec.live_tools, spec.unrecorded) if own_values else ((), REJOIN)
        async with target.room:
            info = await target.describe()
            _check_tools(spec, agent, info.stubbed_tools)
            session = AgentSession(
                tools := AgentTools(job.case, job.comparer, live, unrecorded, own_values, old_defaults),
                info.stubbed_tools | set(spec.live_tools),
                spec.live_tools,
                _overrides(spec.arms[arm]),
                partial(self._relay, job, arm, list(reused), paid, may_pay),
            )
            case = {name: value for name, value in msgspec.structs.asdict(given).items() if name in SENT}
            case["recorded_calls"] = len(tools.responder.recorded)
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
        may_pay: bool,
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
        elif not may_pay:
            return Reply({"role": "assistant"}, error="there is nothing more to learn from this replay")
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
        raise Misconfigured(f"the agent uses the API {api.name}, which no configured provider serves; configure one")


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


def _overrides(arm: Arm) -> dict[str, Any]:
    model = arm.change.model or arm.production.model
    return arm.production.parameters | arm.change.parameters | ({"model": model} if model else {})
