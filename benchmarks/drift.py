"""How often `tracepin drift` fails a simulated flaky model: `python -m benchmarks.drift [RUNS]`."""

import sys
from typing import NamedTuple

import numpy as np

from tracepin.model.metrics import Metric
from tracepin.model.policy import Policy, SignalPolicy
from tracepin.verdict.drift import DriftGate
from tracepin.verdict.gate import STORED_REPLAYS, Cases
from tracepin.verdict.rows import MARKS, OUTPUT_LENGTH, Floats, Ints, no_replays
from tracepin.verdict.rules import Rules

STRATA, JUDGE_SLIPS = 8, 0.05
POLICY = Policy(signals={"latency": SignalPolicy(action="off")})
TOKENS = [Metric.OUTPUT_TOKENS, Metric.TOTAL_OUTPUT_TOKENS, OUTPUT_LENGTH]


class Change(NamedTuple):
    broken_share: float = 0
    is_together: bool = False  # whether the broken cases lie in one stratum
    more_often_bad: float = 0  # in every case
    growth: float = 1  # of the output


CHANGES = {
    "Unchanged": Change(),
    "5% of cases break": Change(0.05),
    "10% of cases break": Change(0.1),
    "25% of cases break": Change(0.25),
    "Half of one stratum breaks": Change(0.5 / STRATA, is_together=True),
    "Every case is bad 10 points more often": Change(more_often_bad=0.1),
    "Output grows by 50%": Change(growth=1.5),
}


def has_drifted(seed: int, size: int, change: str = "Unchanged", *, is_first: bool = False) -> bool:
    """Check one model, in which 30% of cases are flaky and 5% nearly always bad, on its answers and its calls."""
    rng = np.random.default_rng(seed)
    broken_share, is_together, more_often_bad, growth = CHANGES[change]
    kind = rng.random((size, 2))
    bad_share = np.where(kind < 0.05, 0.95, np.where(kind < 0.35, rng.uniform(0.1, 0.8, kind.shape), 0.01))
    recorded_bad = rng.random(kind.shape) < bad_share
    stratum = np.arange(size) * STRATA // size

    def replay(cases: Ints, growth: float = 1) -> Floats:
        rows = no_replays(len(cases))
        ranks = 1.0 * (rng.random((len(cases), 2)) < bad_share[cases]) - recorded_bad[cases]
        slips = rng.random(ranks.shape) < JUDGE_SLIPS
        rows[:, [Metric.ANSWER, Metric.TOOLS]] = np.where(slips, rng.integers(-1, 2, ranks.shape), ranks)
        rows[:, [Metric.ANSWER_CHANGED, Metric.TOOLS_CHANGED]] = rng.random(ranks.shape) < JUDGE_SLIPS
        rows[:, [Metric.ERRORS, MARKS]] = 0
        rows[:, TOKENS] = rng.normal(np.log(100 * growth), 0.3, (len(cases), 1))
        return rows

    controls = np.stack([replay(np.arange(size)) for _ in range(1 if is_first else STORED_REPLAYS)], axis=1)
    if is_first:
        controls[..., : Metric.MUST] = 0
    order = np.arange(size) if is_together else rng.permutation(size)
    bad_share[order[: round(broken_share * size)], 0] = 1
    bad_share[:, 0] += more_often_bad
    gate = DriftGate(Cases(stratum), controls, Rules(POLICY, list(map(str, range(STRATA))), spare_replays=0))
    while batches := gate.next_round():
        gate.read(batches, [[replay(batch.cases, growth)] for batch in batches])
    return gate.has_regressed


def main(runs: int) -> None:
    print("| Change | Cases | Runs | % that fail | % at a first check |\n|---|---|---|---|---|")
    for change in CHANGES:
        for size, count in ((40, runs), (200, runs)) if change == "Unchanged" else ((200, runs // 5),):
            shares = (
                np.mean([has_drifted(seed, size, change, is_first=is_first) for seed in range(count)])
                for is_first in (False, True)
            )
            print(f"| {change} | {size} | {count:,} |", *(f"{100 * share:.3g} |" for share in shares))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
