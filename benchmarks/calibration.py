"""How often the verdict is right: prints the table of docs/verdict.md. Every entry has its own fixed seed."""

import argparse
import zlib
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from multiprocessing import Pool
from statistics import mean, median

import numpy as np

from benchmarks.world import BETTER, EQUIVALENT, STEADY, World
from tracepin.policy import Policy
from tracepin.verdict.measures import Ints

SIZES = (50, 200, 1000)


def unchanged(world: World) -> None:
    pass


def no_cache(world: World) -> None:
    world.when_cached = None


def stale_cache(world: World) -> None:
    """A fifth of the cases had each other's habits when they were cached."""
    then = world.when_cached = deepcopy(world.baseline)
    cases = world.some(world.size / 5, np.arange(world.size))
    others = world.rng.permutation(cases)
    for habit in (then.wrong_answer, then.wrong_tools, then.failed_assertion):
        habit[cases] = habit[others]


def drifted(world: World) -> None:
    """Since the cache was made, both arms became 5 points worse and 40% slower."""
    suite_drops(world)
    slower(world)
    world.baseline = world.candidate


def breaks(count: int) -> Callable[[World], None]:
    def plant(world: World) -> None:
        world.candidate.wrong_answer[world.some(count)] = 1

    return plant


def stratum_breaks(world: World) -> None:
    world.candidate.wrong_answer[world.some(0.4 * len(world.first_stratum), world.first_stratum)] = 1


def _drop(world: World, cases: Ints, points: float) -> None:
    right = 1 - world.candidate.wrong_answer[cases]
    world.candidate.wrong_answer[cases] = 1 - right * (1 - points / right.mean())


def stratum_drops(world: World) -> None:
    _drop(world, world.first_stratum, 0.15)


def suite_drops(world: World) -> None:
    _drop(world, np.arange(world.size), 0.05)


def fix_undone(world: World) -> None:
    cases = world.some(world.size / 10)
    world.baseline.good_rank[cases], world.candidate.good_rank[cases] = BETTER, EQUIVALENT


def other_tools(world: World) -> None:
    """Both arms have left the recording for good on a tenth of the cases, each in its own way."""
    cases = world.some(world.size / 10)
    world.baseline.usual_tools[cases], world.candidate.usual_tools[cases] = 3, 4


def steadier(world: World) -> None:
    world.candidate.wrong_tools[:] = STEADY


def wordier(world: World) -> None:
    world.candidate.log_tokens[:, 1] += np.log(1.4)


def slower(world: World) -> None:
    world.candidate.log_latency += np.log(1.4)


def stalling(world: World) -> None:
    world.candidate.stalls = 0.15


def reworded(harsh_share: float = 0.5, blind_share: float = 0, verbatim: float = 0.95) -> Callable[[World], None]:
    """The baseline mostly repeats the recorded text, so only the candidate is exposed to the judge's slips."""

    def plant(world: World) -> None:
        world.judge.harsh_share = harsh_share
        if verbatim:
            for agent in (world.baseline, world.candidate):
                agent.wrong_answer[:] = agent.wrong_tools[:] = agent.failed_assertion[:] = STEADY
                agent.good_rank[:] = EQUIVALENT
            world.baseline.verbatim = verbatim
        world.judge.blind_spots = np.flatnonzero(world.rng.random(world.size) < blind_share)

    return plant


def reworded_and_broken(world: World) -> None:
    reworded(2 / 3)(world)
    breaks(3)(world)


@dataclass(frozen=True)
class Scenario:
    plant: Callable[[World], None]
    policy: dict[str, object] = field(default_factory=dict)
    early_stop: bool = False
    sizes: tuple[int, ...] = SIZES


TOLERANT: dict[str, object] = {"signals": {"answer": {"tolerance": 0.05}}}
SCENARIOS = {
    "Unchanged": Scenario(unchanged, sizes=(*SIZES, 10_000)),
    "Unchanged, no cache": Scenario(no_cache),
    "Unchanged, stale cache": Scenario(stale_cache),
    "Unchanged, provider drifted": Scenario(drifted),
    "Tool use steadier": Scenario(steadier),
    "1 case breaks": Scenario(breaks(1)),
    "3 cases break": Scenario(breaks(3)),
    "40% of a 5% stratum breaks": Scenario(stratum_breaks),
    "A 5% stratum drops 15 points": Scenario(stratum_drops, sizes=(*SIZES, 10_000)),
    "The suite drops 5 points": Scenario(suite_drops),
    "A fix to 10% of answers is undone": Scenario(fix_undone),
    "Other tools on 10%, both arms off the recording": Scenario(other_tools),
    "Output tokens up 40%": Scenario(wordier),
    "Latency up 40%": Scenario(slower),
    "15% of replays stall": Scenario(stalling),
    "Reworded; noisy model, harsh judge": Scenario(reworded(2 / 3, verbatim=0)),
    "Reworded; near-deterministic model, even judge": Scenario(reworded()),
    "Reworded; near-deterministic model, harsh judge": Scenario(reworded(2 / 3)),
    "Reworded; near-deterministic model, judge blind on 1%": Scenario(reworded(blind_share=0.01)),
    "Reworded; the same, with an `answer` tolerance of 0.05": Scenario(reworded(blind_share=0.01), TOLERANT),
    "Reworded; near-deterministic model, and 3 cases break": Scenario(reworded_and_broken),
    "`--early-stop`, unchanged": Scenario(unchanged, early_stop=True, sizes=(*SIZES, 10_000)),
    "`--early-stop`, 3 cases break": Scenario(breaks(3), early_stop=True),
    "`--strict`, the suite drops 5 points": Scenario(suite_drops, {"strict": True}),
}


@dataclass(frozen=True)
class Rates:
    regression: float
    inconclusive: float
    rounds: float
    calls_a_case: float


def measure(name: str, size: int, runs: int) -> Rates:
    scenario, rng = SCENARIOS[name], np.random.default_rng([zlib.crc32(name.encode()), size])
    policy, verdicts, rounds, calls = Policy.model_validate(scenario.policy), [], [], []
    for _ in range(runs):
        world = World(size, rng)
        scenario.plant(world)
        result = world.run(policy, scenario.early_stop)
        verdicts.append(result.verdict)
        rounds.append(result.rounds)
        calls.append(result.calls.total() / size)
    return Rates(
        verdicts.count("regression") / runs, verdicts.count("inconclusive") / runs, median(rounds), mean(calls)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", default="", help="the scenarios whose name holds this")
    options = parser.parse_args()
    columns = (*SIZES, 10_000)
    print("| Change |", *(f"{size:,} |" for size in columns), "Rounds | Calls a case |\n" + "|---" * 7 + "|")
    with Pool() as pool:
        for name in (name for name in SCENARIOS if options.only in name):
            sizes = SCENARIOS[name].sizes
            rates = dict(zip(sizes, pool.starmap(measure, [(name, size, options.runs) for size in sizes]), strict=True))
            shown = {size: f"{100 * own.regression:.4g} / {100 * own.inconclusive:.4g}" for size, own in rates.items()}
            cells = (
                name,
                *(shown.get(size, "") for size in columns),
                f"{rates[200].rounds:g}",
                f"{rates[200].calls_a_case:.1f}",
            )
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
