"""Removes erased cases and strata from a report. Its verdict and figures stay."""

import shlex

from msgspec.structs import replace

from tracepin.model.cause import MAX_NAMED_CASES, Cause
from tracepin.model.report import CandidateResult, Finding, Hold, Report, SignalResult

REVIEWS_ERASED = "cases or reviews that this verdict waited for were erased; run it again"


def without_cases(report: Report, names: set[str]) -> Report:
    def unnamed(remark: str) -> str:
        for name in names if "--case" in remark else ():
            remark = remark.replace(f"--case {shlex.quote(name)}`", "--case NAME`")
        return remark

    def rest(candidate: CandidateResult) -> CandidateResult:
        doubts = [*map(unnamed, candidate.doubts)]
        if candidate.hold is not None and candidate.hold.unheld != candidate.verdict:
            doubts.append(REVIEWS_ERASED)
        return replace(
            candidate.without_labels(),
            doubts=doubts,
            hold=candidate.hold and _hold_without(candidate.hold, names),
            balance=candidate.balance and candidate.balance.without(names),
            examples=[example for example in candidate.examples if example.case not in names],
            failed_cases=[name for name in candidate.failed_cases if name not in names],
            failures=[failure for failure in candidate.failures if failure.case not in names],
            unasserted={name: why for name, why in candidate.unasserted.items() if name not in names},
            causes=_causes_without(candidate.causes, names),
            fixes=_causes_without(candidate.fixes, names),
        )

    balance, notes = report.balance and report.balance.without(names), list(map(unnamed, report.notes))
    causes, candidates = _causes_without(report.causes, names), list(map(rest, report.candidates))
    return replace(report, balance=balance, causes=causes, candidates=candidates, notes=notes)


def _hold_without(hold: Hold, names: set[str]) -> Hold:
    """Take cases out of a hold. Later reviews can then make its verdict worse, and never better than it is now."""
    worse = [name for name in hold.worse if name not in names]
    cleared = [name for name in hold.cleared if name not in names]
    return replace(hold, unheld=hold.verdict, waiting=0, worse=worse, cleared=cleared)


def _causes_without(causes: list[Cause], names: set[str]) -> list[Cause]:
    """Take cases out of causes. A summary may quote any of its cases, so it becomes plain if one may be gone."""
    kept = []
    for cause in causes:
        cases = [name for name in cause.cases if name not in names]
        summary = cause.summary if len(cases) == cause.count else cause.plain_summary
        example = cause.example if cause.example and cause.example.case not in names else None
        if cases or cause.count > MAX_NAMED_CASES:
            kept.append(replace(cause, summary=summary, cases=cases, example=example))
    return kept


def without_similar_cases(report: Report, names: set[str]) -> Report:
    candidates = [
        replace(each, similar_cases=[name for name in each.similar_cases if name not in names])
        for each in report.candidates
    ]
    return replace(report, candidates=candidates)


def with_only_strata(report: Report, names: set[str]) -> Report:
    gone = {stratum.name for stratum in report.strata} - names

    def kept_signal(signal: SignalResult) -> SignalResult:
        return replace(signal, strata={name: result for name, result in signal.strata.items() if name in names})

    def kept_findings(findings: list[Finding]) -> list[Finding]:
        return [finding for finding in findings if finding.stratum not in gone]

    def kept_hold(hold: Hold) -> Hold:
        by_stratum = {name: verdict for name, verdict in hold.by_stratum.items() if name in names}
        return replace(hold, strata=[name for name in hold.strata if name in names], by_stratum=by_stratum)

    def is_kept(remark: str) -> bool:
        return not any(name in remark for name in gone)

    candidates = [
        replace(
            each,
            signals={name: kept_signal(signal) for name, signal in each.signals.items()},
            regressions=kept_findings(each.regressions),
            warnings=kept_findings(each.warnings),
            improvements=kept_findings(each.improvements),
            doubts=list(filter(is_kept, each.doubts)),
            hold=each.hold and kept_hold(each.hold),
        )
        for each in report.candidates
    ]
    return replace(
        report,
        drift=report.drift if report.drift and is_kept(report.drift) else None,
        strata=[stratum for stratum in report.strata if stratum.name in names],
        signals={name: kept_signal(signal) for name, signal in report.signals.items()},
        candidates=candidates,
        notes=list(filter(is_kept, report.notes)),
    )
