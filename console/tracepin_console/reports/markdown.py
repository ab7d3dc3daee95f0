"""The verdict as Markdown, sized for a pull request's comment."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from tracepin.codec import as_name
from tracepin.errors import Exit
from tracepin.model.report import EXIT_CODES, CandidateResult, Cell, Finding, Report, RunResult, StratumSummary
from tracepin_console.reports import outline, wording
from tracepin_console.reports.markdown_text import code, code_block, folded, prose, table
from tracepin_console.reports.wording import Mark, counted, percent

Item = TypeVar("Item")

MAX_BYTES = 50_000  # GitHub takes 65,536 characters, and whoever posts this may add some
MAX_MESSAGE_LENGTH, MAX_COMMAND_LENGTH, MAX_LEAD_LENGTH = 2000, 1000, 300
ICONS = {Exit.PASS: "✅", Exit.REGRESSION: "❌", Exit.INCONCLUSIVE: "❔", Exit.USAGE: "🔧", Exit.UNFINISHED: "🔌"}
MARKS: dict[Mark, str] = {  # in the order in which strata are shown
    "REGRESSION": "❌ **regression**",
    "inconclusive": "❔ inconclusive",
    "warning": "⚠️ warning",
    "better": "⬆️ better",
    "pass~": "pass\\~",
    "pass": "pass",
    "-": "-",
}


@dataclass(frozen=True)
class SizeLimits:
    """How much is shown of each candidate."""

    strata: int
    findings: int
    cases: int
    name_chars: int
    text_chars: int


ROOMS = (
    SizeLimits(15, 6, 5, 120, 400),
    SizeLimits(10, 3, 2, 80, 240),
    SizeLimits(5, 2, 1, 60, 120),
    SizeLimits(3, 1, 0, 30, 60),
)


def markdown_comment(ending: RunResult) -> str:
    for room in ROOMS:
        heading = f"### {ICONS[ending.exit_code]} {prose(outline.title(ending), room.text_chars)}"
        blocks = _verdict(ending.report, room) if ending.report else _no_verdict(ending)
        comment = "\n\n".join(filter(None, (heading, *blocks)))
        if len(comment.encode()) <= MAX_BYTES:
            break
    return comment


def _no_verdict(ending: RunResult) -> Iterator[str]:
    yield f"> tracepin: {prose(ending.message, MAX_MESSAGE_LENGTH)}"
    if outline.is_error(ending):
        yield outline.NO_REGRESSION


def _verdict(report: Report, room: SizeLimits) -> Iterator[str]:
    link = f" · [Open the run](<{report.url}>)" if report.url else ""
    if len(report.candidates) == 1:
        yield _lead(report, report.candidates[0])
        yield f"tracepin {prose(wording.context(report, report.candidates[0]), room.text_chars)}{link}"
        yield from _candidate(report, report.candidates[0], room)
        yield folded("Quality, latency and cost of each arm", _arms(report, room))
    else:
        suite = code(f"{report.suite}@{report.suite_version}", room.name_chars)
        yield f"tracepin run {report.run}, on {counted(report.cases, 'case')} of {suite}{link}"
        yield _arms(report, room)
        for candidate in outline.worst_first(report):
            label = code(candidate.arm.label, room.name_chars)
            headline = prose(outline.headline(report, candidate), room.text_chars)
            yield f"#### {ICONS[EXIT_CODES[candidate.verdict]]} {label} {headline}"
            yield _lead(report, candidate)
            body = "\n\n".join(filter(None, _candidate(report, candidate, room)))
            yield folded("Strata and findings", body) if candidate.verdict == "pass" else body
        yield "---"
    yield prose(wording.spending(report), MAX_MESSAGE_LENGTH)
    yield _bullets(report.notes, 2 * room.findings, lambda note: prose(note, room.text_chars))
    yield _commands(report)


def _lead(report: Report, candidate: CandidateResult) -> str:
    return "\n\n".join(prose(sentence, MAX_LEAD_LENGTH) for sentence in wording.lead(report, candidate))


def _candidate(report: Report, candidate: CandidateResult, room: SizeLimits) -> Iterator[str]:
    if candidate.signals:
        yield _grid(report, candidate, room)
        yield _coarse_passes(candidate, room)
    doubts = outline.further_doubts(candidate)
    lists = [_bullets(doubts, room.findings, lambda doubt: f"**Doubt:** {prose(doubt, room.text_chars)}")]
    for word, own in outline.findings(candidate).items():
        lists.append(_bullets(own, room.findings, partial(_finding, word, room)))
    for title, names, more in wording.named_cases(candidate):
        shown = [code(name, room.name_chars) for name in names[: 2 * room.findings]]
        more += len(names) - len(shown)
        lists.append(f"- **{title}:** {', '.join(shown)}" + (f" and {more:,} more" if more else ""))
    yield "\n".join(filter(None, lists))
    if room.cases and (cases := outline.clear_cases(report, candidate)):
        yield "**The clearest cases**"
        yield _bullets(cases, room.cases, partial(_case, room))
    yield wording.what_changed(candidate) or ""


def _grid(report: Report, candidate: CandidateResult, room: SizeLimits) -> str:
    signals = candidate.signals.values()

    def marks(stratum: StratumSummary) -> list[Mark]:
        return [wording.mark(signal.strata.get(stratum.name), signal) for signal in signals]

    def urgency(stratum: StratumSummary) -> int:
        return min(list(MARKS).index(mark) for mark in (*marks(stratum), "pass~"))

    ordered = sorted(report.strata, key=urgency)
    rows = [
        [
            code(each.name, room.name_chars),
            f"{each.cases:,}",
            percent(each.traffic_share or None),
            *(MARKS[mark] for mark in marks(each)),
        ]
        for each in ordered[: room.strata]
    ]
    if rest := ordered[room.strata :]:
        regressed = sum("REGRESSION" in marks(each) for each in rest)
        more = f"… {len(rest):,} more" + (f", {regressed:,} with a regression" if regressed else "")
        rows.append([more, f"{sum(each.cases for each in rest):,}", "", *("" for _ in signals)])
    rows.append(["**suite**", f"{report.cases:,}", "", *(MARKS[wording.mark(signal, signal)] for signal in signals)])
    return table(["stratum", "cases", "traffic", *candidate.signals], rows, numbers=("cases", "traffic"))


def _coarse_passes(candidate: CandidateResult, room: SizeLimits) -> str:
    def line(coarse: tuple[str | None, str, Cell]) -> str:
        stratum, measure, cell = coarse
        return f"{_place(stratum, room)}: {wording.left_open(measure, cell)}"

    signals = candidate.signals.values()
    groups = [*((None, signal) for signal in signals), *(each for signal in signals for each in signal.strata.items())]
    cells = [(name, measure, cell) for name, group in groups for measure, cell in group.measures.items() if cell.coarse]
    return folded(outline.COARSE, _bullets(cells, room.findings, line)) if cells else ""


def _finding(word: str, room: SizeLimits, finding: Finding) -> str:
    return f"**{word}** in {_place(finding.place, room)}: {prose(finding.summary, room.text_chars)}"


def _place(stratum: str | None, room: SizeLimits) -> str:
    return code(stratum, room.name_chars) if stratum else "the suite"


def _case(room: SizeLimits, case: outline.ClearCase) -> str:
    name, stratum = code(case.name, room.name_chars), code(case.stratum, room.name_chars)
    evidence = (f"\n  - {label}: {code(text, room.text_chars)}" for label, text in case.evidence.items())
    return f"{name} ({case.signal} in {stratum}): {case.how_often}{''.join(evidence)}"


def _arms(report: Report, room: SizeLimits) -> str:
    rows = []
    if report.baseline:
        rows.append([code(report.baseline.label, room.name_chars), "baseline", *outline.arm_figures(report.baseline)])
    for each in report.candidates:
        verdict = f"{ICONS[EXIT_CODES[each.verdict]]} {each.verdict}"
        rows.append([code(each.arm.label, room.name_chars), verdict, *outline.arm_figures(each.arm, each.balance)])
    return table(("arm", "verdict", *outline.ARM_COLUMNS), rows, outline.ARM_COLUMNS)


def _commands(report: Report) -> str:
    lines: list[str] = []
    for purpose, command in wording.commands(report):
        if command == report.url:
            lines.append(f"# {purpose}: {command}")
        elif len(as_name(command)) > MAX_COMMAND_LENGTH:  # cut short, it would do something else
            lines += f"# {purpose}: the command is long, and this prints it", f"tracepin runs show {report.run}"
        else:
            lines += f"# {purpose}", command
    return code_block(lines, "sh") if lines else ""


def _bullets(items: Sequence[Item], most: int, render: Callable[[Item], str]) -> str:
    more = [f"… and {len(items) - most:,} more"] if len(items) > most else []
    return "\n".join(f"- {item}" for item in (*map(render, items[:most]), *more))
