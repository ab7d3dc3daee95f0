"""Aggregate a run's state, by stratum, into its report."""

import numpy as np

from tracepin.model.metrics import Metric
from tracepin.model.report import ArmSummary, CandidateResult, Changed, Hold, Report, StratumSummary, worst
from tracepin.model.run import BASELINE, JUDGE, Mode
from tracepin.store import replays
from tracepin.store.database import Connection
from tracepin.verdict.drift import drift
from tracepin.verdict.results import Results
from tracepin.verdict.sample import Sample
from tracepin_scheduler.report import changes
from tracepin_scheduler.report.balance import case_balance
from tracepin_scheduler.report.case_statuses import CaseStatuses
from tracepin_scheduler.report.doubts import doubts
from tracepin_scheduler.report.examples import example
from tracepin_scheduler.report.failures import failures
from tracepin_scheduler.report.notes import notes
from tracepin_scheduler.report.summaries import arm_summary, judge_summary, spending
from tracepin_scheduler.run_state import RunState

MAX_EXAMPLES, MAX_FAILED_CASES = 10, 500


def build_report(connection: Connection, run_state: RunState, capped: bool) -> tuple[Report, list[CaseStatuses]]:
    reporter = _Reporter(connection, run_state, capped)
    report = reporter.report()
    report.apply_holds()
    return report, reporter.statuses


class _Reporter:
    def __init__(self, connection: Connection, run_state: RunState, capped: bool) -> None:
        self._connection, self._run_state, self._capped = connection, run_state, capped
        self._spec, self._case_index = run_state.spec, run_state.case_index
        self.statuses: list[CaseStatuses] = []
        self._spent = replays.spent(connection, run_state.run.id)

    def report(self) -> Report:
        run_state, spec = self._run_state, self._spec
        results = {arm: self._results(arm) for arm in spec.candidates}
        candidates = [self._candidate(arm, own) for arm, own in results.items()]
        verdict = worst(candidate.verdict for candidate in candidates)
        deciding = next(candidate for candidate in candidates if candidate.verdict == verdict)
        sample = next(iter(results.values())).sample
        traffic = max(1, sum(stratum.traffic for stratum in run_state.suite.plan.strata))
        sizes = np.bincount(self._case_index.stratum)
        return Report(
            verdict=verdict,
            drift=drift(sample, self._case_index.stratum_names) if spec.mode is Mode.PAIRED else None,
            balance=deciding.balance,
            run=run_state.run.id,
            suite=run_state.suite.name,
            suite_version=run_state.suite.version,
            cases=len(self._case_index),
            cases_replayed=deciding.cases_replayed,
            calls={
                "candidate": spending(self._spent, spec.candidates).calls,
                "baseline": spending(self._spent, [BASELINE]).calls,
                "judge": spending(self._spent, [JUDGE]).calls,
            },
            cost=spending(self._spent, self._spent).cost,
            signals=deciding.signals,
            strata=[
                StratumSummary(stratum.name, int(size), round(stratum.traffic / traffic, 4))
                for stratum, size in zip(self._case_index.strata, sizes, strict=True)
            ],
            candidates=candidates,
            baseline=self._baseline(sample),
            judge=judge_summary(run_state, self._spent),
            notes=list(notes(self._connection, run_state, results)),
            is_gate=spec.subset is None,
            guaranteed=all(own.is_guaranteed for own in results.values()),
            can_be_accepted=not run_state.suite.is_written,
            rounds=run_state.rounds_done,
            policy=spec.policy.model_dump(mode="json") | {"tools": spec.tool_rules.model_dump(mode="json")},
            seed=spec.seed,
            commit=spec.commit,
            started_at=run_state.run.created_at,
            command=spec.command,
            url=spec.app_url and f"{spec.app_url.rstrip('/')}/runs/{run_state.run.id}",
        )

    def _results(self, arm: int) -> Results:
        run_state, strata = self._run_state, self._case_index.stratum_names
        musts = run_state.tallies[arm].musts, run_state.tallies[BASELINE].musts
        return Results(
            run_state.gates[arm],
            self._spec.policy,
            strata,
            lambda case: run_state.names([case])[0],
            musts,
            run_state.traffic_share,
        )

    def _candidate(self, arm: int, results: Results) -> CandidateResult:
        run_state, sample, tally = self._run_state, results.sample, self._run_state.tallies[arm]
        doubted = list(doubts(self._connection, run_state, arm, results, self._capped))
        failing = results.failing()
        failed = list(dict.fromkeys([*sorted(tally.musts.broken), *(flip.case for flip in failing)]))
        others = results.other_flips(set(failed))
        shown = [flip for flip in (*failing, *others) if flip.metric is not Metric.ASSERTIONS][:MAX_EXAMPLES]
        missed, missed_harmlessly = (
            dict.fromkeys(flip.case for flip in flips if flip.metric is Metric.ASSERTIONS)
            for flips in (failing, others)
        )
        unasserted = sorted(tally.unasserted.items())[:MAX_FAILED_CASES]
        summary, verdict = (
            arm_summary(self._run_state, self._spent, arm, sample),
            worst([results.verdict, "inconclusive" if doubted else "pass"]),
        )
        self.statuses.append(statuses := CaseStatuses(run_state, arm, results, self._capped))
        held = [name for name in self._case_index.stratum_names if name in self._spec.policy.review.hold]
        return CandidateResult(
            arm=summary,
            verdict=verdict,
            cases_replayed=len(np.unique(sample.case)),
            signals=results.signals,
            regressions=results.regressions,
            warnings=results.warnings,
            improvements=results.improvements,
            examples=[example(self._connection, run_state, arm, flip, counts=flip in failing) for flip in shown],
            failed_cases=self._run_state.names(failed[:MAX_FAILED_CASES]),
            doubts=doubted,
            failures=failures(self._connection, run_state, arm, missed, missed_harmlessly),
            unasserted=dict(
                zip(self._run_state.names([c for c, _ in unasserted]), (why for _, why in unasserted), strict=True)
            ),
            changed=self._changed(arm, summary, sample),
            hold=Hold(held, verdict, sum(map(statuses.queued_in, held))) if held and not self._spec.subset else None,
            balance=case_balance(run_state, results),
            similar_cases=self._similar_cases(arm),
        )

    def _similar_cases(self, arm: int) -> list[str]:
        run_state = self._run_state
        broken = {int(run_state.positions[flip.case]) for harm in run_state.gates[arm].harms for flip in harm.similar}
        return [turn.name for turn in run_state.similar.turns if turn.position in broken]

    def _baseline(self, sample: Sample) -> ArmSummary | None:
        return arm_summary(self._run_state, self._spent, BASELINE, sample) if self._spec.mode is Mode.PAIRED else None

    def _changed(self, arm: int, summary: ArmSummary, sample: Sample) -> Changed | None:
        if baseline := self._baseline(sample):
            return changes.against_baseline(self._spec.arms[arm], summary, baseline)
        suite = self._run_state.suite
        return changes.since_last_pass(self._connection, suite.name, summary) if suite.is_written else None
