"""The verdict on one screen of a terminal."""

from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.text import Text

from tracepin.codec import as_name
from tracepin.model.report import CandidateResult, GroupResult, Report, SignalResult
from tracepin_console.reports import outline, wording
from tracepin_console.reports.text import in_full, one_line, table
from tracepin_console.reports.wording import dollars, percent

STYLES = {"pass": "green", "regression": "bold red", "inconclusive": "bold yellow"}
MAX_STRATA, MAX_FINDINGS, MAX_EXAMPLES, MAX_FAILURES = 12, 4, 3, 6
MARK_STYLES = {
    "-": "dim",
    "REGRESSION": "bold red",
    "warning": "yellow",
    "inconclusive": "yellow",
    "better": "bold green",
}
CUT_TO_ONE_LINE = ("asked", "recorded", "baseline", "replayed")


def show_verdict(console: Console, report: Report, *, in_depth: bool = False) -> None:
    several = len(report.candidates) > 1
    for candidate in report.candidates:
        for part in _candidate(report, candidate, in_depth, most_examples=1 if several else MAX_EXAMPLES):
            console.print(part, soft_wrap=isinstance(part, Text) and not part.no_wrap)
    if several or in_depth:
        console.print(_comparison(report), "")
    for line in _footer(report, with_arms=not (several or in_depth)):
        console.print(in_full(line), style="dim", soft_wrap=True)


def _candidate(
    report: Report, candidate: CandidateResult, in_depth: bool, most_examples: int
) -> Iterator[RenderableType]:
    yield _headline(report, candidate)
    yield from (Text(as_name(sentence), "bold") for sentence in wording.lead(report, candidate))
    yield ""
    if candidate.signals:
        yield _grid(report, candidate, len(report.strata) if in_depth else MAX_STRATA)
        yield ""

    findings = [Text.assemble(("Doubt: ", "yellow"), as_name(doubt)) for doubt in outline.further_doubts(candidate)]
    for (word, own), style in zip(outline.findings(candidate).items(), ("red", "red", "yellow", "green"), strict=True):
        shown = own if in_depth else own[:MAX_FINDINGS]
        for each in shown:
            findings.append(
                Text.assemble((as_name(f"{word} in {each.place or 'the suite'}: "), style), as_name(each.summary))
            )
        if len(own) > len(shown):
            findings.append(Text(f"… and {len(own) - len(shown)} more", "dim"))
    findings += (Text(as_name(line)) for line in outline.case_lines(candidate))
    findings += (Text(line, "dim") for line in _coarseness(candidate, in_depth))
    if findings:
        yield from findings
        yield ""
    cases = outline.clear_cases(report, candidate)
    most = len(cases) if in_depth else max(most_examples, min(MAX_FAILURES, len(candidate.failures)))
    for case in cases[:most]:
        yield from _clear_case(case)
    if len(candidate.failures) > most:
        yield Text(f"… and {len(cases) - most} more: tracepin runs show {report.run}", "dim")
    if cases:
        yield ""


def _headline(report: Report, candidate: CandidateResult) -> Text:
    word, _, gist = as_name(outline.headline(report, candidate)).partition(":")
    context = f"  ({as_name(wording.context(report, candidate))})"
    return Text.assemble((word, f"bold {STYLES[candidate.verdict]}"), f":{gist}", (context, "dim"))


def _grid(report: Report, candidate: CandidateResult, most: int) -> RenderableType:
    signals = candidate.signals.values()

    def passes(stratum: str) -> bool:
        return all(signal.strata[stratum].verdict == "pass" for signal in signals if stratum in signal.strata)

    shown = sorted(report.strata, key=lambda stratum: passes(stratum.name))[:most]
    rows: list[list[str | Text]] = [
        [
            each.name,
            f"{each.cases:,}",
            percent(each.traffic_share or None),
            *(_mark(s.strata.get(each.name), s) for s in signals),
        ]
        for each in report.strata
        if each in shown
    ]
    if len(report.strata) > most:
        rows.append([Text(f"… {len(report.strata) - most} more", "dim")])
    rows.append([Text("suite", "bold"), f"{report.cases:,}", "", *(_mark(signal, signal) for signal in signals)])
    return table(["stratum", "cases", "traffic", *candidate.signals], rows, numbers=("cases", "traffic"))


def _mark(result: GroupResult | None, signal: SignalResult) -> Text:
    return Text(mark := wording.mark(result, signal), MARK_STYLES.get(mark, "green"))


def _coarseness(candidate: CandidateResult, in_depth: bool) -> Iterator[str]:
    coarse = [
        (where, measure, cell)
        for signal in candidate.signals.values()
        for where, group in (("the suite", signal), *signal.strata.items())
        for measure, cell in group.measures.items()
        if cell.coarse
    ]
    if coarse and (in_depth or candidate.verdict == "pass"):
        yield outline.COARSE.replace(".", ":")
        shown = coarse if in_depth else sorted(coarse, key=lambda each: each[0] != "the suite")[:3]
        yield from (f"  {where}: {wording.left_open(measure, cell)}" for where, measure, cell in shown)
        if len(coarse) > len(shown):
            yield f"  … and {len(coarse) - len(shown)} more"
    elif coarse:
        yield outline.COARSE


def _clear_case(case: outline.ClearCase) -> Iterator[Text]:
    yield one_line(next(case.lines()), "bold")
    for label, text in case.evidence.items():
        line = Text.assemble((f"  {label:9}", "dim"), one_line(text))
        line.no_wrap, line.overflow = label in CUT_TO_ONE_LINE, "ellipsis"
        yield line


def _comparison(report: Report) -> RenderableType:
    rows: list[list[str | Text]] = []
    if report.baseline:
        rows.append([report.baseline.label, Text("baseline", "dim"), *outline.arm_figures(report.baseline)])
    for each in report.candidates:
        verdict = Text(each.verdict, STYLES.get(each.verdict, "dim"))
        rows.append([each.arm.label, verdict, *outline.arm_figures(each.arm, each.balance)])
    return table(("arm", "verdict", *outline.ARM_COLUMNS), rows, numbers=outline.ARM_COLUMNS)


def _footer(report: Report, with_arms: bool) -> Iterator[str]:
    yield wording.spending(report)
    candidate = report.candidates[0]
    arms = {name: arm for name, arm in (("candidate", candidate.arm), ("baseline", report.baseline)) if arm}
    if with_arms and any(arm.cost_per_case for arm in arms.values()):
        yield "Cost a case: " + ", ".join(f"{name} {dollars(arm.cost_per_case)}" for name, arm in arms.items()) + "."
    if with_arms and any(arm.rejoined_share for arm in arms.values()):
        rejoined = ", ".join(f"{name} {percent(arm.rejoined_share)}" for name, arm in arms.items())
        yield f"Replays that left the recording and were rejoined: {rejoined}."
    if with_arms and (changed := wording.what_changed(candidate)):
        yield changed
    yield from report.notes
    yield from (f"{purpose}: {command}" for purpose, command in wording.commands(report))
