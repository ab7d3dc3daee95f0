"""The view model behind the terminal, Markdown, JUnit, Slack and HTML reports.

Everything that a report says is chosen, ordered and worded here, as plain text. A format only decides how much fits,
lays it out and escapes it, so no two formats can disagree.
"""

import shlex
from collections.abc import Iterator, Sequence, Sized
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec.structs import replace

from tracepin.errors import Exit
from tracepin.model.report import (
    EXIT_CODES,
    ArmSummary,
    CandidateResult,
    Finding,
    GroupResult,
    Report,
    RunResult,
    SignalResult,
    Verdict,
)
from tracepin.text import counted
from tracepin_console.reports import wording
from tracepin_console.reports.causes import MAX_CAUSES, MAX_FIXES, CauseList, Matrix, blamed_edits
from tracepin_console.reports.clear_cases import clear_cases
from tracepin_console.reports.wording import dollars, percent, whole_number

Mark = Literal["REGRESSION", "inconclusive", "warning", "better", "pass~", "pass", "-", ""]
FindingKind = Literal["Worse", "Changed", "Warning", "Better"]

URGENT_MARKS: tuple[Mark, ...] = ("REGRESSION", "inconclusive", "warning", "better")  # strata are shown in this order
ARM_COLUMNS = ("broke", "fixed", "quality", "in traffic", "tools", "rejoined", "p50 ms", "p95 ms", "per case")
COARSE = "pass~ means that there were too few cases to rule out a small regression"
MAX_LABEL_LENGTH, MAX_NAMED = 60, 8


class Headline(NamedTuple):
    word: str
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.word}: {self.reason}" if self.reason else self.word


HEADLINES_WITHOUT_REPORT = {
    Exit.PASS: Headline("DONE"),
    Exit.INCONCLUSIVE: Headline("INCONCLUSIVE"),
    Exit.USAGE: Headline("NO VERDICT", "wrong usage or input"),
    Exit.UNFINISHED: Headline("NO VERDICT", "could not finish"),
}


class SignalCheck(NamedTuple):
    """One signal's result in one stratum, or in the whole suite if `stratum` is None."""

    signal: str
    stratum: str | None
    result: GroupResult
    blocks: bool

    @property
    def mark(self) -> Mark:
        cells = self.result.measures.values()
        if self.result.verdict == "regression":
            return "REGRESSION" if self.blocks else "warning"
        if any(cell.verdict == "regression" for cell in cells):
            return "warning"
        if self.result.verdict == "inconclusive":
            return "inconclusive"
        if any(cell.improved for cell in cells):
            return "better"
        return "pass~" if any(cell.coarse for cell in cells) else "pass"

    @property
    def coarse_passes(self) -> list[str]:
        return [wording.left_open(measure, cell) for measure, cell in self.result.measures.items() if cell.coarse]


class GridRow(NamedTuple):
    """A row of the grid of strata by signal. A `rest` row stands for the strata that do not fit."""

    kind: Literal["stratum", "rest", "suite"]
    name: str
    cases: int
    traffic: str
    marks: dict[str, Mark]  # by signal


class ArmRow(NamedTuple):
    summary: ArmSummary
    verdict: Verdict | Literal["baseline"]
    figures: dict[str, str]  # by each of ARM_COLUMNS


class CaseList(NamedTuple):
    """The names of some cases, and how many there are in all."""

    title: str
    names: list[str]
    total: int
    are_pinned: bool = True

    def others(self, shown: int) -> str:
        """Give the words that follow the first names."""
        return f" and {self.total - shown:,} more" if self.total > shown else ""

    def __str__(self) -> str:
        return f"{self.title}: {', '.join(self.names)}{self.others(len(self.names))}"


class NextStep(NamedTuple):
    purpose: str
    command: str  # or the address of the run's page
    only_opens_page: bool = False

    def __str__(self) -> str:
        return f"{self.purpose}: {self.command}"


