"""The verdict as a Slack message. Users' text goes only in `plain_text`, in which Slack looks for no markup."""

from collections.abc import Iterable, Iterator
from html import escape
from typing import Any

from tracepin.model.report import CandidateResult, Report, RunResult
from tracepin_console.reports import outline, wording
from tracepin_console.reports.outline import clipped

MAX_HEADER_LENGTH, MAX_SECTION_LENGTH, MAX_LINE_LENGTH = 150, 3000, 300
MAX_FINDINGS, MAX_CASES = 3, 2

Block = dict[str, Any]


def slack_message(ending: RunResult) -> dict[str, Any]:
    report = ending.report
    header = {"type": "header", "text": _plain(clipped(outline.title(ending), MAX_HEADER_LENGTH), MAX_HEADER_LENGTH)}
    remark = [outline.NO_REGRESSION] if outline.is_error(ending) else []
    blocks = _verdict(report) if report else _section([f"tracepin: {ending.message}", *remark], MAX_SECTION_LENGTH // 2)
    # Notifications show `text`, which Slack does read as markup, so it has none of the users' words.
    text = f"tracepin run {report.run}: {report.verdict}" if report else f"tracepin: {outline.title(ending)}"
    return {"text": text, "blocks": [header, *blocks], "unfurl_links": False, "unfurl_media": False}


def _verdict(report: Report) -> Iterator[Block]:
    several = len(report.candidates) > 1
    for candidate in outline.worst_first(report):
        headline = [outline.headline(report, candidate)] if several else []
        context = f"tracepin {wording.context(report, candidate)}"
        yield from _section([*headline, *wording.lead(report, candidate), context, *_findings(candidate)])
        cases = outline.clear_cases(report, candidate)[: 1 if several else MAX_CASES]
        yield from _section(line for case in cases for line in case.lines())
    yield {"type": "divider"}
    yield from _section([wording.spending(report), *report.notes[:MAX_FINDINGS]])
    yield from _section(
        f"{purpose}: {command}"
        for purpose, command in wording.commands(report)
        if command != report.url and len(f"{purpose}: {command}") <= MAX_LINE_LENGTH
    )
    if report.url:
        yield {"type": "section", "text": {"type": "mrkdwn", "text": f"<{report.url}|Open the run>", "verbatim": True}}


def _findings(candidate: CandidateResult) -> Iterator[str]:
    yield from (f"Doubt: {doubt}" for doubt in outline.further_doubts(candidate)[:MAX_FINDINGS])
    for word, own in outline.findings(candidate).items():
        yield from (outline.finding_line(word, finding) for finding in own[:MAX_FINDINGS])
        if len(own) > MAX_FINDINGS:
            yield f"… and {len(own) - MAX_FINDINGS:,} more"
    yield from outline.case_lines(candidate)


def _section(lines: Iterable[str], longest_line: int = MAX_LINE_LENGTH) -> Iterator[Block]:
    """Give a section block of the lines, or nothing if there is no text, since Slack refuses an empty one."""
    if text := "\n".join(clipped(line, longest_line) for line in lines):
        yield {"type": "section", "text": _plain(text, MAX_SECTION_LENGTH)}


def _plain(text: str, most_chars: int) -> Block:
    """Make plain text that fits in UTF-16 units. Escape `<`, which opens a mention or link wherever Slack parses it."""
    kept = text[:most_chars]
    while len(escape(kept, quote=False).encode("utf-16-le")) // 2 >= most_chars:
        kept = kept[: -1 - len(kept) // 50]
    return {"type": "plain_text", "text": escape(kept, quote=False) + ("" if kept == text else "…"), "emoji": False}
