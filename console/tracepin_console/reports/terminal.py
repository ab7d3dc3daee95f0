"""A run's verdict on one screen of a terminal, and a dry run's estimate."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from tracepin.codec import as_name
from tracepin.model.cause import Cause
from tracepin.model.metrics import Metric
from tracepin.text import counted
from tracepin_console.reports.causes import contrast_of, size_of
from tracepin_console.reports.clear_cases import ClearCase, LeftOut
from tracepin_console.reports.text import in_full, one_line, table
from tracepin_console.reports.view import ARM_COLUMNS, COARSE, CandidateView, ReportView, left_out
from tracepin_console.reports.wording import clipped, dollars, whole_number

if TYPE_CHECKING:
    from tracepin_scheduler.estimate import Estimate

MAX_STRATA, MAX_FINDINGS, MAX_COARSE, MAX_EXAMPLES, MAX_FAILURES = 12, 4, 3, 3, 6
MAX_CONTRASTS, FEW_CAUSES, MAX_NAME_LENGTH = 6, 2, 18
LABEL_WIDTH, MIN_QUOTE_WIDTH, MAX_NAMED = 11, 40, 50
CACHE_SAVING_SHOWN = 1.05
STYLES = {"pass": "green", "regression": "bold red", "inconclusive": "bold yellow"}
FINDING_STYLES = {"Worse": "red", "Changed": "red", "Warning": "yellow", "Better": "green"}
ROW_STYLES = {"stratum": "", "rest": "dim", "suite": "bold"}
MARK_STYLES = {
    "-": "dim",
    "REGRESSION": "bold red",
    "warning": "yellow",
    "inconclusive": "yellow",
    "better": "bold green",
}
CUT_TO_ONE_LINE = ("asked", "recorded", "baseline", "replayed")


def show_verdict(console: Console, view: ReportView, *, in_depth: bool = False) -> None:
    for candidate in view.candidates:
        for part in _candidate(view, candidate, in_depth, console.width):
            console.print(part, soft_wrap=isinstance(part, Text) and not part.no_wrap)
    has_arm_table = view.has_several or in_depth
    if has_arm_table:
        console.print(_arms(view), "")
    arm_lines = () if has_arm_table or _is_crowded(view.candidates[0]) else _arms_in_words(view)
    for line in (*view.facts, *arm_lines, *view.notes, *map(str, view.next_steps)):
        console.print(in_full(line), style="dim", soft_wrap=True)


def _candidate(view: ReportView, candidate: CandidateView, in_depth: bool, width: int) -> Iterator[RenderableType]:
    word, reason = map(as_name, candidate.headline)
    context = f"  ({as_name(candidate.context)})"
    yield Text.assemble((word, f"bold {STYLES[candidate.verdict]}"), f": {reason}", (context, "dim"))
    yield from (Text(as_name(sentence), "bold") for sentence in candidate.lead)
    yield ""
    yield from _explanation(candidate, 1 if view.has_several else MAX_CONTRASTS, in_depth, width)
    is_crowded = _is_crowded(candidate) and not in_depth
    if candidate.checks:
        yield _grid(candidate, len(view.report.strata) if in_depth else MAX_STRATA)
        yield ""
    if findings := list(_findings(candidate, in_depth, is_crowded)):
        yield from findings
        yield ""
    if (cases := candidate.clear_cases) and not is_crowded:
        failures = sum(case.is_assertion for case in cases)
        max_examples = 1 if view.has_several else MAX_EXAMPLES - len(candidate.result.causes)
        most = len(cases) if in_depth else max(max_examples, min(MAX_FAILURES, failures))
        for case in cases[:most]:
            yield from _clear_case(case, width)
        if in_depth:
            yield from (Text(as_name(line), "dim") for line in LeftOut.of(candidate.result, cases, MAX_NAMED).lines())
        elif failures > most:
            yield from (Text(f"{more}: tracepin runs show {view.report.run}", "dim") for more in left_out(cases, most))
        yield ""


def _is_crowded(candidate: CandidateView) -> bool:
    """Say whether the causes fill the screen. What only tells them again is then left to `runs show`."""
    return len(candidate.result.causes) > FEW_CAUSES


def _explanation(candidate: CandidateView, max_contrasts: int, in_depth: bool, width: int) -> Iterator[RenderableType]:
    for causes in candidate.cause_lists:
        are_fixes = causes.title == "Fixes"
        yield Text(f"{causes.title}:", "bold")
        for place, cause in enumerate(causes.shown + causes.others if in_depth else causes.shown):
            size = (f"{size_of(cause)}: ", "green" if are_fixes else "red")
            yield Text.assemble(size, as_name(cause.summary))
            if cause.example and (in_depth or (place < max_contrasts and not are_fixes)):
                yield from _contrast(cause, cause.example.case, in_depth, width)
        yield from (Text(line, "dim") for line in causes.rest if not in_depth)
    if candidate.blame:
        yield Text.assemble(("Blame: ", "bold"), as_name(candidate.blame))
        yield from (Text(f"  {as_name(label)}: {clipped(text, 300)}") for label, text in candidate.blamed_edits)
    if matrix := candidate.matrix:
        yield Text(f"{as_name(matrix.title)}:", "bold")
        columns = [clipped(column, 20) for column in matrix.columns]
        yield table(columns, matrix.rows, numbers=columns[1:])
    if candidate.cause_lists or candidate.blame:
        yield ""


def _contrast(cause: Cause, case: str, in_depth: bool, width: int) -> Iterator[RenderableType]:
    """Show an example under its case's name. The judge's reason is added where the summary of an answer lacks it."""
    has_reason = in_depth or (cause.signal == "answer" and cause.summary == cause.plain_summary)
    name = as_name(case if len(case) <= MAX_NAME_LENGTH or in_depth else "…" + case[1 - MAX_NAME_LENGTH :])
    room = max(MIN_QUOTE_WIDTH, width - len(f"  {name}  was "))
    lines = [
        f"{label} {text}" for label, text in contrast_of(cause, room).items() if has_reason or label != "judge"
    ] or [""]
    for place, line in enumerate(lines):
        start = " " * len(name) if place else name
        text = Text.assemble((f"  {start}  ", "dim"), one_line(line), no_wrap=True, overflow="ellipsis")
        yield text if in_depth else Group(text)  # Only inside a group is a text cut to the screen's width.


def _grid(candidate: CandidateView, max_strata: int) -> Table:
    rows: list[tuple[str | Text, ...]] = []
    for row in candidate.grid(max_strata, in_suite_order=True):
        marks = (Text(mark, MARK_STYLES.get(mark, "green")) for mark in row.marks.values())
        rows.append((Text(as_name(row.name), ROW_STYLES[row.kind]), f"{row.cases:,}", row.traffic, *marks))
    return table(("stratum", "cases", "traffic", *candidate.result.signals), rows, numbers=("cases", "traffic"))


def _findings(candidate: CandidateView, in_depth: bool, is_crowded: bool) -> Iterator[Text]:
    yield from (Text.assemble(("Doubt: ", "yellow"), as_name(doubt)) for doubt in candidate.doubts)
    for kind, findings in candidate.findings.items():
        most = len(findings) if in_depth else MAX_FINDINGS
        shown = findings[:most]
        if is_crowded and kind != "Warning":
            uncaused = [each for each in findings if kind == "Worse" and not Metric.of_key(each.measure).is_by_case]
            shown = uncaused[:most] or findings[:1]
        for finding in shown:
            heading = as_name(f"{kind} in {finding.place or 'the suite'}: ")
            yield Text.assemble((heading, FINDING_STYLES[kind]), as_name(finding.summary))
        yield from (Text(more, "dim") for more in left_out(findings, len(shown)))
    yield from (Text(as_name(str(cases))) for cases in candidate.case_lists if not (is_crowded and cases.are_pinned))

    coarse = [f"{stratum or 'the suite'}: {claim}" for stratum, claim in candidate.coarse_passes]
    if coarse and (in_depth or candidate.verdict == "pass"):
        most = len(coarse) if in_depth else MAX_COARSE
        yield Text(f"{COARSE}:", "dim")
        yield from (Text(f"  {as_name(line)}", "dim") for line in coarse[:most] + left_out(coarse, most))
    elif coarse:
        yield Text(f"{COARSE}.", "dim")


def _clear_case(case: ClearCase, width: int) -> Iterator[Text]:
    yield one_line(case.heading, "bold")
    for label, text in case.evidence(max(MIN_QUOTE_WIDTH, width - LABEL_WIDTH)).items():
        line = Text.assemble((f"  {label}".ljust(LABEL_WIDTH), "dim"), one_line(text))
        line.no_wrap, line.overflow = label in CUT_TO_ONE_LINE, "ellipsis"
        yield line


def _arms(view: ReportView) -> Table:
    rows: list[list[str | Text]] = [
        [arm.summary.label, Text(arm.verdict, STYLES.get(arm.verdict, "dim")), *arm.figures.values()]
        for arm in view.arms
    ]
    return table(("arm", "verdict", *ARM_COLUMNS), rows, numbers=ARM_COLUMNS)


def _arms_in_words(view: ReportView) -> Iterator[str]:
    """Give the few lines that stand in for the table of arms, for a run with one candidate."""
    arms = dict(zip(("candidate", "baseline"), reversed(view.arms), strict=False))

    def listed(column: str) -> str:
        return ", ".join(f"{role} {arm.figures[column]}" for role, arm in arms.items())

    if any(arm.summary.cost_per_case for arm in view.arms):
        yield f"Cost per case: {listed('per case')}."
    if any(arm.summary.rejoined_share for arm in view.arms):
        yield f"Replays that made an unrecorded tool call and were put back on the recorded path: {listed('rejoined')}."
    if what_changed := view.candidates[0].what_changed:
        yield what_changed


def show_estimate(console: Console, estimate: "Estimate") -> None:
    numbers = ("calls", "input tokens", "output tokens", "cost")
    rows = [
        (line.label, *map(whole_number, (line.calls, line.input_tokens, line.output_tokens)), dollars(line.cost))
        for line in (*estimate.lines, estimate.total)
    ]
    minutes = estimate.seconds / 60
    time = f"{minutes:,.0f} minutes" if minutes >= 2 else f"{max(1, estimate.seconds):.0f} s"
    console.print(
        f"A dry run on {counted(estimate.cases, 'case')}: no model was called. A passing run is expected to use:\n"
    )
    console.print(table(("", *numbers), rows, numbers=numbers), "")
    if estimate.cost_uncached and estimate.cost_uncached > CACHE_SAVING_SHOWN * (estimate.total.cost or 0):
        console.print(
            "That assumes the provider's prompt cache is used. "
            f"Without it, the cost is {dollars(estimate.cost_uncached)}."
        )
    console.print(
        f"It should take about {time}, limited by {estimate.timed_by}. "
        "Rate limits that are not in the config would add time."
    )
    most = counted(estimate.max_calls, "call") + (f" or {dollars(estimate.max_cost)}" if estimate.max_cost else "")
    console.print(f"Confirming a regression takes more calls. The run stops at a maximum of {most}.")
    for note in estimate.notes:
        console.print(in_full(note), soft_wrap=True)
