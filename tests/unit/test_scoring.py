"""The false-alarm guarantee rests on one fact: swapping the two arms' replays flips the sign of every score."""

import asyncio
import json
import random
import zlib

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.chats import calls, cases_of, chat, result, says, user
from tracepin.checks.rubric import DEFAULT_RUBRIC
from tracepin.checks.tool_diff import CallComparer
from tracepin.model.arm import Agent, Arm, Change
from tracepin.model.chat import Reply, ToolCall
from tracepin.model.judge import Judge
from tracepin.model.metrics import Metric
from tracepin.model.policy import Policy
from tracepin.model.replay import ReplayJob
from tracepin.model.run import Mode, RunSpec
from tracepin.model.tool_rules import ToolRules
from tracepin.verdict.rows import RowMaker
from tracepin.verdict.scores import score
from tracepin_workers.judge.client import JudgeClient
from tracepin_workers.judge.scoring import Scorer
from tracepin_workers.replay.transcript import AgentStep, Transcript

[CASE] = cases_of(chat(user("My seat?"), calls("find"), result("find", "12"), says("It is seat 12.")))
CASE.request["tools"] = [{"function": {"name": "find", "parameters": {"properties": {"n": {"type": "integer"}}}}}]
JUDGE = Judge("main", "judge", {}, DEFAULT_RUBRIC)
CALLS = [
    *CASE.reference.tool_sequence()[0],
    ToolCall("find", {"n": 1}),
    ToolCall("find", {"n": "x"}),
    ToolCall("pay", {}),
]


class ArbitraryJudge:
    """Its verdict depends on the two sides and their order, in a way that favours nothing in particular."""

    served_model = None

    def __init__(self, salt):
        self._salt = salt

    async def ask(self, topic, arm, provider, request):
        asked = json.loads(request["messages"][-1]["content"])
        sides = [asked.get(f"{kind}_{side}") for side in "ab" for kind in ("answer", "calls")]
        pick = zlib.crc32(f"{self._salt}{sides}".encode()) % 4
        return Reply({"content": json.dumps({"verdict": ("equivalent", "a_better", "b_better", "different")[pick]})})


@st.composite
def transcripts(draw):
    made = draw(st.lists(st.sampled_from(CALLS), max_size=2))
    ending = draw(st.sampled_from(["It is seat 12.", "Seat 12, I think.", '{"seat": 1}', '{"seat": 2}', "error", None]))
    steps = [AgentStep(None, []), AgentStep(Reply({"content": draw(st.sampled_from("ab"))}), made)]
    answer, error = (None, "Filtered.") if ending == "error" else (ending, None)
    return Transcript(CASE.request, [], [[call] for call in made], answer, error, stopped=not ending, steps=steps)


def scores(candidate, baseline, second, salt, has_judge, match, has_new_code):
    arms = [Arm("arm", "main", Change(), Change(agent=Agent(name) if has_new_code else None)) for name in "ab"]
    spec = RunSpec(Mode.PAIRED, arms, JUDGE, False, Policy(), ToolRules(match=match), {}, seed=0)
    total = 0
    for order in (0, 1):  # Which side the judge sees first is a coin toss, so both outcomes are added up.
        coin = random.Random()
        coin.getrandbits = lambda _, order=order: order
        client = JudgeClient(JUDGE, ArbitraryJudge(salt)) if has_judge else None
        scorer = Scorer(spec, CASE, CallComparer(spec.tool_rules, {}), client, coin)
        scored = {0: scorer.measure(0, baseline), 1: scorer.measure(1, candidate)}
        asyncio.run(scorer.compare(ReplayJob(0, 0, "trial", (0, 1), True), scored, lambda: asyncio.sleep(0, second)))
        rows = np.array([[RowMaker().row(0, scored[arm].outcome)] for arm in (1, 0)])
        total += np.nan_to_num(score(*rows)[0])
    return total


@settings(max_examples=400)
@given(
    transcripts(),
    transcripts(),
    transcripts(),
    st.integers(0, 50),
    st.booleans(),
    st.sampled_from(["strict", "subset"]),
    st.booleans(),
)
def test_swapping_the_arms_flips_every_score_whatever_the_judge_does(one, other, second, salt, has_judge, match, code):
    setting = second, salt, has_judge, match, code
    assert scores(one, other, *setting).tolist() == (-scores(other, one, *setting)).tolist()


def test_the_scores_of_that_property_are_not_all_zero():
    right, wrong = (Transcript(CASE.request, [], [[call]], "It is seat 12.") for call in (CALLS[0], CALLS[2]))
    assert scores(wrong, right, right, 0, True, "strict", False)[Metric.TOOLS] == 2
