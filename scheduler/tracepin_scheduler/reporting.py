"""Aggregate a run's course, by stratum, into its report."""

import shlex
from collections.abc import Iterable, Iterator

import numpy as np

from tracepin import codec
from tracepin.report import (
    PERCENTILES,
    ArmSummary,
    CandidateResult,
    Changed,
    Hold,
    JudgeSummary,
    Report,
    Spending,
    StratumSummary,
    worst,
)
from tracepin.runs import BASELINE, JUDGE, Mode, Spend
from tracepin.store import replays, suites
from tracepin.store.database import Connection, chunked
from tracepin.verdict.culprits import culprits
from tracepin.verdict.gate import Gate
from tracepin.verdict.measures import Floats, Measure
from tracepin.verdict.results import Results
from tracepin.verdict.sample import Sample, figure
from tracepin_scheduler import changes
from tracepin_scheduler.course import Course
from tracepin_scheduler.examples import example
from tracepin_scheduler.failures import failures
from tracepin_scheduler.judges import judge_notes
from tracepin_scheduler.lifecycle import raise_budget_command
from tracepin_scheduler.standings import Standings

MOST_EXAMPLES, MOST_FAILED_CASES = 10, 500
MOST_STOPPED_SHARE = 0.3  # of the suite; a flaky agent leaves its own recording in a fifth of cases
MOST_UNCHECKED_SHARE = 0.1  # of a stratum; one case is always forgiven, unless it is the only one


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
            run=course.run.id,
            suite=course.suite.name,
            suite_version=course.suite.version,
            cases=len(self._roster),
            cases_replayed=deciding.cases_replayed,
            calls={
                "candidate": self._spending(spec.candidates).calls,
                "baseline": self._spending([BASELINE]).calls,
                "judge": self._spending([JUDGE]).calls,
            },
            cost=self._spending(self._spent).cost,
            signals=deciding.signals,
            strata=[
                StratumSummary(stratum.name, int(size), round(stratum.traffic / traffic, 4))
                for stratum, size in zip(self._roster.strata, sizes, strict=True)
            ],
            candidates=candidates,
            baseline=self._baseline(sample),
            judge=self._judge(),
            notes=list(self._notes(results)),
            is_gate=spec.subset is None,
            guaranteed=spec.mode is Mode.PAIRED,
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
        return Results(course.gates[arm], self._spec.policy, strata, lambda case: self._names([case])[0], musts)

    def _candidate(self, arm: int, results: Results) -> CandidateResult:
        course, sample, tally = self._course, results.sample, self._course.tallies[arm]
        found, doubts = culprits(course.gates[arm], sample), list(self._doubts(arm, results))
        missed = dict.fromkeys(culprit.case for culprit in found if culprit.measure == Measure.ASSERTIONS)
        shown = [culprit for culprit in found if culprit.measure != Measure.ASSERTIONS][:MOST_EXAMPLES]
        failed = list(dict.fromkeys([*sorted(tally.musts.broken), *(culprit.case for culprit in found)]))
        unasserted = sorted(tally.unasserted.items())[:MOST_FAILED_CASES]
        summary, verdict = self._arm(arm, sample), worst([results.verdict, "inconclusive" if doubts else "pass"])
        self.standings.append(standings := Standings(course, arm, sample, found))
        held = [name for name in self._roster.stratum_names if name in self._spec.policy.review.hold]
        return CandidateResult(
            arm=summary,
            verdict=verdict,
            cases_replayed=len(np.unique(sample.case)),
            signals=results.signals,
            regressions=results.regressions,
            warnings=results.warnings,
            improvements=results.improvements,
            examples=[example(self._connection, course, arm, culprit) for culprit in shown],
            failed_cases=self._names(failed[:MOST_FAILED_CASES]),
            doubts=doubts,
            failures=failures(self._connection, course, arm, missed),
            unasserted=dict(zip(self._names([c for c, _ in unasserted]), (why for _, why in unasserted), strict=True)),
            changed=self._changed(arm, summary, sample),
            hold=Hold(held, verdict, sum(map(standings.queued_in, held))) if held and not self._spec.subset else None,
        )

    def _baseline(self, sample: Sample) -> ArmSummary | None:
        return self._arm(BASELINE, sample) if self._spec.mode is Mode.PAIRED else None

    def _changed(self, arm: int, summary: ArmSummary, sample: Sample) -> Changed | None:
        if baseline := self._baseline(sample):
            return changes.against_baseline(self._spec.arms[arm], summary, baseline)
        suite = self._course.suite
        return changes.since_last_pass(self._connection, suite.name, summary) if suite.is_written else None

    def _doubts(self, arm: int, results: Results) -> Iterator[str]:
        """A run that checked nothing, or too little, never passes."""
        if self._capped:
            yield f"the budget is spent; go on with `{raise_budget_command(self._connection, self._course.run)}`"
            return
        if not any(signal.action == "block" for signal in results.signals.values()):
            yield "no signal that can block was checked; see the policy"
        if 2 * len(erred := _erred_cases(results.sample)) > len(results.sample.case):
            yield f"most replays erred, so little else was compared; `{self._show_command(erred[0])}` says how"
        if unasserted := sorted(self._course.tallies[arm].unasserted):
            command = self._show_command(unasserted[0])
            yield f"assertions could not be checked in {len(unasserted)} of the cases; `{command}` says why"
        yield from (*results.unchecked_bounds, *self._spec.doubts)
        stopped = np.bincount(
            self._roster.stratum[self._stopped_alike(arm, results.sample)], minlength=len(self._roster.strata)
        )
        sizes = np.bincount(self._roster.stratum)
        if stopped.sum() > MOST_STOPPED_SHARE * sizes.sum() or (2 * stopped > np.maximum(sizes, 2)).any():
            yield f"in {stopped.sum()} cases both arms left the recording; record again, or see --unrecorded"
        of_candidate, of_baseline = (self._course.tallies[each].unchecked for each in (arm, BASELINE))
        if self._spec.mode is Mode.PAIRED and (alone := len(of_candidate - of_baseline)):
            yield f"{alone} of the cases could be checked on the baseline and not on the candidate"
        unchecked = of_candidate | of_baseline
        stratum, size = self._roster.stratum, len(self._roster.strata)
        lost = np.bincount(stratum[list(unchecked)], minlength=size)
        tried = np.bincount(stratum[list(unchecked.union(results.sample.case.tolist()))], minlength=size)
        for name, own_lost, own_tried in zip(self._roster.stratum_names, lost, tried, strict=True):
            if own_lost > max(1, MOST_UNCHECKED_SHARE * own_tried) or 0 < own_lost == own_tried:
                yield f"{own_lost} of {own_tried} cases in {name} could not be checked"

    def _stopped_alike(self, arm: int, sample: Sample) -> list[int]:
        """The cases of which little is known: the candidate stopped, and the baseline is off the recording too."""
        return sorted(
            self._course.tallies[arm].stopped.intersection(sample.case[sample.baseline[:, Measure.TOOLS] > 0].tolist())
        )

    def _arm(self, arm: int, sample: Sample) -> ArmSummary:
        rows, stratum = sample.baseline if arm == BASELINE else sample.candidate, sample.stratum
        tally, own = self._course.tallies[arm], self._spec.arms[arm]
        by_stratum = [
            (quality, each.traffic)
            for number, each in enumerate(self._roster.strata)
            if (quality := _good_share(rows[stratum == number], Measure.ANSWER)) is not None
        ]
        in_traffic = sum(quality * weight for quality, weight in by_stratum) / max(1, sum(w for _, w in by_stratum))
        return ArmSummary(
            label=own.label,
            fingerprint=own.fingerprint,
            prompt=codec.fingerprint(
                [self._course.suite.plan.prompt, own.change.system_prompt, own.change.append_prompt]
            ),
            served_models=sorted(tally.served_models),
            quality=_good_share(rows, Measure.ANSWER),
            quality_in_traffic=round(in_traffic, 4) if by_stratum else None,
            tool_accuracy=_good_share(rows, Measure.TOOLS),
            rejoined_share=round(tally.rejoined / tally.replays, 4) if tally.replays else None,
            latency_p50_ms=figure(rows, Measure.LATENCY_P50),
            latency_p95_ms=figure(rows, Measure.LATENCY_P95),
            latency_ms=sample.latencies(rows, PERCENTILES),
            cost_per_case=tally.cost / tally.priced if tally.priced else None,
            spent=self._spending([arm]),
        )

    def _judge(self) -> JudgeSummary | None:
        if (judge := self._spec.judge) is None:
            return None
        rubric = f"{judge.rubric.name}@{judge.rubric.version}"
        return JudgeSummary(f"{judge.provider}:{judge.model}", rubric, self._spending([JUDGE]))

    def _spending(self, arms: Iterable[int]) -> Spending:
        spent = [self._spent.get(arm, Spend()) for arm in arms]
        return Spending(
            sum(each.calls for each in spent),
            sum(each.input_tokens for each in spent),
            sum(each.output_tokens for each in spent),
            None if any(each.unpriced_calls for each in spent) else round(sum(each.cost for each in spent), 6),
        )

    def _notes(self, results: dict[int, Results]) -> Iterator[str]:
        course, spec = self._course, self._spec
        if spec.subset:
            yield f"This is no gate: it ran only {spec.subset.label}."
        yield from spec.notes
        if stopped := sorted({case for arm, own in results.items() for case in self._stopped_alike(arm, own.sample)}):
            command = self._show_command(stopped[0])
            yield f"In {len(stopped)} of the cases both arms left the recording, and the rest went unseen: `{command}`."
        if spec.live_tools:
            yield f"These tools were allowed to run for real: {', '.join(spec.live_tools)}."
        for arm, tally in sorted(course.tallies.items()):
            if adapted := [
                f"{what} ({count:,} of {tally.replays:,})" for what, count in tally.adaptations.most_common()
            ]:
                yield f"Adapted for {spec.arms[arm].label}: {'; '.join(adapted)}."
        if course.compares_length:
            yield "The models count tokens differently, so `tokens` compares length, at four characters each."
        for arm in spec.candidates:
            if unbound := len((tally := course.tallies[arm]).unbound):
                served = ", ".join(sorted(tally.served_models)) or spec.arms[arm].label
                yield f"In {unbound} of the cases, assertions bound to another model than {served} were skipped."
        if spec.mode is Mode.NO_BASELINE and not course.suite.is_written:
            stored = (
                f"stored baseline replays ({course.cached_cases} cases)" if course.cached_cases else "the recording"
            )
            yield f"Compared with {stored} under fixed thresholds: there is no false-alarm guarantee."
        if spec.judge is None and not course.suite.is_written:
            yield "Answers were not checked: the judge is off."
        yield from judge_notes(self._connection, course)
        if any(isinstance(gate, Gate) and gate.cache.discarded for gate in course.gates.values()):
            yield "The baseline behaves otherwise than in earlier runs, so its cached replays were discarded."
        if unchecked := sorted(set().union(*(tally.unchecked for tally in course.tallies.values()))):
            command = self._show_command(unchecked[0])
            yield f"{len(unchecked)} of the cases could not be replayed or judged; `{command}` shows why for one."
        if unknown := spec.policy.named_strata() - {stratum.name for stratum in course.suite.plan.strata}:
            yield f"The policy names strata that this suite lacks: {', '.join(sorted(unknown))}."

    def _show_command(self, case: int) -> str:
        return f"tracepin runs show {self._course.run.id} --case {shlex.quote(self._names([case])[0])}"

    def _names(self, cases: list[int]) -> list[str]:
        positions = self._roster.positions[cases].tolist()
        names: dict[int, str] = {}
        for chunk in chunked(positions):
            names |= {
                each.position: each.name for each in suites.members(self._connection, self._course.suite.id, chunk)
            }
        return [names[position] for position in positions]


def _good_share(rows: Floats, measure: Measure) -> float | None:
    bad = figure(rows, measure)
    return None if bad is None else round(1 - bad, 4)


def _erred_cases(sample: Sample) -> list[int]:
    erred = (sample.candidate[:, Measure.ERRORS] > 0) | (sample.baseline[:, Measure.ERRORS] > 0)
    return [int(case) for case in sample.case[erred]]
