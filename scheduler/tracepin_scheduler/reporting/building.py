"""Aggregate a run's course, by stratum, into its report."""

import numpy as np

from tracepin.model.metrics import Metric
from tracepin.report import (
    ArmSummary,
    CandidateResult,
    Changed,
    Hold,
    Report,
    StratumSummary,
    worst,
)
from tracepin.runs import BASELINE, JUDGE, Mode
from tracepin.store import replays
from tracepin.store.database import Connection
from tracepin.verdict.drift import drift
from tracepin.verdict.results import Results
from tracepin.verdict.sample import Sample
from tracepin_scheduler.course import Course
from tracepin_scheduler.reporting import changes
from tracepin_scheduler.reporting.balance import case_balance
from tracepin_scheduler.reporting.doubts import doubts
from tracepin_scheduler.reporting.examples import example
from tracepin_scheduler.reporting.failures import failures
from tracepin_scheduler.reporting.notes import notes
from tracepin_scheduler.reporting.standings import Standings
from tracepin_scheduler.reporting.summaries import arm_summary, judge_summary, spending

MOST_EXAMPLES, MOST_FAILED_CASES = 10, 500


def build_report(connection: Connection, course: Course, capped: bool) -> tuple[Report, list[Standings]]:
    reporter = _Reporter(connection, course, capped)
    report = reporter.report()
    report.apply_holds()
    return report, reporter.standings


class _Reporter:
    def __init__(self, connection: Connection, course: Course, capped: bool) -> None:
        self._connection, self._course, self._capped = connection, course, capped
        self._spec, self._roster = course.spec, course.roster
        self.standings: list[Standings] = []
        self._spent = replays.spent(connection, course.run.id)

    def report(self) -> Report:
        course, spec = self._course, self._spec
        results = {arm: self._results(arm) for arm in spec.candidates}
        candidates = [self._candidate(arm, own) for arm, own in results.items()]
        verdict = worst(candidate.verdict for candidate in candidates)
        deciding = next(candidate for candidate in candidates if candidate.verdict == verdict)
        sample = next(iter(results.values())).sample
        traffic = max(1, sum(stratum.traffic for stratum in course.suite.plan.strata))
        sizes = np.bincount(self._roster.stratum)
        return Report(
            verdict=verdict,
            drift=drift(sample, self._roster.stratum_names) if spec.mode is Mode.PAIRED else None,
            balance=deciding.balance,
            run=course.run.id,
            suite=course.suite.name,
            suite_version=course.suite.version,
            cases=len(self._roster),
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
                for stratum, size in zip(self._roster.strata, sizes, strict=True)
            ],
            candidates=candidates,
            baseline=self._baseline(sample),
            judge=judge_summary(course, self._spent),
            notes=list(notes(self._connection, course, results)),
            is_gate=spec.subset is None,
            guaranteed=all(own.is_guaranteed for own in results.values()),
            can_be_accepted=not course.suite.is_written,
            rounds=course.rounds_done,
            policy=spec.policy.model_dump(mode="json") | {"tools": spec.tool_rules.model_dump(mode="json")},
            seed=spec.seed,
            commit=spec.commit,
            started_at=course.run.created_at,
            command=spec.command,
            url=spec.app_url and f"{spec.app_url.rstrip('/')}/runs/{course.run.id}",
        )

    def _results(self, arm: int) -> Results:
        course, strata = self._course, self._roster.stratum_names
        musts = course.tallies[arm].musts, course.tallies[BASELINE].musts
        return Results(
            course.gates[arm],
            self._spec.policy,
            strata,
            lambda case: course.names([case])[0],
            musts,
            course.traffic_share,
        )

    def _candidate(self, arm: int, results: Results) -> CandidateResult:
        course, sample, tally = self._course, results.sample, self._course.tallies[arm]
        doubted = list(doubts(self._connection, course, arm, results, self._capped))
        failing = results.failing()
        failed = list(dict.fromkeys([*sorted(tally.musts.broken), *(flip.case for flip in failing)]))
        others = results.other_flips(set(failed))
        shown = [flip for flip in (*failing, *others) if flip.metric is not Metric.ASSERTIONS][:MOST_EXAMPLES]
        missed, missed_harmlessly = (
            dict.fromkeys(flip.case for flip in flips if flip.metric is Metric.ASSERTIONS)
            for flips in (failing, others)
        )
        unasserted = sorted(tally.unasserted.items())[:MOST_FAILED_CASES]
        summary, verdict = (
            arm_summary(self._course, self._spent, arm, sample),
            worst([results.verdict, "inconclusive" if doubted else "pass"]),
        )
        self.standings.append(standings := Standings(course, arm, results, self._capped))
        held = [name for name in self._roster.stratum_names if name in self._spec.policy.review.hold]
        return CandidateResult(
            arm=summary,
            verdict=verdict,
            cases_replayed=len(np.unique(sample.case)),
            signals=results.signals,
            regressions=results.regressions,
            warnings=results.warnings,
            improvements=results.improvements,
            examples=[example(self._connection, course, arm, flip, counts=flip in failing) for flip in shown],
            failed_cases=self._course.names(failed[:MOST_FAILED_CASES]),
            doubts=doubted,
            failures=failures(self._connection, course, arm, missed, missed_harmlessly),
            unasserted=dict(
                zip(self._course.names([c for c, _ in unasserted]), (why for _, why in unasserted), strict=True)
            ),
            changed=self._changed(arm, summary, sample),
            hold=Hold(held, verdict, sum(map(standings.queued_in, held))) if held and not self._spec.subset else None,
            balance=case_balance(course, results),
            similar_cases=self._similar_cases(arm),
        )

    def _similar_cases(self, arm: int) -> list[str]:
        course = self._course
        broken = {int(course.positions[flip.case]) for harm in course.gates[arm].harms for flip in harm.similar}
        return [turn.name for turn in course.similar.turns if turn.position in broken]

    def _baseline(self, sample: Sample) -> ArmSummary | None:
        return arm_summary(self._course, self._spent, BASELINE, sample) if self._spec.mode is Mode.PAIRED else None

    def _changed(self, arm: int, summary: ArmSummary, sample: Sample) -> Changed | None:
        if baseline := self._baseline(sample):
            return changes.against_baseline(self._spec.arms[arm], summary, baseline)
        suite = self._course.suite
        return changes.since_last_pass(self._connection, suite.name, summary) if suite.is_written else None
