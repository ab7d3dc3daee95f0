"""What a run is expected to take, and the most that it may. `--dry-run` shows both, and the most is its cap."""

import math
from collections import defaultdict

from msgspec import Struct

from tracepin.config.project import Config
from tracepin.model.money import Budget
from tracepin.model.run import BASELINE, JUDGE, Mode, RunSpec
from tracepin.model.suite import Suite
from tracepin.store.database import Connection
from tracepin_scheduler.forecast import Forecast, Plan, total
from tracepin_scheduler.workload import Work

MAX_CALLS = 2**31 - 1
USUAL_ROUNDS = 6
UNCACHED_MARGIN = 1.5  # A usual run must still fit if the provider's cache is never hit.


class Line(Struct):
    label: str
    calls: float
    input_tokens: float
    output_tokens: float
    cost: float | None


class Estimate(Struct):
    """`total` is what a pass is expected to take, and the run stops at `max_calls` or `max_cost`."""

    cases: int
    lines: list[Line]
    total: Line
    cost_uncached: float | None
    first_round_calls: int
    seconds: float
    timed_by: str
    max_calls: int
    max_cost: float | None
    notes: list[str]


def estimate(connection: Connection, config: Config, suite: Suite, spec: RunSpec, asked: Budget) -> Estimate:
    forecast = Forecast(connection, config, suite, spec)
    expected = forecast.expected()
    by_arm: dict[int, Work] = defaultdict(Work)
    for call, work in expected.items():
        by_arm[call.arm] += work
    labels = {arm: spec.arms[arm].label for arm in spec.candidates} | {BASELINE: "baseline", JUDGE: "judge"}
    lines = [_line(labels[arm], by_arm[arm]) for arm in (*range(len(spec.arms)), JUDGE) if by_arm[arm].calls]
    rounds = 2 * USUAL_ROUNDS if spec.mode is Mode.PAIRED else 1
    times = {"the slowest replays of each round": forecast.workload.longest_s * rounds} | _times(config, expected)
    timed_by = max(times, key=times.__getitem__)
    max_calls, max_cost = caps(connection, config, suite, spec, asked, forecast)
    return Estimate(
        cases=len(forecast.case_index),
        lines=lines,
        total=_line("total", total(expected)),
        cost_uncached=_known(total(expected).cost_uncached),
        first_round_calls=round(total(forecast.screen()).calls),
        seconds=times[timed_by],
        timed_by=timed_by,
        max_calls=max_calls,
        max_cost=max_cost,
        notes=[*spec.notes, *(f"This run cannot pass: {doubt}." for doubt in spec.doubts)],
    )


def caps(
    connection: Connection, config: Config, suite: Suite, spec: RunSpec, asked: Budget, forecast: Forecast | None = None
) -> tuple[int, float | None]:
    """Give a run's caps on calls and dollars. Those that the user sets take the place of the run's own maximum."""
    max_calls, max_cost = asked.max_calls or config.budget.max_calls, asked.max_cost or config.budget.max_cost
    if max_calls:
        return max_calls, max_cost
    forecast = forecast or Forecast(connection, config, suite, spec)
    most = total(forecast.most())
    if not (max_cost or spec.arms[BASELINE].agent) and most.cost > 0:  # An agent may call models with no known price.
        usual = total(forecast.expected())
        costs = most.cost, UNCACHED_MARGIN * usual.cost_uncached, usual.cost + usual.cost_of_long_replies
        max_cost = math.ceil(100 * max(costs)) / 100
    return min(MAX_CALLS, math.ceil(most.calls)), max_cost


def _times(config: Config, plan: Plan) -> dict[str, float]:
    """Give the time that the work takes under each of the providers' limits."""
    times = {}
    for name in dict.fromkeys(call.provider for call in plan):
        if settings := config.provider(name):
            work = total({call: work for call, work in plan.items() if call.provider == name})
            times[f"{name}'s max_in_flight"] = work.seconds / settings.max_in_flight
            tokens = work.input_tokens + work.output_tokens
            for unit, amount, limit in (("rpm", work.calls, settings.rpm), ("tpm", tokens, settings.tpm)):
                if limit:
                    times[f"{name}'s {unit}"] = amount / (limit * settings.share) * 60
    return times


def _line(label: str, work: Work) -> Line:
    return Line(label, work.calls, work.input_tokens, work.output_tokens, _known(work.cost))


def _known(cost: float) -> float | None:
    return None if math.isnan(cost) else cost
