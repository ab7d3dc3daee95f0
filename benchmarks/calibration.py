"""How often the verdict is right: docs/verdict.md quotes this table. Every entry has its own fixed seed."""

import argparse
import itertools
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from multiprocessing import Pool
from statistics import mean, median
from typing import Any

import numpy as np

from benchmarks.world import EXCELLENT, NEW_STYLE, RIGHT, STEADY, World, traffic
from tracepin.model.policy import Policy
from tracepin.verdict.rows import Ints

Plant = Callable[[World], None]


def no_cache(world: World) -> None:
    world.when_cached = None


def stale_cache(world: World) -> None:
    """A fifth of the cases had each other's habits when they were cached."""
    then = world.when_cached = deepcopy(world.baseline)
    cases = world.some(world.size / 5, np.arange(world.size))
    others = world.rng.permutation(cases)
    for habit in (then.wrong_answer, then.wrong_tools, then.missed_rule):
        habit[cases] = habit[others]


def drifted(world: World) -> None:
    """Since the cache was made, both arms became 5 points worse and 40% slower."""
    suite_drops(world)
    slower(world)
    world.baseline = world.candidate


def breaks(count: int) -> Plant:
    def plant(world: World) -> None:
        world.candidate.wrong_answer[world.some(count)] = 1

    return plant


def stratum_breaks(world: World) -> None:
    cases = world.some(0.4 * len(world.first_stratum), world.first_stratum)
    world.baseline.wrong_answer[cases], world.candidate.wrong_answer[cases] = STEADY, 1


def _drop(world: World, cases: Ints, points: float) -> None:
    right = 1 - world.candidate.wrong_answer[cases]
    world.candidate.wrong_answer[cases] = 1 - right * (1 - points / right.mean())


def stratum_drops(world: World) -> None:
    _drop(world, world.first_stratum, 0.15)


def suite_drops(world: World) -> None:
    _drop(world, np.arange(world.size), 0.05)


def fix_undone(world: World) -> None:
    cases = world.some(world.size / 10)
    world.baseline.grade[cases], world.candidate.grade[cases] = EXCELLENT, RIGHT


def other_tools(world: World) -> None:
    """Both arms have left the recording for good on a fifth of the cases, each in its own way."""
    for case in world.some(world.size / 5):
        world.baseline.usual_tool[case], world.candidate.usual_tool[case] = "own", "other"


def steadier(world: World) -> None:
    world.candidate.wrong_tools[:] = STEADY


def wordier(world: World) -> None:
    world.candidate.log_tokens[:, 1] += np.log(1.4)


def slower(world: World) -> None:
    world.candidate.log_latency += np.log(1.4)


def stalling(world: World) -> None:
    world.candidate.stalls = 0.15


def long_tail(world: World) -> None:
    world.candidate.log_tokens[world.some(world.size / 20, np.arange(world.size)), 1] += np.log(20)


def runaways(world: World) -> None:
    world.candidate.runaways = 0.05


def timing_out(world: World) -> None:
    world.candidate.retries = 1 / 3


def stratum_slips(chance: float) -> Plant:
    """Every case of one stratum makes a wrong call this often."""

    def plant(world: World) -> None:
        wrong = world.candidate.wrong_tools
        wrong[world.first_stratum] += chance * (1 - wrong[world.first_stratum])

    return plant


def churn(share: float, strength: float = 1) -> Plant:
    """On average, this share of the suite breaks and as much is fixed. With less strength, only some of the time."""

    def plant(world: World) -> None:
        luck = world.rng.random(len(world.steady)) * len(world.steady) / world.size
        broken, fixed = world.steady[luck < share], world.steady[(share <= luck) & (luck < 2 * share)]
        world.candidate.wrong_answer[broken] = world.baseline.wrong_answer[fixed] = strength
        world.steady = world.steady[luck >= 2 * share]
        unpinned = np.arange(world.size, len(world.trace))
        for agent in (world.baseline, world.candidate):
            agent.wrong_answer[unpinned[world.rng.random(len(unpinned)) < share]] = strength

    return plant


