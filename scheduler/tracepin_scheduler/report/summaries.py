"""The report's summaries of each arm and of the judge: quality, latency and spending."""

from collections.abc import Iterable
from statistics import fmean

import numpy as np

from tracepin import codec
from tracepin.model.metrics import Metric
from tracepin.model.report import PERCENTILES, ArmSummary, JudgeSummary, Spending
from tracepin.model.run import BASELINE, JUDGE, Mode, Spend
from tracepin.verdict.sample import Sample, figure, good_share, latencies
from tracepin_scheduler.run_state import RunState

Spent = dict[int, Spend]  # by arm


def arm_summary(run_state: RunState, spent: Spent, arm: int, sample: Sample) -> ArmSummary:
    rows, stratum = sample.baseline if arm == BASELINE else sample.candidate, sample.stratum
    tally, own = run_state.tallies[arm], run_state.spec.arms[arm]
    by_stratum = [
        (quality, each.traffic)
        for number, each in enumerate(run_state.case_index.strata)
        if (quality := good_share(rows[stratum == number], Metric.ANSWER)) is not None
    ]
    in_traffic = sum(quality * weight for quality, weight in by_stratum) / max(1, sum(w for _, w in by_stratum))
    timed = rows[~np.isnan(sample.scores[:, Metric.LATENCY_P50])] if run_state.spec.mode is Mode.PAIRED else rows
    costs = [tally.costs[case] for case in sample.case.tolist() if case in tally.costs]
    return ArmSummary(
        label=own.label,
        fingerprint=own.fingerprint,
        prompt=codec.fingerprint([run_state.suite.plan.prompt, own.change.system_prompt, own.change.append_prompt]),
        served_models=sorted(tally.served_models),
        quality=good_share(rows, Metric.ANSWER),
        quality_in_traffic=round(in_traffic, 4) if by_stratum else None,
        tool_accuracy=good_share(rows, Metric.TOOLS),
        rejoined_share=round(tally.rejoined / tally.replays, 4) if tally.replays else None,
        latency_p50_ms=figure(timed[:, Metric.LATENCY_P50], Metric.LATENCY_P50),
        latency_p95_ms=figure(timed[:, Metric.LATENCY_P95], Metric.LATENCY_P95),
        latency_ms=latencies(timed, PERCENTILES),
        cost_per_case=fmean(costs) if costs else None,
        spent=spending(spent, [arm]),
    )


def judge_summary(run_state: RunState, spent: Spent) -> JudgeSummary | None:
    if (judge := run_state.spec.judge) is None:
        return None
    rubric = f"{judge.rubric.name}@{judge.rubric.version}"
    return JudgeSummary(f"{judge.provider}:{judge.model}", rubric, spending(spent, [JUDGE]))


def spending(by_arm: Spent, arms: Iterable[int]) -> Spending:
    spent = [by_arm.get(arm, Spend()) for arm in arms]
    return Spending(
        sum(each.calls for each in spent),
        sum(each.input_tokens for each in spent),
        sum(each.output_tokens for each in spent),
        None if any(each.unpriced_calls for each in spent) else round(sum(each.cost for each in spent), 6),
    )
