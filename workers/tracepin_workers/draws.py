"""One draw: its case replayed on each arm back to back, then diffed and judged."""

import random
from functools import partial
from typing import NamedTuple

from tracepin import codec
from tracepin.checks.arguments import CallComparer
from tracepin.checks.rubric import Judge, Judgement, Side
from tracepin.runs import BASELINE, JUDGE, Draw, Evidence, Outcome, Replay, RunSpec
from tracepin.suites.cases import Case, Reference, ToolSequence
from tracepin.traces.redaction.finding import find_keys
from tracepin.traces.redaction.keys import with_keys_replaced
from tracepin.traces.redaction.stand_ins import StandIns
from tracepin.wire.chat import INSTRUCTION_ROLES, Request, text_of, tool_schemas
from tracepin_workers.agents.replaying import Agents
from tracepin_workers.asserting import Asserter
from tracepin_workers.assessing import assess
from tracepin_workers.caller import Caller
from tracepin_workers.judging import ask_judge
from tracepin_workers.providers.faults import Misconfigured, Refused, Stubborn
from tracepin_workers.replay import Transcript, input_length, replay

PROBE_QUESTION = {"role": "user", "content": "This is a connection test. Reply very briefly, in JSON if you must."}


class _Said(NamedTuple):
    answer: str | None
    error: str | None
    tools: ToolSequence
    asides: list[str]