def rare_fault(world: World) -> None:
    """The candidate fails on one word, which is in about 1% of traffic and in one or two pinned cases."""
    words = [word for word, traces in _traces_by_word(len(world.trace)).items() if 45 <= len(traces) <= 55]
    number, pinned = np.argsort(world.trace), np.empty(0)
    while not (len(pinned) in (1, 2) and np.isin(pinned, world.steady).all()):
        if not words:
            world.trace = world.rng.permutation(world.trace)
            return rare_fault(world)
        cases = number[_traces_by_word(len(world.trace))[words.pop(world.rng.integers(len(words)))]]
        pinned = cases[cases < world.size]
    world.candidate.wrong_answer[cases] = 1
    return None


@cache
def _traces_by_word(size: int) -> dict[str, list[int]]:
    found = defaultdict(list)
    for number, case in enumerate(traffic(size)):
        for word in dict.fromkeys(case.question.split()):
            found[word].append(number)
    return found


def judge(**habits: float) -> Plant:
    return lambda world: vars(world.judge).update(habits)


def no_judge(world: World) -> None:
    world.judge = None


def verbatim(share: float) -> Plant:
    """The model is steady, and mostly repeats the recorded text."""

    def plant(world: World) -> None:
        for agent in (world.baseline, world.candidate):
            agent.wrong_answer[:] = agent.wrong_tools[:] = agent.missed_rule[:] = STEADY
            agent.grade[:], agent.verbatim = RIGHT, share
        world.steady = np.arange(world.size)

    return plant


def reworded(world: World) -> None:
    world.candidate.style, world.candidate.verbatim = NEW_STYLE, 0


class Scenario:
    """`runs` is for 200 cases. A larger suite gets fewer."""

    def __init__(
        self,
        *plants: Plant,
        policy: dict[str, object] | None = None,
        early_stop: bool = False,
        has_store: bool = False,
        sizes: tuple[int, ...] = (200,),
        runs: int = 200,
    ) -> None:
        self.plants, self.policy = plants, Policy.model_validate(policy or {})
        self.early_stop, self.has_store, self.sizes, self.runs = early_stop, has_store, sizes, runs


