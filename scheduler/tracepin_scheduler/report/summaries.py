"""A report's summaries: the balance of cases, each arm's figures and spending, and what a candidate changed."""

from collections.abc import Iterable
from statistics import fmean

import numpy as np

from tracepin import codec
from tracepin.model.arm import Agent
from tracepin.model.metrics import Metric
from tracepin.model.report import PERCENTILES, ArmSummary, CaseBalance, Changed, Spending, were_fixed
from tracepin.model.run import BASELINE, Mode, Spend, Status
from tracepin.store import runs
from tracepin.store.database import Connection
from tracepin.text import counted
from tracepin.verdict.balance import Flip
from tracepin.verdict.results import Results
from tracepin.verdict.sample import Sample, figure, good_share, latencies
from tracepin_scheduler.run_state import RunState

MAX_NAMED = 500
Spent = dict[int, Spend]  # by arm
RUNS_SEARCHED = 50


def case_balance(run_state: RunState, results: Results, failing: list[Flip]) -> CaseBalance:
    """Count and name the cases that broke, were fixed or changed. Every report leads with these."""
    broken, fixed, changed = (
        sorted(case for case, found in results.effects.items() if found == effect)
        for effect in ("broken", "fixed", "changed")
    )
    summary = f"{counted(len(broken), 'case') if broken else 'No case'} broke, {were_fixed(len(fixed))}, "
    summary += f"{len(changed):,} changed" if changed else "none changed"
    blamed = {flip.case for flip in failing if flip.metric.is_by_case}
    suspected = [flip.case for flip in results.suspects]
    if mixed := blamed.intersection(fixed):
        summary += f"; {len(mixed):,} of those fixed failed on another signal"
    if thin := blamed.difference(results.effects, suspected):
        summary += f"; {len(thin):,} failed in only some replays"
    if suspected:
        summary += f"; {len(suspected):,} looked worse, and the run ended before that was confirmed"
    if results.undecided:
        summary += f"; the judge could not decide {len(results.undecided):,}"
    if recordings := run_state.spec.arms[BASELINE].recordings:
        summary = (
            f"Based on one recording of each: {summary[0].lower()}{summary[1:]}"
            if recordings.pair_by
            else "With no pairs, the sets are compared as a whole"
        )
    if run_state.spec.mode is Mode.NO_BASELINE and not (run_state.suite.is_written or run_state.spec.is_drift):
        summary += ", based on one replay of each"
    named = [run_state.names(cases[:MAX_NAMED]) for cases in (broken, fixed, changed, suspected)]
    return CaseBalance(
        f"{summary}.", len(broken), len(fixed), len(changed), named[0], named[1], named[2], len(suspected), named[3]
    )


def arm_summary(run_state: RunState, spent: Spent, arm: int, sample: Sample) -> ArmSummary:
    rows, stratum = sample.baseline if arm == BASELINE else sample.candidate, sample.stratum
    tally, settings = run_state.tallies[arm], run_state.spec.arms[arm]
    by_stratum = [
        (quality, each.traffic)
        for number, each in enumerate(run_state.case_index.strata)
        if (quality := good_share(rows[stratum == number], Metric.ANSWER)) is not None
    ]
    in_traffic = sum(quality * weight for quality, weight in by_stratum) / max(1, sum(w for _, w in by_stratum))
    timed = rows[~np.isnan(sample.scores[:, Metric.LATENCY_P50])] if run_state.spec.mode is Mode.PAIRED else rows
    costs = [tally.costs[case] for case in sample.case.tolist() if case in tally.costs]
    return ArmSummary(
        label=settings.label,
        fingerprint=settings.fingerprint,
        prompt=codec.fingerprint(
            [run_state.suite.plan.prompt, settings.change.system_prompt, settings.change.append_prompt]
        ),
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


def spending(by_arm: Spent, arms: Iterable[int]) -> Spending:
    spent = [by_arm.get(arm, Spend()) for arm in arms]
    return Spending(
        sum(each.calls for each in spent),
        sum(each.input_tokens for each in spent),
        sum(each.output_tokens for each in spent),
        None if any(each.unpriced_calls for each in spent) else round(sum(each.cost for each in spent), 6),
    )


def what_changed(connection: Connection, run_state: RunState, arm: int, candidate: ArmSummary) -> Changed | None:
    """Say which of the prompt, the model, the parameters and the code a candidate changed."""
    if run_state.spec.arms[arm].recordings:
        return None
    if run_state.spec.mode is not Mode.PAIRED:
        return _since_last_pass(connection, run_state.suite.name, candidate) if run_state.suite.is_written else None
    change, baseline_models = run_state.spec.arms[arm].change, sorted(run_state.tallies[BASELINE].served_models)
    parts = {
        "prompt": any(text is not None for text in change.texts),
        "model": _other_model(candidate, baseline_models) if candidate.served_models else change.model is not None,
        "parameters": bool(change.parameters),
        "code": change.agent is not None and not _is_baselines_code(run_state, change.agent),
    }
    return Changed([part for part, is_changed in parts.items() if is_changed])


def _is_baselines_code(run_state: RunState, agent: Agent) -> bool:
    """Say whether an agent is the baseline's function, in a working tree that is at its commit with no edit."""
    old = run_state.spec.arms[BASELINE].agent
    is_in_working_tree = agent.folder and not agent.copy_of
    return bool(
        is_in_working_tree and old and old.commit and (old.name, old.commit) == (agent.name, run_state.spec.commit)
    )


def _since_last_pass(connection: Connection, suite_name: str, candidate: ArmSummary) -> Changed | None:
    """Say what changed since the suite's last pass, which is all that a run with no baseline can compare with."""
    for run in runs.newest(connection, statuses=[Status.FINISHED], suite=suite_name, limit=RUNS_SEARCHED):
        if run.verdict == "pass" and (report := runs.report(connection, run.id)):
            last = report.candidates[0].arm
            parts = {"prompt": last.prompt != candidate.prompt, "model": _other_model(candidate, last.served_models)}
            return Changed([part for part, is_changed in parts.items() if is_changed], run.id)
    return None


def _other_model(candidate: ArmSummary, models: list[str]) -> bool:
    return bool(candidate.served_models and models) and candidate.served_models != models
