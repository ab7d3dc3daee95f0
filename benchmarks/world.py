"""A simulated agent and judge, with no network.

They stand in for the provider alone. The judge's questions, its rule for swapped sides, the scoring, the search for
similar traffic, the gate and the verdict are all the product's own code.
"""

import math
import random
from collections import Counter
from collections.abc import Coroutine
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

import numpy as np

from tracepin import codec
from tracepin.checks.rubric import DEFAULT_RUBRIC
from tracepin.checks.tool_diff import CallComparer
from tracepin.model.arm import Arm, Change
from tracepin.model.case import Case, Reference, Step
from tracepin.model.chat import Reply, Request, ToolCall, Usage
from tracepin.model.judge import Judge
from tracepin.model.policy import Policy
from tracepin.model.replay import ReplayJob
from tracepin.model.run import BASELINE, Mode, RunSpec
from tracepin.model.tool_rules import ToolRules
from tracepin.verdict.cohorts import SimilarityIndex, cohorts_of, terms_of
from tracepin.verdict.gate import Cases
from tracepin.verdict.paired import PairedGate
from tracepin.verdict.results import Results
from tracepin.verdict.rows import Floats, Ints, RowMaker, no_replays
from tracepin.verdict.rules import Rules, usual_spare_replays
from tracepin_scheduler.round_plan import Round
from tracepin_workers.judge.client import JudgeClient
from tracepin_workers.judge.scoring import Scorer
from tracepin_workers.replay.transcript import Transcript

T = TypeVar("T")

STEADY, HOPELESS = 0.01, 0.99  # These are the chances that such a case goes wrong.
FLAKY_SHARE, HOPELESS_SHARE, IMPROVED_SHARE = 0.3, 0.045, 0.1
ERROR_RATE, SPIKE_RATE = 0.01, 0.02
RIGHT, EXCELLENT = 1, 2  # These are grades of an answer. Going wrong costs one.
RECORDED_STYLE, NEW_STYLE = "r", "n"
TOPICS, VOCABULARY, WORDS_A_QUESTION, STORED_TRACES = 10, 1000, 6, 5000
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("right", "wrong", "astray", "own", "other")]
TOOL_GRADES = {"right": RIGHT, "own": RIGHT}
VERDICTS = ("equivalent", "a_better", "b_better", "different")
MIRROR = {"a_better": "b_better", "b_better": "a_better"}
REPLIES = {
    verdict: Reply({"content": codec.encode_text({"reason": "Graded.", "aspect": "facts", "verdict": verdict})})
    for verdict in VERDICTS
}


@dataclass
class Agent:
    """One arm's habits, with an entry for each case."""

    wrong_answer: Floats
    wrong_tools: Floats
    missed_rule: Floats
    grade: Ints  # Of an answer that does not go wrong.
    usual_tool: list[str]
    log_latency: Floats
    log_tokens: Floats
    stalls: float = 0.0  # The chance that a replay takes 3.5 times as long.
    retries: float = 0.0
    runaways: float = 0.0  # The chance that a reply is 20 times as long.
    verbatim: float = 0.0  # The chance that an answer is worded exactly as the recording is.
    style: str = RECORDED_STYLE


@dataclass
class SimulatedJudge:
    """It reads the grades in the answers and the names of the tools, and errs in three ways."""

    rng: random.Random
    slips: float = 0.05  # At random.
    loyalty: float = 0.5  # Of the slips between the recorded text and another, the share that favour the recorded one.
    always_wrong: float = 0.0  # In this share of cases, it is wrong about the new style every time, in both orders.
    follows_order: float = 0.0  # In this share of cases, the first side wins.
    calls: int = 0
    served_model: str | None = "judge"
    _habits: dict[str, tuple[float, int]] = field(default_factory=dict)

    async def ask(self, topic: str, arm: int, provider: str, request: Request) -> Reply:
        self.calls += 1
        question = codec.decode(request["messages"][-1]["content"])
        if "calls_a" in question:
            sides = [question[key][0]["name"] for key in ("calls_a", "calls_b")]
            return REPLIES[self._slipped(_verdict(*(TOOL_GRADES.get(name, 0) for name in sides)), sides)]
        sides = [question["answer_a"], question["answer_b"]]
        (grade_a, style_a), (grade_b, style_b) = (side.split()[1:3] for side in sides)
        verdict = _verdict(int(grade_a), int(grade_b))
        asked = question["conversation"][0]["text"]
        if asked not in self._habits:
            self._habits[asked] = self.rng.random(), self.rng.randrange(3)
        luck, error = self._habits[asked]
        if luck < self.follows_order:
            return REPLIES["a_better"]
        if style_a != style_b and 1 - luck < self.always_wrong:
            flip = MIRROR if style_b == NEW_STYLE else {}
            wrong = [each for each in VERDICTS if each != flip.get(verdict, verdict)][error]
            return REPLIES[flip.get(wrong, wrong)]
        return REPLIES[self._slipped(verdict, sides)]

    def forget(self, topic: str) -> None:
        raise AssertionError("its replies are always readable")

    def _slipped(self, verdict: str, sides: list[str]) -> str:
        if self.rng.random() >= self.slips:
            return verdict
        others = [each for each in VERDICTS[:3] if each != verdict]
        recorded = [f"{side}_better" for side, text in zip("ab", sides, strict=True) if text.endswith(" 0.")]
        if len(recorded) == 1 and recorded[0] in others and self.rng.random() < 2 * self.loyalty - 1:
            return recorded[0]
        return self.rng.choice(others)


