"""The verdict on one screen of a terminal."""

import math
import shlex
from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.text import Text

from tracepin.codec import as_name
from tracepin.report import ArmSummary, CandidateResult, Cell, Example, GroupResult, Report, SignalResult
from tracepin_console.reports.text import counted, dollars, in_full, one_line, percent, table

STYLES = {"pass": "green", "regression": "bold red", "inconclusive": "bold yellow"}
MOST_STRATA, MOST_FINDINGS, MOST_EXAMPLES = 12, 4, 3
RATIOS = ("latency_p50", "input_tokens", "output_tokens")


def show_verdict(console: Console, report: Report, *, in_depth: bool = False) -> None:
    several = len(report.candidates) > 1
    for candidate in report.candidates:
        for part in _candidate(report, candidate, in_depth, most_examples=1 if several else MOST_EXAMPLES):
            console.print(part, soft_wrap=isinstance(part, Text) and not part.no_wrap)
    if several or in_depth:
        console.print(_comparison(report), "")
    for line in _footer(report, with_arms=not (several or in_depth)):
        console.print(in_full(line), style="dim", soft_wrap=True)


def _candidate(
    report: Report, candidate: CandidateResult, in_depth: bool, most_examples: int
) -> Iterator[RenderableType]:
    yield _headline(report, candidate)
    yield ""
    if candidate.signals:
        yield _grid(report, candidate, len(report.strata) if in_depth else MOST_STRATA)
        yield ""

    doubts = candidate.doubts[candidate.verdict == "inconclusive" :]  # the headline gives the first
    kinds = (("Worse", "red", candidate.regressions), ("Warning", "yellow", candidate.warnings))
    findings = [Text.assemble(("Doubt: ", "yellow"), as_name(doubt)) for doubt in doubts]
    for word, style, own in (*kinds, ("Better", "green", candidate.improvements)):
        shown = own if in_depth else own[:MOST_FINDINGS]
        for each in shown:
            findings.append(Text.assemble((f"{word} in {each.stratum or 'the suite'}: ", style), as_name(each.summary)))
        if len(own) > len(shown):
            findings.append(Text(f"… and {len(own) - len(shown)} more", "dim"))
    findings += (Text(line, "dim") for line in _coarseness(candidate, in_depth))
    if findings:
        yield from findings
        yield ""
    for example in candidate.examples if in_depth else candidate.examples[:most_examples]:
        yield from _example(example, report.guaranteed)
    if candidate.examples:
        yield ""


def _headline(report: Report, candidate: CandidateResult) -> Text:
    if candidate.verdict == "pass":
        gist = "no blocking regression" if candidate.warnings else "no regression"
    else:
        blamed = [(name, signal) for name, signal in candidate.signals.items() if signal.verdict == candidate.verdict]
        places = [f"{name} in {_where(signal)}" for name, signal in blamed if signal.action == "block"]
        gist = candidate.doubts[0] if candidate.doubts and candidate.verdict == "inconclusive" else "; ".join(places)
    arms = f"{report.baseline.label} → {candidate.arm.label}" if report.baseline else candidate.arm.label
    size = counted(report.cases, "case")
    size = size if candidate.cases_replayed == report.cases else f"{candidate.cases_replayed:,} of {size}"
    context = f"  (run {report.run}: {arms}, on {size} of {report.suite}@{report.suite_version})"
    word = candidate.verdict.upper() + ("" if report.is_gate else " (no gate)")
    return Text.assemble((word, f"bold {STYLES[candidate.verdict]}"), f": {as_name(gist)}", (as_name(context), "dim"))


def _where(signal: SignalResult) -> str:
    strata = [name for name, own in signal.strata.items() if own.verdict == signal.verdict]
    return f"{len(strata)} strata" if len(strata) > 3 else ", ".join(strata) or "the suite"


