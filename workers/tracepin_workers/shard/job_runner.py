"""Run one job: replay its case on each arm back to back, then diff and judge the replays."""

import random
from functools import partial
from typing import NamedTuple

from tracepin import codec
from tracepin.checks.rubric import Pair
from tracepin.checks.tool_diff import CallComparer
from tracepin.model.case import Case, Reference, ToolSequence
from tracepin.model.chat import INSTRUCTION_ROLES, Request, text_of, tool_schemas
from tracepin.model.replay import Evidence, Outcome, Replay, ReplayJob
from tracepin.model.run import BASELINE, JUDGE, RunSpec
from tracepin.redaction.detect import find_keys
from tracepin.redaction.keys import with_keys_replaced
from tracepin.redaction.pseudonyms import Pseudonyms
from tracepin_workers.agents.agent_replay import Agents
from tracepin_workers.agents.attempt import AgentJob
from tracepin_workers.caller import Caller
from tracepin_workers.judge.client import JudgeClient
from tracepin_workers.judge.scoring import Scored, Scorer
from tracepin_workers.providers.faults import Misconfigured, Refused, RetriesExhausted
from tracepin_workers.providers.model_list import NoSuchModel
from tracepin_workers.replay.model_replay import replay
from tracepin_workers.replay.transcript import Transcript, input_length
from tracepin_workers.shard.assertions import Asserter

PROBE_QUESTION = {"role": "user", "content": "This is a connection test. Reply very briefly, in JSON if you must."}


class _Said(NamedTuple):
    answer: str | None
    error: str | None
    tools: ToolSequence
    interim_text: list[str]