def _verdict(grade_a: int, grade_b: int) -> str:
    return "equivalent" if grade_a == grade_b else "a_better" if grade_a > grade_b else "b_better"


def stratum_sizes(cases: int) -> list[int]:
    """The first holds 5% of the suite and three are tiny. The others fall off as 1/rank."""
    strata = 6 if cases < 200 else 10 if cases < 1000 else 15 if cases < 10_000 else 20
    small = [max(3, round(cases / 20)), 3, 4, 5]
    weights = 1 / np.arange(1, strata - len(small) + 1)
    edges = np.round(np.cumsum([0, *weights]) / weights.sum() * (cases - sum(small)))
    return small + np.diff(edges).astype(int).tolist()


def _word(number: int) -> str:
    return "".join(chr(ord("a") + int(digit)) for digit in f"{number:03}")


@cache
def traffic(size: int) -> list[Case]:
    """Make recorded turns. Each question has its topic's opening and six words, the commoner the lower their rank."""
    rng, weights = random.Random(size), [1 / rank for rank in range(1, VOCABULARY + 1)]
    message = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "right", "arguments": "{}"}}]}
    reference = Reference([Step(message, [{"role": "tool", "content": "Done."}])], f"Grade {RIGHT} {RECORDED_STYLE} 0.")
    cases = []
    for number in range(size):
        topic, words = (
            _word(rng.randrange(TOPICS)),
            map(_word, rng.choices(range(VOCABULARY), weights, k=WORDS_A_QUESTION)),
        )
        question = f"Please help{topic} with{topic} {' '.join(words)} {number}"
        cases.append(
            Case(str(number), {"messages": [{"role": "user", "content": question}], "tools": TOOLS}, reference)
        )
    return cases


@cache
def _index() -> SimilarityIndex:
    return SimilarityIndex([terms_of(case) for case in traffic(STORED_TRACES)])


@dataclass
class Result:
    results: Results
    gate: PairedGate
    rounds: int
    calls: Counter[str]  # By purpose. A replay counts as one call, and so does a judgement.