SIZES = (50, 200, 1000)
SCENARIOS = {
    "Unchanged": Scenario(sizes=SIZES, runs=1000),
    "Unchanged, no cache": Scenario(no_cache),
    "Unchanged, stale cache": Scenario(stale_cache),
    "Unchanged, provider drifted": Scenario(drifted),
    "Unchanged, no judge": Scenario(no_judge),
    "Unchanged, judge slips 20% and favours the recorded text": Scenario(
        verbatim(0.5), judge(slips=0.2, loyalty=1), sizes=(200, 1000), runs=500
    ),
    "Unchanged, `--preset prompt-edit`": Scenario(policy={"preset": "prompt-edit"}),
    "Unchanged, `--early-stop`": Scenario(early_stop=True, sizes=(1000,)),
    "Neutral, 0.5% churn": Scenario(churn(0.005), runs=1000),
    "Neutral, 1% churn": Scenario(churn(0.01), runs=2000),
    "Neutral, 2% churn": Scenario(churn(0.02), sizes=SIZES, runs=1000),
    "Neutral, 6% churn": Scenario(churn(0.06), sizes=SIZES, runs=1000),
    "Neutral, 2% churn, with a store": Scenario(churn(0.02), has_store=True, runs=500),
    "Neutral, 6% of cases slip half the time, and as many stop": Scenario(churn(0.06, 0.5), runs=500),
    "Reworded, judge always wrong on 8%": Scenario(reworded, judge(always_wrong=0.08), runs=1000),
    "Reworded steady model, judge always wrong on 8%, follows order on 7%": Scenario(
        verbatim(0.95), reworded, judge(always_wrong=0.08, follows_order=0.07), sizes=SIZES, runs=1000
    ),
    "Tool use steadier": Scenario(steadier),
    "1 case breaks": Scenario(breaks(1)),
    "1 case breaks, `--preset prompt-edit`": Scenario(breaks(1), policy={"preset": "prompt-edit"}),
    "4 cases break, none is fixed": Scenario(breaks(4), sizes=SIZES, runs=500),
    "40% of a 5% stratum breaks, 2% churn": Scenario(churn(0.02), stratum_breaks, runs=500),
    "5% more break, 2% churn": Scenario(churn(0.02), breaks(10)),
    "10% more break, 2% churn": Scenario(churn(0.02), breaks(20), runs=500),
    "1% of traffic breaks: 1 or 2 pinned cases, 5,000 traces": Scenario(rare_fault, has_store=True, runs=500),
    "A 5% stratum makes a wrong call 40% of the time": Scenario(stratum_slips(0.4), sizes=(200, 1000)),
    "A steady model's 5% stratum makes a wrong call 70% of the time, no cache": Scenario(
        verbatim(0), no_cache, stratum_slips(0.7), runs=1000
    ),
    "The suite drops 5 points": Scenario(suite_drops, sizes=(200, 1000)),
    "The suite drops 5 points, `--strict`": Scenario(suite_drops, policy={"strict": True}, runs=20),
    "A fix to 10% of answers is undone": Scenario(fix_undone),
    "No judge; other tools on 20%, both arms off the recording": Scenario(no_judge, other_tools),
    "Output tokens up 40%": Scenario(wordier),
    "The answers of 5% of cases grow 20 times": Scenario(long_tail),
    "5% of replies, in any case, grow 20 times": Scenario(runaways),
    "Latency up 40%": Scenario(slower),
    "15% of replays stall": Scenario(stalling),
    "A third of calls time out": Scenario(timing_out),
}


@dataclass(frozen=True)
class Rates:
    runs: int
    regression: float
    inconclusive: float
    rounds: float
    calls_a_case: float


def one_run(name: str, size: int, number: int) -> tuple[str, int, float]:
    """Give the verdict, the rounds, and the calls a case."""
    scenario = SCENARIOS[name]
    world = World(size, np.random.default_rng([zlib.crc32(name.encode()), size, number]), has_store=scenario.has_store)
    for plant in scenario.plants:
        plant(world)
    result = world.run(scenario.policy, scenario.early_stop)
    return result.results.verdict, result.rounds, result.calls.total() / size


def measure(name: str, size: int, runs: int, starmap: Callable[..., Iterable[Any]] = itertools.starmap) -> Rates:
    verdicts, rounds, calls = zip(*starmap(one_run, [(name, size, number) for number in range(runs)]), strict=True)
    shares = (verdicts.count(verdict) / runs for verdict in ("regression", "inconclusive"))
    return Rates(runs, *shares, median(rounds), mean(calls))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="a factor on every entry's number of runs")
    parser.add_argument("--only", default="", help="the scenarios whose name matches this regular expression")
    parser.add_argument("--size", type=int, help="one size of suite, in place of each scenario's own")
    options = parser.parse_args()
    print("| Change | Cases | Runs | % regression | % inconclusive | Rounds | Calls a case |\n" + "|---" * 7 + "|")
    with Pool() as pool:
        for name, scenario in SCENARIOS.items():
            for size in ([options.size] if options.size else scenario.sizes) if re.search(options.only, name) else ():
                runs = max(1, round(options.scale * scenario.runs * min(1, 200 / size)))
                rates = measure(name, size, runs, pool.starmap)
                shares = (f"{100 * share:.3g}" for share in (rates.regression, rates.inconclusive))
                cells = name, f"{size:,}", f"{runs:,}", *shares, f"{rates.rounds:g}", f"{rates.calls_a_case:.1f}"
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