class ResultView:
    """How a run ended. Trace text is kept or dropped here, so a format cannot quote what it may not."""

    def __init__(self, result: RunResult, *, trace_text: bool = True) -> None:
        self.result = result if trace_text else result.without_trace_text()
        self.is_error = result.exit_code in (Exit.USAGE, Exit.UNFINISHED)
        self.caveats = ["This is not a regression: it says nothing about the change."] if self.is_error else []

    @cached_property
    def verdict(self) -> "ReportView | None":
        return ReportView(self.result.report) if self.result.report else None

    @cached_property
    def evidence(self) -> "ReportView | None":
        """What a stopped run had found."""
        return ReportView(self.result.evidence) if self.result.evidence else None

    @property
    def headline(self) -> Headline:
        return self.verdict.headline if self.verdict else HEADLINES_WITHOUT_REPORT[self.result.exit_code]


class ReportView:
    """What is said of a whole run. Every format shows all of its `facts`, and as many `notes` as fit."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.candidates = [CandidateView(report, candidate) for candidate in report.candidates]
        self.worst_first = sorted(self.candidates, key=lambda each: -list(EXIT_CODES).index(each.verdict))
        self.has_several = len(self.candidates) > 1
        self.arms = [_arm_row(report.baseline)] if report.baseline else []
        self.arms += (_arm_row(candidate.arm, candidate) for candidate in report.candidates)
        self.facts = [wording.spending(report), *([wording.PRUNED] if report.is_pruned else [])]
        self.notes = report.notes
        self.next_steps = list(_next_steps(report))

    @property
    def headline(self) -> Headline:
        if not self.has_several:
            return self.candidates[0].headline
        alike = sum(candidate.verdict == self.report.verdict for candidate in self.candidates)
        return _headline(self.report, self.report.verdict, f"{alike} of {len(self.candidates)} candidates")


class CandidateView:
    """What is said of one candidate, in the order in which the formats say it."""

    def __init__(self, report: Report, candidate: CandidateResult) -> None:
        self.result, self.verdict, self._report = _with_review_column(candidate), candidate.verdict, report
        reason = wording.gist(candidate)
        self.headline = _headline(report, candidate.verdict, reason)
        balance = candidate.balance.summary if candidate.balance and candidate.cases_replayed else None
        self.lead = [text for text in (report.drift, balance) if text]
        if report.cases_over_budget:
            self.lead.append(f"To fit the budget, this run left out {counted(report.cases_over_budget, 'case')}.")
        lists = (
            CauseList.of("Causes", candidate.causes, MAX_CAUSES, candidate.cases_replayed),
            CauseList("Fixes", candidate.fixes, []).cut(MAX_FIXES),
        )
        self.cause_lists = [causes for causes in lists if causes.shown]
        self.blame = candidate.blame.summary if candidate.blame else None
        self.blamed_edits = blamed_edits(candidate.blame) if candidate.blame else []
        self.matrix = Matrix.of(candidate.confusion) if candidate.confusion else None
        self.lead += map(str, candidate.intended_changes)
        if candidate.hold and (cleared := candidate.hold.cleared):
            title = "Found worse in one review, and cleared by a later one"
            self.lead.append(f"{CaseList(title, cleared[:MAX_NAMED], len(cleared))}.")
        self.context = wording.context(report, candidate)
        self.checks = {
            (name, stratum): SignalCheck(name, stratum, result, signal.action == "block")
            for name, signal in self.result.signals.items()
            for stratum, result in ((None, signal), *signal.strata.items())
        }
        self.doubts = [doubt for doubt in candidate.doubts if doubt != reason]
        self.findings: dict[FindingKind, list[Finding]] = {
            "Worse": [finding for finding in candidate.regressions if not wording.is_change(finding)],
            "Changed": [finding for finding in candidate.regressions if wording.is_change(finding)],
            "Warning": candidate.warnings,
            "Better": candidate.improvements,
        }
        self.case_lists = _case_lists(candidate)
        self.clear_cases = clear_cases(report, candidate)
        self.what_changed = wording.what_changed(candidate)

    @property
    def coarse_passes(self) -> list[tuple[str | None, str]]:
        """What each coarse pass leaves open, with its stratum. Those of the whole suite come first."""
        checks = sorted(self.checks.values(), key=lambda check: check.stratum is not None)
        return [(check.stratum, claim) for check in checks for claim in check.coarse_passes]

    def grid(self, max_strata: int, *, in_suite_order: bool = False) -> list[GridRow]:
        """Give rows for the most urgent strata, then one for any others, and one for the whole suite."""
        strata = [
            GridRow("stratum", each.name, each.cases, percent(each.traffic_share or None), self._marks(each.name))
            for each in self._report.strata
        ]
        by_urgency = sorted(strata, key=_urgency)
        rows, rest = by_urgency[:max_strata], by_urgency[max_strata:]
        if in_suite_order:
            rows.sort(key=strata.index)
        if rest:
            regressed = sum("REGRESSION" in row.marks.values() for row in rest)
            name = f"… {len(rest):,} more" + (f", {regressed:,} with a regression" if regressed else "")
            rows.append(GridRow("rest", name, sum(row.cases for row in rest), "", dict.fromkeys(rest[0].marks, "")))
        return [*rows, GridRow("suite", "suite", self._report.cases, "", self._marks(None))]

    def _marks(self, stratum: str | None) -> dict[str, Mark]:
        checks = {signal: self.checks.get((signal, stratum)) for signal in self.result.signals}
        return {signal: check.mark if check else "-" for signal, check in checks.items()}

    def explanation(self, *, with_examples: bool) -> Iterator[str]:
        """Give the causes, the fixes, the edits to blame and any confusion matrix as lines."""
        for causes in self.cause_lists:
            yield from causes.lines(with_examples=with_examples)
        if self.blame:
            yield f"Blame: {self.blame}"
            yield from (f"  {label}: {text}" for label, text in self.blamed_edits)
        if self.matrix and with_examples:
            yield from self.matrix.lines()

    def outline(self, most: int) -> Iterator[str]:
        """Give the doubts, findings and named cases as lines, with at most `most` of each kind."""
        yield from (f"Doubt: {doubt}" for doubt in self.doubts[:most])
        yield from left_out(self.doubts, most)
        for kind, findings in self.findings.items():
            yield from finding_lines(kind, findings, most)
        yield from map(str, self.case_lists)


def left_out(items: Sized, most: int) -> list[str]:
    """Give the line that follows the first `most` of some items, or no line if they all fit."""
    return [f"… and {len(items) - most:,} more"] if len(items) > most else []


def finding_lines(kind: FindingKind, findings: Sequence[Finding], most: int) -> list[str]:
    lines = [f"{kind} in {finding.place or 'the suite'}: {finding.summary}" for finding in findings[:most]]
    return lines + left_out(findings, most)


def _headline(report: Report, verdict: Verdict, reason: str) -> Headline:
    word = verdict.upper() if report.is_gate else f"{verdict.upper()} (not a gate)"
    return Headline(word, f"the baseline has drifted from the recordings; {reason}" if report.drift else reason)


def _with_review_column(candidate: CandidateResult) -> CandidateResult:
    """Show the reviews beside the signals if they bear on the verdict, so that the grid agrees with the headline."""
    hold = candidate.hold
    if hold is None or not (hold.unheld == "pass" or hold.worse):
        return candidate
    strata = {name: GroupResult(verdict, {}) for name, verdict in hold.by_stratum.items()}
    verdict = replace(hold, unheld="pass").verdict
    return replace(candidate, signals=candidate.signals | {"review": SignalResult(verdict, {}, "block", strata)})


def _urgency(row: GridRow) -> int:
    return next((rank for rank, mark in enumerate(URGENT_MARKS) if mark in row.marks.values()), len(URGENT_MARKS))


def _case_lists(candidate: CandidateResult) -> list[CaseList]:
    if (balance := candidate.balance) is None:
        return []
    similar = candidate.similar_cases
    found_worse = candidate.hold.worse if candidate.hold else []
    lists = (
        CaseList("Found worse in review", found_worse[:MAX_NAMED], len(found_worse)),
        CaseList("Broke", balance.broken_cases[:MAX_NAMED], balance.broken),
        CaseList("Similar traces that also broke", similar[:MAX_NAMED], len(similar), are_pinned=False),
        CaseList("Changed", balance.changed_cases[:MAX_NAMED], balance.changed),
        CaseList("Looked worse", balance.suspected_cases[:MAX_NAMED], balance.suspected),
        CaseList("Fixed", balance.fixed_cases[:MAX_NAMED], balance.fixed),
    )
    return [cases for cases in lists if cases.names]


def _arm_row(arm: ArmSummary, candidate: CandidateResult | None = None) -> ArmRow:
    """Give a candidate's row, or the baseline's. Broken and fixed cases lead, since quality ignores fixed ones."""
    balance = candidate.balance if candidate else None
    counts = (f"{balance.broken:,}", f"{balance.fixed:,}") if balance else ("-", "-")
    shares = map(percent, (arm.quality, arm.quality_in_traffic, arm.tool_accuracy, arm.rejoined_share))
    times = map(whole_number, (arm.latency_p50_ms, arm.latency_p95_ms))
    figures = dict(zip(ARM_COLUMNS, (*counts, *shares, *times, dollars(arm.cost_per_case)), strict=True))
    return ArmRow(arm, candidate.verdict if candidate else "baseline", figures)


def _next_steps(report: Report) -> Iterator[NextStep]:
    page = report.url or f"tracepin view {report.run}"
    cases = [name for candidate in report.candidates for name in (*candidate.blamed_cases, *candidate.unasserted)]
    cases += (name for each in report.candidates if each.balance for name in each.balance.suspected_cases)
    if cases and not report.is_pruned:
        yield NextStep("See a case", f"tracepin runs show {report.run} --case {shlex.quote(cases[0])}")
    regressed = [each for each in report.candidates if each.regressions and not report.is_partial]
    if unblamed := [each for each in regressed if each.can_be_blamed and each.causes and not each.blame]:
        yield NextStep("Find the edit to blame", f"tracepin blame {report.run}{_which(report, unblamed[0])}")
    if any(candidate.awaits_review for candidate in report.candidates) and not report.is_pruned:
        yield NextStep("Review it", page)
        yield NextStep("Then get the verdict", f"tracepin resume {report.run}")
    elif report.verdict != "pass":
        yield NextStep("See it in a browser", page, only_opens_page=True)
    if report.command and report.verdict != "pass":
        yield NextStep("Run it again", report.command)
    best = min(report.candidates, key=_harm)
    # Of several candidates, only one that did better than another is worth accepting, and only if none passed.
    is_worst = len(report.candidates) > 1 and _harm(best) == max(map(_harm, report.candidates))
    can_help = any(found.signal != "assertions" for found in best.regressions) or _is_found_worse(best)
    if can_help and report.can_be_accepted and not (is_worst or report.is_partial):
        yield NextStep("If it is intended", f'tracepin accept {report.run}{_which(report, best)} --reason "..."')


def _is_found_worse(candidate: CandidateResult) -> bool:
    return bool(candidate.hold and candidate.hold.worse)


def _harm(candidate: CandidateResult) -> tuple[bool, int, int]:
    balance = candidate.balance
    net_broken, changed = (balance.broken - balance.fixed, balance.changed) if balance else (0, 0)
    return bool(candidate.regressions) or _is_found_worse(candidate), net_broken, changed


def _which(report: Report, candidate: CandidateResult) -> str:
    """Give the option that picks a candidate, if the run has several."""
    label = candidate.arm.label
    name = shlex.quote(label) if len(label) <= MAX_LABEL_LENGTH else "NAME"
    return f" --model {name}" if len(report.candidates) > 1 else ""