class World:
    """The suite's cases come first. With a store, the rest of the traffic follows them."""

    def __init__(self, size: int, rng: np.random.Generator, *, has_store: bool = False) -> None:
        self.size, self.rng, self._random = size, rng, random.Random(int(rng.integers(2**62)))
        self.judge: SimulatedJudge | None = SimulatedJudge(self._random)
        total = STORED_TRACES if has_store else size
        self.trace = rng.permutation(total)  # Each case's place in the traffic.
        sizes = stratum_sizes(size)
        self.stratum = np.repeat(np.arange(len(sizes)), sizes)
        self.first_stratum = np.arange(sizes[0])
        kind = rng.choice(3, total, p=[1 - FLAKY_SHARE - HOPELESS_SHARE, FLAKY_SHARE, HOPELESS_SHARE])
        wrong = np.choose(kind, [STEADY, rng.beta(2, 2, total), HOPELESS])
        self.steady = np.flatnonzero(kind[:size] == 0)
        self.baseline = Agent(
            wrong_answer=wrong,
            wrong_tools=wrong.copy(),
            missed_rule=wrong / 4,
            grade=np.where(rng.random(total) < IMPROVED_SHARE, EXCELLENT, RIGHT),
            usual_tool=["right"] * total,
            log_latency=rng.normal(7, 0.5, total),
            log_tokens=rng.normal(7, 0.5, (total, 2)),
        )
        self.candidate = deepcopy(self.baseline)
        self.when_cached: Agent | None = self.baseline
        self._rows, self._taken = RowMaker(), set[int]()

    def some(self, count: float, among: Ints | None = None) -> Ints:
        return self.rng.choice(self.steady if among is None else among, round(count), replace=False)

    def case(self, number: int) -> Case:
        return traffic(len(self.trace))[self.trace[number]]

    def run(self, policy: Policy | None = None, early_stop: bool = False, most_rounds: int = 1000) -> Result:
        policy, names = policy or Policy(), [f"s{number}" for number in range(self.stratum.max() + 1)]
        arms = [Arm(label, "simulated", Change(), Change()) for label in ("baseline", "candidate")]
        judge = Judge("simulated", "judge", {}, DEFAULT_RUBRIC) if self.judge else None
        self._spec = RunSpec(Mode.PAIRED, arms, judge, False, policy, ToolRules(), {}, seed=0)
        self._client = JudgeClient(judge, self.judge) if judge and self.judge else None
        self._comparer = CallComparer(self._spec.tool_rules, {})
        cases = Cases(
            self.stratum, cohorts=cache(lambda: cohorts_of(map(self.case, range(self.size)))), similar=self._similar
        )
        spare_replays = usual_spare_replays(self.size, strict=policy.strict)
        rules = Rules(policy, names, early_stop=early_stop, spare_replays=spare_replays)
        gate = PairedGate(cases, self._cached(), rules, self.rng)
        calls, rounds = Counter[str](), 0
        while rounds < most_rounds and (batches := gate.next_round()):
            planned, rounds = Round({1: batches}), rounds + 1
            rows = no_replays(2, len(planned))
            for job in planned.jobs(np.arange(len(self.trace))):
                before = self.judge.calls if self.judge else 0
                rows[job.arms, job.slot] = self._job(job, [self.baseline, self.candidate], calls)
                calls[job.purpose] += self.judge.calls - before if self.judge else 0
            gate.read(batches, planned.results(1, rows))
        if rounds == most_rounds:
            gate.cut_short()
        return Result(Results(gate, policy, names, str), gate, rounds, calls)

    def _cached(self) -> Floats:
        """Give the cache as one earlier run leaves it for most cases: one replay, and room for a fresh one."""
        cached = no_replays(self.size, 2)
        if self.when_cached:
            for case in range(self.size):
                job = ReplayJob(0, case, "store", (BASELINE,), True)
                [cached[case, 0]] = self._job(job, [self.when_cached], Counter())
        return cached

    def _similar(self, case: int, broken: list[int]) -> list[int]:
        if len(self.trace) == self.size:
            return []
        self._taken.update(self.trace[: self.size].tolist())
        nearest = _index().nearest([terms_of(self.case(each)) for each in (case, *broken)], self._taken)
        self._taken.update(nearest)
        return np.argsort(self.trace)[nearest].tolist()

    def _job(self, job: ReplayJob, agents: list[Agent], calls: Counter[str]) -> list[list[float]]:
        number, chance = job.position, self._random.random
        scorer = Scorer(self._spec, self.case(number), self._comparer, self._client, self._random)
        scored = {arm: scorer.measure(arm, self._replay(agents[arm], number)) for arm in job.arms}
        calls[job.purpose] += len(scored)
        for arm, (_, outcome, _) in scored.items():
            outcome.failed_should = ["should be brief"] if chance() < agents[arm].missed_rule[number] else []

        async def replay_baseline() -> Transcript:
            calls[job.purpose] += 1
            return self._replay(agents[BASELINE], number)

        _finish(scorer.compare(job, scored, replay_baseline))
        return [self._rows.row(number, outcome) for _, outcome, _ in scored.values()]

    def _replay(self, agent: Agent, case: int) -> Transcript:
        chance, normal = self._random.random, self._random.gauss
        wording = 0 if chance() < agent.verbatim else 1 + int(1000 * chance())
        answer = f"Grade {agent.grade[case] - (chance() < agent.wrong_answer[case])} {agent.style} {wording}."
        astray = "wrong" if chance() < 0.7 else "astray"  # A case that goes wrong mostly does so in the same way.
        tool = astray if chance() < agent.wrong_tools[case] else agent.usual_tool[case]
        latency_ms = math.exp(normal(agent.log_latency[case], 0.25))
        latency_ms *= (3 if chance() < SPIKE_RATE else 1) * (3.5 if chance() < agent.stalls else 1)
        given, made = agent.log_tokens[case]
        made += math.log(20) * (chance() < agent.runaways)
        usage = Usage(round(math.exp(normal(given, 0.05))), round(math.exp(normal(made, 0.15))))
        reply = Reply({"content": answer}, usage=usage, latency_ms=latency_ms, was_retried=chance() < agent.retries)
        error = "the context overflowed" if chance() < ERROR_RATE else None
        return Transcript(self.case(case).request, [reply], [[ToolCall(tool, {})]], answer, error, input_length=100)


def _finish(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never has to wait, without the cost of an event loop."""
    try:
        work.send(None)
    except StopIteration as done:
        return done.value
    raise AssertionError("the simulation waits for nothing")