class JobRunner:
    def __init__(
        self,
        spec: RunSpec,
        round_number: int,
        job: ReplayJob,
        case: Case,
        caller: Caller,
        agents: Agents,
        pseudonyms: Pseudonyms,
    ) -> None:
        self._spec, self._round, self._job, self._case = spec, round_number, job, spec.as_replayed(case)
        self._caller, self._agents, self._pseudonyms = caller, agents, pseudonyms
        # Seeded, so that a resumed job takes the same course as its journal.
        self._rng = random.Random(f"{spec.seed}/{round_number}/{job.slot}")
        self._judge = JudgeClient(spec.judge, caller) if spec.judge else None
        self.exhausted_retries: RetriesExhausted | None = None

    async def run(self) -> list[Replay]:
        if self._job.purpose == "probe":
            return [await self._explained_probe(arm) for arm in self._job.arms]
        seed = self._rng.getrandbits(31)
        requests = {arm: self._spec.arms[arm].render(self._case) for arm in self._job.arms}
        comparer = CallComparer(self._spec.tool_rules, self._schemas([request for _, request in requests.values()]))
        scorer = Scorer(self._spec, self._case, comparer, self._judge, self._rng)
        replays: list[Replay] = []
        scored: dict[int, Scored] = {}
        for arm in self._rng.sample(self._job.arms, len(self._job.arms)):
            try:
                transcript, interim_text = await self._replay(arm, *requests[arm], comparer, seed)
            except Refused as fault:
                replays.append(self.unchecked(arm, self._record_fault(fault)))
            else:
                scored[arm] = scorer.measure(arm, transcript)
                replays.append(await self._asserted(arm, scored[arm], interim_text))

        async def replay_baseline() -> Transcript:
            return (await self._replay(BASELINE, *requests[BASELINE], comparer, self._rng.getrandbits(31)))[0]

        await scorer.compare(self._job, scored, replay_baseline)
        for refusal in scorer.refusals:
            self._record_fault(refusal)
        return replays

    def unchecked(self, arm: int, reason: str) -> Replay:
        is_asserted = self._case.written or self._case.assertions
        return self._result(arm, Outcome(unchecked=reason, unasserted=reason if is_asserted else None), Evidence())

    def _record_fault(self, fault: Refused) -> str:
        # A top-up gathers the cases that went unchecked, so their faults would look like an outage.
        if isinstance(fault, RetriesExhausted) and self._job.purpose != "top-up":
            self.exhausted_retries = fault
        return str(fault)

    def _result(self, arm: int, outcome: Outcome, evidence: Evidence) -> Replay:
        return Replay(self._round, self._job.slot, arm, self._job.position, self._job.purpose, outcome, evidence)

    async def _explained_probe(self, arm: int) -> Replay:
        """Probe an arm. If its model is gone and is the judge's too, say so, whichever probe finds that out first."""
        try:
            return await self._probe(arm)
        except NoSuchModel as fault:
            judge = self._spec.judge
            if not (judge and str(fault).startswith(f"provider {judge.provider}, model {judge.model}:")):
                raise
            raise NoSuchModel(
                f"{fault}. The judge uses this model, as by default it uses the baseline's, so set judge.model to a "
                "current one; for a baseline that is gone, give --baseline-model or --no-baseline"
            ) from None

    async def _probe(self, arm: int) -> Replay:
        """Make one cheap call with the arm's real settings, to find a wrong key, model or parameter."""
        if arm == JUDGE:
            await self._asserter().probe()
            if judge := self._judge:
                question = Case("probe", {"messages": [PROBE_QUESTION]}, Reference([], ""))
                await judge.compare(Pair(question, "OK.", "Okay."), "probe", "A")
            return self._result(arm, Outcome(served_model=self._caller.served_model if judge else None), Evidence())
        if agent := self._spec.arms[arm].agent:
            comparer = CallComparer(self._spec.tool_rules, {})
            tried = await self._agents.replay(AgentJob(self._spec, self._case, comparer, self._caller), arm)
            if tried.answer is not None and not tried.replies:  # its calls would be unlimited, and its tools unguarded
                remedy = "its client must take its address from OPENAI_BASE_URL, ANTHROPIC_BASE_URL or model_url"
                raise Misconfigured(f"{agent.label} answered with no model call through tracepin; {remedy}")
            return self._result(arm, Outcome(), Evidence())
        provider, request = self._spec.arms[arm].render(self._case)
        instructions = [message for message in request["messages"][:1] if message["role"] in INSTRUCTION_ROLES]
        request["messages"] = [*instructions, PROBE_QUESTION]
        reply = await self._caller.ask("probe", arm, provider, request)
        tokens = reply.usage.input_tokens if reply.usage else None
        outcome = Outcome(served_model=reply.served_model, input_tokens=tokens, input_length=input_length(request))
        return self._result(arm, outcome, Evidence())

    async def _replay(
        self, arm: int, provider: str, request: Request, comparer: CallComparer, seed: int
    ) -> tuple[Transcript, list[str]]:
        """Give the transcript, and what the model said beside its tool calls."""
        spec, caller = self._spec, self._caller
        if spec.arms[arm].agent:
            transcript = await self._agents.replay(AgentJob(spec, self._case, comparer, caller), arm)
            return transcript, self._hide_new_keys(transcript, request, [])
        request = request | {"seed": seed} if "seed" in request else request
        ask = partial(caller.ask, f"arm {arm}", arm, provider)
        transcript = await replay(request, spec.arms[arm].render_handoffs(self._case), comparer, ask, spec.unrecorded)
        if transcript.usage:
            transcript.cost = caller.cost_of(provider, request["model"], *(each.usage for each in transcript.replies))
        said = (text_of(reply.message) for reply in transcript.replies if reply.message.get("tool_calls"))
        return transcript, self._hide_new_keys(transcript, request, list(said))

    async def _asserted(self, arm: int, scored: Scored, interim_text: list[str]) -> Replay:
        transcript, outcome, evidence = scored
        evidence.interim_text = interim_text if any(interim_text) else []
        if not self._spec.arms[arm].agent:  # an agent's models may change from call to call
            outcome.served_model = transcript.replies[0].served_model
        result = self._result(arm, outcome, evidence)
        if self._case.assertions or self._case.written:
            _, request = self._spec.arms[arm].render(self._case)
            served = next((reply.served_model for reply in reversed(transcript.replies)), None)
            await self._asserter().check_replay(result, request["messages"], served or request.get("model"))
        return result

    def _asserter(self) -> Asserter:
        return Asserter(self._spec, self._case, self._caller, pays=self._job.check_paid_assertions)

    def _hide_new_keys(self, transcript: Transcript, request: Request, interim_text: list[str]) -> list[str]:
        """Replace keys that the case does not hold with pseudonyms before anything quotes them: they may be real."""
        said = transcript.answer, transcript.error, transcript.tools, interim_text
        if not any(find_keys(text := codec.encode_text(said))):
            return interim_text
        known = codec.encode_text([request, self._case])
        text = with_keys_replaced(text, lambda key: key if key in known else self._pseudonyms.key(key))
        transcript.answer, transcript.error, transcript.tools, interim_text = codec.decode(text, _Said)
        return interim_text

    def _schemas(self, requests: list[Request]) -> dict[str, object]:
        """Give the tools' schemas that all arms share. One that an arm has edited may have other defaults."""
        recorded = tool_schemas(self._case.request)
        for request in requests:
            if request.get("tools") is not self._case.request.get("tools"):
                offered = tool_schemas(request)
                recorded = {name: schema for name, schema in recorded.items() if offered.get(name, schema) == schema}
        return recorded
