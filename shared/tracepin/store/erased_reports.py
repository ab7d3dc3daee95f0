"""Removes erased cases and strata from a report. Its verdict and figures stay."""

import shlex

from msgspec.structs import replace

from tracepin.model.report import CandidateResult, Finding, Report, SignalResult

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
            hold=None,
            balance=candidate.balance and candidate.balance.without(names),
            examples=[example for example in candidate.examples if example.case not in names],
            failed_cases=[name for name in candidate.failed_cases if name not in names],
            failures=[failure for failure in candidate.failures if failure.case not in names],
            unasserted={name: why for name, why in candidate.unasserted.items() if name not in names},
        )

    balance, notes = report.balance and report.balance.without(names), list(map(unnamed, report.notes))
    return replace(report, balance=balance, candidates=list(map(rest, report.candidates)), notes=notes)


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
