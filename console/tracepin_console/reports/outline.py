"""A report's parts as plain text, for the terminal, JUnit, Markdown and the webhook."""

from collections.abc import Iterator
from dataclasses import dataclass

from tracepin.codec import as_name
from tracepin.errors import Exit
from tracepin.model.report import (
    EXIT_CODES,
    ArmSummary,
    CandidateResult,
    CaseBalance,
    Finding,
    Report,
    RunResult,
    Verdict,
)
from tracepin.text import truncate
from tracepin_console.reports import wording

TITLES = {
    Exit.PASS: "DONE",
    Exit.INCONCLUSIVE: "INCONCLUSIVE",
    Exit.USAGE: "NO VERDICT: wrong usage or input",
    Exit.UNFINISHED: "NO VERDICT: could not finish",
}
NO_REGRESSION = "This is not a regression: it says nothing about the change."
COARSE = "~ is a coarse pass, which rules out only the larger harms."
ARM_COLUMNS = ("broke", "fixed", "quality", "in traffic", "tools", "rejoined", "p50 ms", "p95 ms", "a case")


@dataclass(frozen=True)
class ClearCase:
    """An example or a failed assertion, ready to show. Without trace text, its `evidence` holds only the rule."""

    name: str
    signal: str
    stratum: str
    how_often: str
    evidence: dict[str, str]

    def lines(self) -> Iterator[str]:
        yield f"{self.name} ({self.signal} in {self.stratum}): {self.how_often}"
        yield from (f"  {label}: {text}" for label, text in self.evidence.items())


def clipped(text: str, most_chars: int) -> str:
    """Give the text as one printable line, cut to `most_chars`."""
    return truncate(as_name(" ".join(text.split())), most_chars)


def is_error(ending: RunResult) -> bool:
    return ending.exit_code in (Exit.USAGE, Exit.UNFINISHED)


def worst_first(report: Report) -> list[CandidateResult]:
    return sorted(report.candidates, key=lambda candidate: -list(EXIT_CODES).index(candidate.verdict))


def headline(report: Report, candidate: CandidateResult) -> str:
    return f"{_word(report, candidate.verdict)}: {wording.drift_clause(report)}{wording.gist(candidate)}"


def title(ending: RunResult) -> str:
    if not (report := ending.report):
        return TITLES[ending.exit_code]
    if len(report.candidates) == 1:
        return headline(report, report.candidates[0])
    alike = sum(candidate.verdict == report.verdict for candidate in report.candidates)
    return (
        f"{_word(report, report.verdict)}: {wording.drift_clause(report)}{alike} of {len(report.candidates)} candidates"
    )


def _word(report: Report, verdict: Verdict) -> str:
    return verdict.upper() + ("" if report.is_gate else " (no gate)")


def findings(candidate: CandidateResult) -> dict[str, list[Finding]]:
    return {
        "Worse": [finding for finding in candidate.regressions if not wording.is_change(finding)],
        "Changed": [finding for finding in candidate.regressions if wording.is_change(finding)],
        "Warning": candidate.warnings,
        "Better": candidate.improvements,
    }


def case_lines(candidate: CandidateResult) -> Iterator[str]:
    for title, names, more in wording.named_cases(candidate):
        yield f"{title}: {', '.join(names)}" + (f" and {more:,} more" if more else "")


def finding_line(word: str, finding: Finding) -> str:
    return f"{word} in {finding.place or 'the suite'}: {finding.summary}"


def further_doubts(candidate: CandidateResult) -> list[str]:
    """List the doubts that the headline does not already give."""
    return [doubt for doubt in candidate.doubts if doubt != wording.gist(candidate)]


def clear_cases(report: Report, candidate: CandidateResult) -> list[ClearCase]:
    """List the examples and failed assertions to show, with those that count against the change first."""
    failed: dict[bool, list[ClearCase]] = {True: [], False: []}
    for failure in candidate.failures:
        evidence = _given(expected=failure.rule, found=failure.found)
        failed[failure.counts].append(
            ClearCase(failure.case, "assertions", failure.stratum, wording.how_often(failure), evidence)
        )
    examples = [
        ClearCase(
            each.case,
            each.signal,
            each.stratum,
            wording.how_often_worse(report, each),
            _given(
                asked=each.question,
                recorded=each.expected,
                baseline=each.on_baseline if each.on_baseline != each.expected else None,
                replayed=each.found,
                why=each.problem,
                ruling=each.ruling,
            ),
        )
        for each in candidate.examples
    ]
    return failed[True] + examples + failed[False]


def _given(**parts: str | None) -> dict[str, str]:
    return {label: text for label, text in parts.items() if text}


def arm_figures(arm: ArmSummary, balance: CaseBalance | None = None) -> list[str]:
    """Give an arm's cells under ARM_COLUMNS. Broken and fixed cases come first, since quality ignores fixed ones."""
    counts = (f"{balance.broken:,}", f"{balance.fixed:,}") if balance else ("-", "-")
    shares = map(wording.percent, (arm.quality, arm.quality_in_traffic, arm.tool_accuracy, arm.rejoined_share))
    times = ("-" if ms is None else f"{ms:,.0f}" for ms in (arm.latency_p50_ms, arm.latency_p95_ms))
    return [*counts, *shares, *times, wording.dollars(arm.cost_per_case)]