def _grid(report: Report, candidate: CandidateResult, most: int) -> RenderableType:
    signals = candidate.signals.values()

    def passes(stratum: str) -> bool:
        return all(signal.strata[stratum].verdict == "pass" for signal in signals if stratum in signal.strata)

    shown = sorted(report.strata, key=lambda stratum: passes(stratum.name))[:most]
    rows: list[list[str | Text]] = [
        [
            each.name,
            f"{each.cases:,}",
            percent(each.traffic_share),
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
    if result is None:
        return Text("-", "dim")
    cells = result.measures.values()
    if result.verdict == "regression" and signal.action == "block":
        return Text("REGRESSION", STYLES["regression"])
    if any(cell.verdict == "regression" for cell in cells) or result.verdict == "regression":
        return Text("warning", "yellow")
    if result.verdict == "inconclusive":
        return Text("inconclusive", "yellow")
    if any(cell.improved for cell in cells):
        return Text("better", "bold green")
    return Text("pass~" if any(cell.coarse for cell in cells) else "pass", "green")


def _coarseness(candidate: CandidateResult, in_depth: bool) -> Iterator[str]:
    coarse = [
        (where, measure, cell)
        for signal in candidate.signals.values()
        for where, group in (("the suite", signal), *signal.strata.items())
        for measure, cell in group.measures.items()
        if cell.coarse
    ]
    if coarse and (in_depth or candidate.verdict == "pass"):
        yield "~ is a coarse pass, which rules out only the larger harms:"
        shown = coarse if in_depth else sorted(coarse, key=lambda each: each[0] != "the suite")[:3]
        yield from (f"  {where}: {_left_open(measure, cell)}" for where, measure, cell in shown)
        if len(coarse) > len(shown):
            yield f"  … and {len(coarse) - len(shown)} more"
    elif coarse:
        yield "~ is a coarse pass, which rules out only the larger harms."


def _left_open(measure: str, cell: Cell) -> str:
    harm = math.ceil(100 * (cell.not_ruled_out or 0)) / 100
    if measure in RATIOS:
        claim = f"{measure.replace('_', ' ')} grew by less than about {harm:.0%}"
    elif harm >= 1:
        claim = f"too few cases to bound {measure.replace('_', ' ')}"
    else:
        kind = "became slow" if measure == "latency_p95" else f"became worse on {measure.replace('_', ' ')}"
        claim = f"fewer than {harm:.0%} of cases {kind}"
    return f"{claim}; about {cell.cases_needed:,} cases would settle it" if cell.cases_needed else claim


def _example(example: Example, paired: bool) -> Iterator[Text]:
    count = f": worse in {example.worse} of {counted(example.pairs, 'pair')}" if paired else ""
    yield one_line(f"{example.case} ({example.signal} in {example.stratum}){count}", "bold")
    parts = {"asked": example.question, "recorded": example.expected, "replayed": example.found, "why": example.problem}
    for label, text in parts.items():
        if text:
            line = Text.assemble((f"  {label:9}", "dim"), one_line(text))
            line.no_wrap, line.overflow = label != "why", "ellipsis"
            yield line


def _comparison(report: Report) -> RenderableType:
    def row(arm: ArmSummary, verdict: str) -> list[str | Text]:
        shares = map(percent, (arm.quality, arm.quality_in_traffic, arm.tool_accuracy, arm.rejoined_share))
        times = ("-" if ms is None else f"{ms:,.0f}" for ms in (arm.latency_p50_ms, arm.latency_p95_ms))
        return [arm.label, Text(verdict, STYLES.get(verdict, "dim")), *shares, *times, dollars(arm.cost_per_case)]

    rows = [row(report.baseline, "baseline")] if report.baseline else []
    numbers = ("quality", "in traffic", "tools", "rejoined", "p50 ms", "p95 ms", "a case")
    return table(
        ("arm", "verdict", *numbers), rows + [row(c.arm, c.verdict) for c in report.candidates], numbers=numbers
    )


def _footer(report: Report, with_arms: bool) -> Iterator[str]:
    calls = ", ".join(f"{count:,} {role}" for role, count in report.calls.items() if count)
    yield f"Spent {counted(sum(report.calls.values()), 'call')} ({calls or 'none'}); cost {dollars(report.cost)}."
    candidate = report.candidates[0]
    arms = {name: arm for name, arm in (("candidate", candidate.arm), ("baseline", report.baseline)) if arm}
    if with_arms and any(arm.cost_per_case for arm in arms.values()):
        yield "Cost a case: " + ", ".join(f"{name} {dollars(arm.cost_per_case)}" for name, arm in arms.items()) + "."
    if with_arms and any(arm.rejoined_share for arm in arms.values()):
        rejoined = ", ".join(f"{name} {percent(arm.rejoined_share)}" for name, arm in arms.items())
        yield f"Replays that left the recording and were rejoined: {rejoined}."
    yield from report.notes
    if example := next((each for own in report.candidates for each in own.examples), None):
        yield f"See a case: tracepin runs show {report.run} --case {shlex.quote(example.case)}"
    if report.verdict == "regression":
        which = " --model M" * (len(report.candidates) > 1)
        yield f'If it is intended: tracepin accept {report.run}{which} --reason "..."'