class DrawRunner:
    def __init__(
        self,
        spec: RunSpec,
        round_number: int,
        draw: Draw,
        case: Case,
        caller: Caller,
        agents: Agents,
        stand_ins: StandIns,
    ) -> None:
        self._spec, self._round, self._draw, self._case = spec, round_number, draw, spec.view(case)
        self._caller, self._agents, self._stand_ins = caller, agents, stand_ins
        # Seeded, so that a resumed draw takes the same course as its journal.
        self._rng = random.Random(f"{spec.seed}/{round_number}/{draw.slot}")
        self.stubborn_fault: Stubborn | None = None

    async def run(self) -> list[Replay]:
        if self._draw.purpose == "probe":
            return [await self._probe(arm) for arm in self._draw.arms]
        seed = self._rng.getrandbits(31)
        replays = [await self._replay(arm, seed) for arm in self._rng.sample(self._draw.arms, len(self._draw.arms))]
        is_judged = self._draw.judged and self._spec.policy.action("answer") != "off"
        if is_judged and self._spec.judge and self._case.reference.answer is not None:
            await self._judge_all(self._spec.judge, replays, self._case.reference.answer)
        return replays

    def unchecked(self, arm: int, reason: str) -> Replay:
        is_asserted = self._case.written or self._case.assertions
        return self._result(arm, Outcome(unchecked=reason, unasserted=reason if is_asserted else None), Evidence())

    def _noted(self, fault: Refused) -> str:
        if isinstance(fault, Stubborn):
            self.stubborn_fault = fault
        return str(fault)

    def _result(self, arm: int, outcome: Outcome, evidence: Evidence) -> Replay:
        return Replay(self._round, self._draw.slot, arm, self._draw.position, self._draw.purpose, outcome, evidence)

    async def _probe(self, arm: int) -> Replay:
        """One cheap call with the arm's real settings, to find a wrong key, model or parameter."""
        if arm == JUDGE:
            await self._asserter().probe()
            if judge := self._spec.judge:
                question = Case("probe", {"messages": [PROBE_QUESTION]}, Reference([], ""))
                await ask_judge(self._caller, judge, question, "OK.", "Okay.", "probe", "A")
            return self._result(arm, Outcome(served_model=self._caller.served_model if judge else None), Evidence())
        if agent := self._spec.arms[arm].agent:
            comparer = CallComparer(self._spec.tool_rules, {})
            tried = await self._agents.replay(self._spec, arm, self._case, comparer, self._caller)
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

    async def _replay(self, arm: int, seed: int) -> Replay:
        spec, own, caller = self._spec, self._spec.arms[arm], self._caller
        provider, request = own.render(self._case)
        if "seed" in request:
            request["seed"] = seed
        comparer = CallComparer(spec.tool_rules, self._schemas(request))
        try:
            if own.agent:
                transcript = await self._agents.replay(spec, arm, self._case, comparer, caller)
            else:
                ask = partial(caller.ask, f"arm {arm}", arm, provider)
                transcript = await replay(
                    request, self._case.reference, comparer, ask, spec.unrecorded, self._case.written
                )
        except Refused as fault:
            return self.unchecked(arm, self._noted(fault))
        said = (
            ()
            if own.agent
            else (text_of(reply.message) for reply in transcript.replies if reply.message.get("tool_calls"))
        )
        asides = self._hide_new_keys(transcript, request, [text for text in said if text])
        outcome, evidence = assess(transcript, self._case, comparer)
        outcome.had_no_tools &= arm != BASELINE and "tools" not in request
        outcome.had_no_tools |= self._case.written is not None
        if not own.agent:  # an agent's models may change from call to call
            outcome.served_model = transcript.replies[0].served_model
            outcome.cost = caller.cost_of(provider, request["model"], transcript.usage)
        result = self._result(arm, outcome, evidence)
        if self._case.assertions or self._case.written:
            served = next((reply.served_model for reply in reversed(transcript.replies)), None)
            await self._asserter().hold(result, request["messages"], served or request.get("model"), asides)
        return result

    def _asserter(self) -> Asserter:
        return Asserter(self._spec, self._case, self._caller, pays=self._draw.asserted)

    def _hide_new_keys(self, transcript: Transcript, request: Request, asides: list[str]) -> list[str]:
        """A key that the case does not hold may be real, so it gets its stand-in before anything quotes it."""
        said = transcript.answer, transcript.error, transcript.tools, asides
        if not any(find_keys(text := codec.encode_text(said))):
            return asides
        known = codec.encode_text([request, self._case])
        text = with_keys_replaced(text, lambda key: key if key in known else self._stand_ins.key(key))
        transcript.answer, transcript.error, transcript.tools, asides = codec.decode(text, _Said)
        return asides

    def _schemas(self, request: Request) -> dict[str, object]:
        """The recorded definitions come last, so that both arms are held to the same ones."""
        return tool_schemas(request) | tool_schemas(self._case.request) if self._case.reference.steps else {}

    async def _judge_all(self, judge: Judge, replays: list[Replay], reference: str) -> None:
        answered = [each for each in replays if each.evidence.answer is not None and not each.outcome.erred]
        by_text: dict[str, list[Replay]] = {}
        for each in answered:
            by_text.setdefault((each.evidence.answer or "").strip(), []).append(each)
        in_trial = self._draw.purpose == "trial"
        # A trial reads only the difference within its pair, and one answer for both arms has none.
        needless = in_trial and len(by_text) == 1
        # An arm that repeats the recording escapes the judge, whose slips would then all fall on the other.
        confirm = in_trial and reference.strip() in by_text
        for answer, alike in by_text.items():
            try:
                skip = needless or answer == reference.strip()
                judgement = None if skip else await self._judge(judge, alike[0].arm, answer, reference, confirm)
            except Refused as fault:
                for each in alike:
                    each.outcome.unjudged = self._noted(fault)
                continue
            for each in alike:
                each.evidence.judgement, each.outcome.rank = judgement, judgement.rank if judgement else 0
                each.outcome.judged_by = self._caller.served_model if judgement else None

    async def _judge(self, judge: Judge, arm: int, answer: str, reference: str, confirm: bool) -> Judgement:
        """To confirm, a ruling other than equivalent must also hold with the answers the other way round."""
        ask = partial(ask_judge, self._caller, judge, self._case, answer, reference)
        first: Side = "A" if self._rng.getrandbits(1) else "B"
        judgement = await ask(f"judge {arm}", first)
        if (
            confirm
            and judgement.rank
            and (await ask(f"judge {arm} again", "B" if first == "A" else "A")).rank != judgement.rank
        ):
            return Judgement("equivalent", "The judge's ruling did not hold in the other order.", shown_as=first)
        return judgement
