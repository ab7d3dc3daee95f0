"""A statistical stand-in for an agent, its provider and the judge, which drives the product's own `Gate`."""

from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np

from tracepin.policy import Policy
from tracepin.verdict.batch import Side
from tracepin.verdict.cache import DEPTH
from tracepin.verdict.cells import State
from tracepin.verdict.gate import Gate
from tracepin.verdict.measures import LATENCY, Bools, Floats, Ints, Measure, no_replays
from tracepin.verdict.rules import Rules

STEADY, HOPELESS = 0.01, 0.99  # the chances that such a case goes wrong
FLAKY_SHARE, HOPELESS_SHARE, FIXED_SHARE = 0.3, 0.045, 0.1
ERROR_RATE, SPIKE_RATE = 0.01, 0.02
BETTER, EQUIVALENT, WORSE = -1, 0, 1


@dataclass
class Agent:
    """One arm's habits, with an entry for each case."""

    wrong_answer: Floats
    wrong_tools: Floats
    failed_assertion: Floats
    good_rank: Floats  # BETTER where it has been fixed since the recording
    usual_tools: Floats
    log_latency: Floats
    log_tokens: Floats
    stalls: float = 0.0  # the chance that a replay takes 3.5 times as long
    verbatim: float = 0.0  # the chance that a good answer is the recorded text, which needs no judge


@dataclass
class Judge:
    """Its slips: to the other two ranks evenly, or in the shares given; and cases that it always ranks worse."""

    error_rate: float = 0.05
    harsh_share: float = 0.5
    blind_spots: Ints = field(default_factory=lambda: np.empty(0, int))


@dataclass
class Result:
    verdict: str
    rounds: int
    calls: Counter[str]  # by purpose; a replay counts as one call, and a judgement as one
    gate: Gate


@dataclass
class Replayed:
    rows: Floats
    true_rank: Floats
    was_judged: Bools
    verbatim: Bools


def stratum_sizes(cases: int) -> list[int]:
    """The first holds 5% of the suite and three are tiny; the others fall off as 1/rank."""
    strata = 6 if cases < 200 else 10 if cases < 1000 else 15 if cases < 10_000 else 20
    small = [max(3, round(cases / 20)), 3, 4, 5]
    weights = 1 / np.arange(1, strata - len(small) + 1)
    edges = np.round(np.cumsum([0, *weights]) / weights.sum() * (cases - sum(small)))
    return small + np.diff(edges).astype(int).tolist()


class World:
    def __init__(self, cases: int, rng: np.random.Generator) -> None:
        self.size, self.rng, self.judge = cases, rng, Judge()
        sizes = stratum_sizes(cases)
        self.stratum = np.repeat(np.arange(len(sizes)), sizes)
        self.first_stratum = np.arange(sizes[0])
        kind = rng.choice(3, cases, p=[1 - FLAKY_SHARE - HOPELESS_SHARE, FLAKY_SHARE, HOPELESS_SHARE])
        wrong = np.choose(kind, [STEADY, rng.beta(2, 2, cases), HOPELESS])
        self.steady = np.flatnonzero(kind == 0)
        self.baseline = Agent(
            wrong_answer=wrong,
            wrong_tools=wrong.copy(),
            failed_assertion=wrong / 4,
            good_rank=np.where(rng.random(cases) < FIXED_SHARE, BETTER, EQUIVALENT),
            usual_tools=np.zeros(cases),
            log_latency=rng.normal(7, 0.5, cases),
            log_tokens=rng.normal(7, 0.5, (cases, 2)),
        )
        self.candidate = deepcopy(self.baseline)
        self.when_cached: Agent | None = self.baseline

    def some(self, count: float, among: Ints | None = None) -> Ints:
        return self.rng.choice(self.steady if among is None else among, round(count), replace=False)

    def replay(self, agent: Agent, cases: Ints, judged: bool = True) -> Replayed:
        rng, count = self.rng, len(cases)

        def happens(chance: Floats | float) -> Ints:
            return (rng.random(count) < chance).astype(int)

        rows = no_replays(count)
        erred, wrong = happens(ERROR_RATE), happens(agent.wrong_answer[cases])
        rank, verbatim = agent.good_rank[cases] + wrong, happens(agent.verbatim) > wrong
        was_judged = judged & ~verbatim & (erred == 0)
        if judged:
            rows[:, Measure.ANSWER] = np.where(was_judged, self._as_judged(rank, cases), EQUIVALENT)
        astray = 1 + happens(0.3)  # a case that goes wrong mostly does so in the same way
        rows[:, Measure.TOOLS] = np.where(happens(agent.wrong_tools[cases]), astray, agent.usual_tools[cases])
        rows[:, Measure.ASSERTIONS] = happens(agent.failed_assertion[cases])
        rows[:, Measure.ERRORS] = erred
        time = agent.log_latency[cases] + rng.normal(0, 0.25, count) + np.log(3) * happens(SPIKE_RATE)
        rows[:, LATENCY] = (time + np.log(3.5) * happens(agent.stalls))[:, None]
        rows[:, Measure.INPUT_TOKENS :] = agent.log_tokens[cases] + rng.normal(0, (0.05, 0.15), (count, 2))
        return Replayed(rows, rank, was_judged, verbatim)

    def _confirm(self, own: Replayed, other: Replayed, cases: Ints) -> int:
        """As a worker does in a trial, where the other arm repeated the recording. Returns the calls that it took."""
        ranks = own.rows[:, Measure.ANSWER]
        asked_again = own.was_judged & other.verbatim & (ranks != EQUIVALENT)
        ranks[asked_again & (self._as_judged(own.true_rank, cases) != ranks)] = EQUIVALENT
        return int(asked_again.sum())

    def _as_judged(self, rank: Floats, cases: Ints) -> Floats:
        slips = self.rng.random(len(rank)) < self.judge.error_rate
        harsh = self.rng.random(len(rank)) < self.judge.harsh_share
        harsher, milder = np.where(rank == WORSE, EQUIVALENT, WORSE), np.where(rank == BETTER, EQUIVALENT, BETTER)
        seen = np.where(slips, np.where(harsh, harsher, milder), rank)
        return np.where(np.isin(cases, self.judge.blind_spots), WORSE, seen)

    def run(self, policy: Policy | None = None, early_stop: bool = False) -> Result:
        cached = no_replays(self.size, DEPTH)
        if self.when_cached:
            cached = self.replay(self.when_cached, np.repeat(np.arange(self.size), DEPTH)).rows.reshape(cached.shape)
        names = [f"s{number}" for number in range(self.stratum.max() + 1)]
        gate = Gate(self.stratum, cached, Rules(policy or Policy(), names, early_stop=early_stop), self.rng)
        agents, calls, rounds = {Side.CANDIDATE: self.candidate, Side.BASELINE: self.baseline}, Counter[str](), 0
        while batches := gate.next_round():
            results = []
            for batch in batches:
                replayed = [self.replay(agents[side], batch.cases, batch.judged) for side in batch.sides]
                calls[batch.purpose] += sum(len(batch.cases) + int(own.was_judged.sum()) for own in replayed)
                if batch.purpose == "trial" and any(own.verbatim.any() for own in replayed):
                    calls["trial"] += sum(self._confirm(*pair, batch.cases) for pair in (replayed, replayed[::-1]))
                results.append([own.rows for own in replayed])
            gate.read(batches, results)
            rounds += 1
        worst = gate.cells.worst_blocking()
        verdict = "regression" if worst is State.REGRESSION else "pass" if worst <= State.COARSE else "inconclusive"
        return Result(verdict, rounds, calls, gate)
