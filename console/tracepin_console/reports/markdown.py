"""The verdict as Markdown, sized for a pull request's comment, in which users' text is never read as markup.

GitHub finds mentions, references, emoji and math after it has undone backslashes and entities, so no escape stops
them. It looks for none of them in code.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from tracepin.codec import as_name
from tracepin.errors import Exit
from tracepin.model.cause import Cause
from tracepin.model.report import EXIT_CODES, Finding
from tracepin.text import counted
from tracepin_console.reports.causes import contrast_of, size_of
from tracepin_console.reports.clear_cases import ClearCase, LeftOut
from tracepin_console.reports.view import (
    ARM_COLUMNS,
    COARSE,
    CandidateView,
    ReportView,
    ResultView,
    left_out,
)
from tracepin_console.reports.wording import clipped

Item = TypeVar("Item")

MAX_BYTES = 50_000  # GitHub takes 65,536 characters, and whoever posts this may add some
MAX_MESSAGE_LENGTH, MAX_COMMAND_LENGTH, MAX_LEAD_LENGTH = 2000, 1000, 300
ICONS = {Exit.PASS: "✅", Exit.REGRESSION: "❌", Exit.INCONCLUSIVE: "❔", Exit.USAGE: "🔧", Exit.UNFINISHED: "🔌"}
MARKS = {
    "REGRESSION": "❌ **regression**",
    "inconclusive": "❔ inconclusive",
    "warning": "⚠️ warning",
    "better": "⬆️ better",
    "pass~": "pass\\~",
}

# On the reader's machine, the run's number would name some other run.
NEEDS_DATABASE = (
    "These commands need this run's database. If that ended with a CI job, run it again on your machine first, "
    "and use the new run's number."
)

WORD = re.compile(r'(?P<before>\(?"?)(?:`(?P<quoted>[^`]+)`|(?P<word>\S+?))(?P<after>[.,;:)"]*)(?!\S)')
LETTERS = r"[A-Za-z0-9\x80-\U0010ffff]+"
HARMLESS = re.compile(rf"{LETTERS}(?:(?:[-'/,]|(?<=\d)\.(?=\d)){LETTERS})*%?")
REFERENCE = re.compile(r"(?i:gh-\d|www)|[A-Z]-\d|[0-9a-fA-F]{7}")  # an issue, an address, a ticket or a commit
LIST_NUMBER = re.compile(r"^(\d+)([.)])(?!\S)")


class SizeLimits(NamedTuple):
    """How much is shown of each candidate."""

    strata: int
    findings: int
    cases: int
    name_chars: int
    text_chars: int

    def name(self, text: str) -> str:
        return code(text, self.name_chars)

    def place(self, stratum: str | None) -> str:
        return self.name(stratum) if stratum else "the suite"

    def text(self, text: str) -> str:
        return prose(text, self.text_chars)


SIZES = (
    SizeLimits(15, 6, 5, 120, 400),
    SizeLimits(10, 3, 2, 80, 240),
    SizeLimits(5, 2, 1, 60, 120),
    SizeLimits(3, 1, 0, 30, 60),
)


def markdown_comment(view: ResultView) -> str:
    """Write the comment in the largest of SIZES that fits."""
    for size in SIZES:
        blocks = [f"### {ICONS[view.result.exit_code]} {size.text(str(view.headline))}"]
        if view.verdict:
            blocks += _verdict(view.verdict, size)
        else:
            blocks += f"> tracepin: {prose(view.result.message, MAX_MESSAGE_LENGTH)}", *view.caveats
        comment = "\n\n".join(filter(None, blocks))
        if len(comment.encode()) <= MAX_BYTES:
            break
    return comment


def _verdict(view: ReportView, size: SizeLimits) -> Iterator[str]:
    report = view.report
    link = f" · [Open the run](<{report.url}>)" if report.url else ""
    if view.has_several:
        suite = size.name(f"{report.suite}@{report.suite_version}")
        yield f"tracepin run {report.run}, on {counted(report.cases, 'case')} of {suite}{link}"
        yield _arms(view, size)
        for candidate in view.worst_first:
            icon, label = ICONS[EXIT_CODES[candidate.verdict]], size.name(candidate.result.arm.label)
            yield f"#### {icon} {label} {size.text(str(candidate.headline))}"
            yield from (prose(sentence, MAX_LEAD_LENGTH) for sentence in candidate.lead)
            body = "\n\n".join(filter(None, _candidate(candidate, size)))
            yield folded("Strata and findings", body) if candidate.verdict == "pass" else body
        yield "---"
    else:
        [candidate] = view.candidates
        yield from (prose(sentence, MAX_LEAD_LENGTH) for sentence in candidate.lead)
        yield f"tracepin {size.text(candidate.context)}{link}"
        yield from _candidate(candidate, size)
        yield folded("Quality, latency and cost of each arm", _arms(view, size))
    yield from (prose(fact, MAX_MESSAGE_LENGTH) for fact in view.facts)
    yield _bullets(view.notes, 2 * size.findings, size.text)
    yield _next_steps(view)


def _candidate(candidate: CandidateView, size: SizeLimits) -> Iterator[str]:
    yield from _explanation(candidate, size)
    if candidate.checks:
        yield _grid(candidate, size)
    if coarse := candidate.coarse_passes:
        yield folded(f"{COARSE}.", _bullets(coarse, size.findings, lambda each: f"{size.place(each[0])}: {each[1]}"))
    lists = [_bullets(candidate.doubts, size.findings, lambda doubt: f"**Doubt:** {size.text(doubt)}")]
    for kind, findings in candidate.findings.items():
        lists.append(_bullets(findings, size.findings, partial(_finding, size, kind)))
    for cases in candidate.case_lists:
        names = [size.name(name) for name in cases.names[: 2 * size.findings]]
        lists.append(f"- **{cases.title}:** {', '.join(names)}{cases.others(len(names))}")
    yield "\n".join(filter(None, lists))
    if size.cases and candidate.clear_cases:
        yield "**The clearest cases**"
        shown = candidate.clear_cases[: size.cases]
        yield _bullets(shown, size.cases, partial(_case, size))
        rest = LeftOut.of(candidate.result, shown, 2 * size.findings)
        yield from rest._replace(names=[size.name(name) for name in rest.names]).lines()
    yield candidate.what_changed or ""


def _explanation(candidate: CandidateView, size: SizeLimits) -> Iterator[str]:
    for whole in candidate.cause_lists:
        causes = whole.cut(2 * size.strata if size.cases else size.strata)
        yield f"**{causes.title}**"
        yield "\n".join(f"- {line}" for line in (*(_cause(size, each) for each in causes.shown), *causes.rest))
    if candidate.blame:
        yield f"**Blame:** {size.text(candidate.blame)}"
        edits = candidate.blamed_edits
        yield _bullets(edits, size.findings, lambda edit: f"{size.text(edit[0])}: {code(edit[1], size.text_chars)}")
    if size.cases and (matrix := candidate.matrix):
        yield size.text(matrix.title)
        columns = [column and size.name(column) for column in matrix.columns]
        yield table(columns, ([size.name(label), *counts] for label, *counts in matrix.rows), columns[1:])


def _cause(size: SizeLimits, cause: Cause) -> str:
    line = f"**{size.text(size_of(cause))}:** {size.text(cause.summary)}"
    if not (size.cases and cause.example):
        return line
    parts = (f"\n  - {label}: {code(text, size.text_chars)}" for label, text in contrast_of(cause).items())
    return f"{line} (as in {size.name(cause.example.case)}){''.join(parts)}"


def _grid(candidate: CandidateView, size: SizeLimits) -> str:
    rows = []
    for row in candidate.grid(size.strata):
        name = {"stratum": size.name(row.name), "rest": row.name, "suite": f"**{row.name}**"}[row.kind]
        rows.append([name, f"{row.cases:,}", row.traffic, *(MARKS.get(mark, mark) for mark in row.marks.values())])
    return table(["stratum", "cases", "traffic", *candidate.result.signals], rows, numbers=("cases", "traffic"))


def _finding(size: SizeLimits, kind: str, finding: Finding) -> str:
    return f"**{kind}** in {size.place(finding.place)}: {size.text(finding.summary)}"


def _case(size: SizeLimits, case: ClearCase) -> str:
    parts = case.evidence(size.text_chars)
    evidence = (f"\n  - {label}: {code(text, size.text_chars)}" for label, text in parts.items())
    return f"{size.name(case.name)} ({case.signal} in {size.name(case.stratum)}): {case.how_often}{''.join(evidence)}"


def _arms(view: ReportView, size: SizeLimits) -> str:
    rows = []
    for arm in view.arms:
        verdict = arm.verdict if arm.verdict == "baseline" else f"{ICONS[EXIT_CODES[arm.verdict]]} {arm.verdict}"
        rows.append([size.name(arm.summary.label), verdict, *arm.figures.values()])
    return table(("arm", "verdict", *ARM_COLUMNS), rows, ARM_COLUMNS)


def _next_steps(view: ReportView) -> str:
    lines: list[str] = []
    for step in view.next_steps:
        if step.command == view.report.url:
            lines.append(f"# {step}")
        elif len(as_name(step.command)) > MAX_COMMAND_LENGTH:  # cut short, it would do something else
            lines.append(f"# {step.purpose}: the command is long, and this prints it")
            lines.append(f"tracepin runs show {view.report.run}")
        else:
            lines += f"# {step.purpose}", step.command
    return f"{NEEDS_DATABASE}\n\n{code_block(lines, 'sh')}" if lines else ""


def _bullets(items: Sequence[Item], most: int, render: Callable[[Item], str]) -> str:
    return "\n".join(f"- {line}" for line in (*map(render, items[:most]), *left_out(items, most)))


def code(text: str, max_chars: int) -> str:
    return _span(clipped(text, max_chars))


def prose(text: str, max_chars: int) -> str:
    """Give a sentence in which each word that could be read as markup, a link or a mention is set as code."""

    def written(found: re.Match[str]) -> str:
        word = found["word"]
        if word and HARMLESS.fullmatch(word) and not REFERENCE.search(word):
            return found[0]
        return found["before"] + _span(word or found["quoted"]) + found["after"]

    return LIST_NUMBER.sub(r"\1\\\2", WORD.sub(written, clipped(text, max_chars)))


def code_block(lines: Iterable[str], language: str) -> str:
    shown = [as_name(line) for line in lines]
    fence = _fence("\n".join(shown), least=3)
    return "\n".join((fence + language, *shown, fence))


def table(columns: Sequence[str], rows: Iterable[Sequence[str]], numbers: Sequence[str] = ()) -> str:
    """Make a table of cells that are Markdown already. Bars are escaped, since one ends a cell even inside code."""
    rule = ["--:" if column in numbers else "---" for column in columns]
    escaped = ([cell.replace("|", r"\|") for cell in row] for row in (columns, rule, *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in escaped)


def folded(summary: str, body: str) -> str:
    """Make a collapsed section. `summary` is HTML, so it must hold none of the users' text."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _span(line: str) -> str:
    fence = _fence(line, least=1)
    gap = " " if "`" in line or not line else ""
    return f"{fence}{gap}{line}{gap}{fence}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
