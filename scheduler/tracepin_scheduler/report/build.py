"""Aggregate a run's state, by stratum, into its report."""

import numpy as np
from msgspec.structs import replace

from tracepin.model.arm import Change
from tracepin.model.report import CandidateResult, JudgeSummary, Report, StratumSummary, worst
from tracepin.model.run import BASELINE, JUDGE, Mode
from tracepin.store import replays
from tracepin.store.database import Connection
from tracepin.verdict.intents import not_made
from tracepin.verdict.recorded_sets import RecordedSetsGate, SetResults
from tracepin.verdict.results import Results
from tracepin.verdict.sample import drift
from tracepin_scheduler.planning.holds import held_strata
from tracepin_scheduler.report import summaries
from tracepin_scheduler.report.case_statuses import CaseStatuses, unreviewable
from tracepin_scheduler.report.causes import CandidateCauses
from tracepin_scheduler.report.examples import MAX_FAILED_CASES, examples, failures
from tracepin_scheduler.report.notes import doubts, notes
from tracepin_scheduler.report.summaries import Spent, arm_summary, spending
from tracepin_scheduler.run_state import RunState


def build_report(connection: Connection, run_state: RunState) -> tuple[Report, list[CaseStatuses]]:
    """Build a run's report, and the statuses of each candidate's cases."""
    spec, case_index, spent = run_state.spec, run_state.case_index, replays.spent(connection, run_state.run.id)
    results = {arm: _results(run_state, arm) for arm in spec.candidates}
    built = [_candidate(connection, run_state, arm, results[arm], spent) for arm in spec.candidates]
    candidates = [candidate for candidate, _ in built]
    verdict = worst(candidate.verdict for candidate in candidates)
    deciding = next(candidate for candidate in candidates if candidate.verdict == verdict)
    sample = next(iter(results.values())).sample
    traffic = max(1, run_state.suite.plan.traffic)
    roles = {"candidate": spec.candidates, "baseline": [BASELINE], "judge": [JUDGE]}
    is_replayed = spec.arms[BASELINE].recordings is None
    drifted = drift(sample, case_index.stratum_names) if spec.mode is Mode.PAIRED and is_replayed else None
    if drifted and spec.intents:
        drifted += " If an intended change is already merged, accept the run that introduced it."
    eligible = run_state.suite.size - len(spec.left_out)
    report = Report(
        verdict=verdict,
        drift=drifted,
        balance=deciding.balance,
        causes=deciding.causes,
        run=run_state.run.id,
        suite=run_state.suite.name,
        suite_version=run_state.suite.version,
        cases=len(case_index),
        cases_replayed=deciding.cases_replayed,
        cases_over_budget=eligible - len(case_index) if spec.subset and spec.is_gate else 0,
        calls={role: spending(spent, arms).calls for role, arms in roles.items()},
        cost=spending(spent, spent).cost,
        signals=deciding.signals,
        strata=[
            StratumSummary(stratum.name, int(size), round(stratum.traffic / traffic, 4))
            for stratum, size in zip(case_index.strata, np.bincount(case_index.stratum), strict=True)
        ],
        candidates=candidates,
        baseline=arm_summary(run_state, spent, BASELINE, sample) if spec.mode is Mode.PAIRED else None,
        judge=_judge(run_state, spent),
        notes=list(notes(connection, run_state, results)),
        is_gate=spec.is_gate,
        guaranteed=is_replayed and all(result.is_guaranteed for result in results.values()),
        can_be_accepted=is_replayed and not (run_state.suite.is_written or spec.is_drift),
        is_partial=run_state.is_cut_short,
        rounds=run_state.rounds_done,
        policy=spec.policy.model_dump(mode="json") | {"tools": spec.tool_rules.model_dump(mode="json")},
        seed=spec.seed,
        commit=spec.commit,
        started_at=run_state.run.created_at,
        command=spec.command,
        url=spec.app_url and f"{spec.app_url.rstrip('/')}/runs/{run_state.run.id}",
    )
    report.apply_holds()
    return report, [statuses for _, statuses in built]


def _results(run_state: RunState, arm: int) -> Results:
    kind = SetResults if isinstance(run_state.gates[arm], RecordedSetsGate) else Results
    return kind(
        run_state.gates[arm],
        run_state.spec.policy,
        run_state.case_index.stratum_names,
        lambda case: run_state.names([case])[0],
        (run_state.tallies[arm].musts, run_state.tallies[BASELINE].musts),
        run_state.traffic_share,
    )


def _candidate(
    connection: Connection, run_state: RunState, arm: int, results: Results, spent: Spent
) -> tuple[CandidateResult, CaseStatuses]:
    spec, tally = run_state.spec, run_state.tallies[arm]
    held = held_strata(connection, spec.policy, run_state.suite) if spec.is_gate else []
    doubted = [*doubts(connection, run_state, arm, results), *unreviewable(run_state, results, held)]
    verdict = worst([results.verdict, "inconclusive" if doubted else "pass"])
    summary = arm_summary(run_state, spent, arm, results.sample)

    failing = results.failing()
    failed = list(dict.fromkeys([*sorted(tally.musts.broken), *(flip.case for flip in failing)]))
    others = results.other_flips(set(failed))
    unasserted = sorted(tally.unasserted)[:MAX_FAILED_CASES]
    similar = {int(run_state.positions[flip.case]) for harm in run_state.gates[arm].harms for flip in harm.similar}

    causes, change = CandidateCauses(connection, run_state, arm, results, failing), spec.arms[arm].change
    statuses = CaseStatuses(run_state, arm, results, failing, causes.by_case, held, verdict)
    intended = tally.intents.results(spec.intents)
    candidate = CandidateResult(
        arm=summary,
        verdict=verdict,
        cases_replayed=len(np.unique(results.sample.case)),
        signals=results.signals,
        regressions=results.regressions,
        warnings=results.warnings,
        improvements=results.improvements,
        examples=examples(connection, run_state, arm, results, failing, others),
        failed_cases=run_state.names(failed[:MAX_FAILED_CASES]),
        doubts=doubted,
        failures=failures(connection, run_state, arm, failing, others),
        unasserted=dict(zip(run_state.names(unasserted), map(tally.unasserted.get, unasserted), strict=True)),
        changed=summaries.what_changed(connection, run_state, arm, summary),
        hold=statuses.hold,
        balance=summaries.case_balance(run_state, results, failing),
        intended_changes=intended,
        similar_cases=[turn.name for turn in run_state.similar.turns if turn.position in similar],
        can_be_blamed=spec.mode is Mode.PAIRED
        and replace(change, provider=None, model=None) != Change()
        and not (change.agent or change.recordings or not_made(intended)),
        causes=causes.causes,
        fixes=causes.fixes,
        confusion=causes.confusion,
    )
    return candidate, statuses


def _judge(run_state: RunState, spent: Spent) -> JudgeSummary | None:
    if (judge := run_state.spec.judge) is None:
        return None
    rubric = f"{judge.rubric.name}@{judge.rubric.version}"
    return JudgeSummary(f"{judge.provider}:{judge.model}", rubric, spending(spent, [JUDGE]))
