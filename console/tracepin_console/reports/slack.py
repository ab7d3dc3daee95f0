"""The verdict as a Slack message. Users' text goes only in `plain_text`, in which Slack looks for no markup."""

from collections.abc import Iterable, Iterator
from html import escape
from typing import Any

from tracepin_console.reports.view import ReportView, ResultView, left_out
from tracepin_console.reports.wording import clipped

MAX_HEADER_LENGTH, MAX_SECTION_LENGTH, MAX_LINE_LENGTH = 150, 3000, 300
MAX_QUOTE_LENGTH = 280  # It leaves room on a line for the label.
MAX_LISTED, MAX_CASES, MAX_CONTRASTS = 3, 2, 5

Block = dict[str, Any]


def slack_message(view: ResultView) -> dict[str, Any]:
    header = {"type": "header", "text": _plain(clipped(str(view.headline), MAX_HEADER_LENGTH), MAX_HEADER_LENGTH)}
    # Notifications show `text`, which Slack does read as markup, so it has none of the users' words.
    if verdict := view.verdict:
        text, blocks = f"tracepin run {verdict.report.run}: {verdict.report.verdict}", _verdict(verdict)
    else:
        text = f"tracepin: {view.headline}"
        blocks = _section([f"tracepin: {view.result.message}", *view.caveats], MAX_SECTION_LENGTH // 2)
    return {"text": text, "blocks": [header, *blocks], "unfurl_links": False, "unfurl_media": False}


def _verdict(view: ReportView) -> Iterator[Block]:
    for candidate in view.worst_first:
        headline = [str(candidate.headline)] if view.has_several else []
        context = f"tracepin {candidate.context}"
        yield from _section([*headline, *candidate.lead, context])
        has_room = not view.has_several and len(candidate.result.causes) <= MAX_CONTRASTS
        yield from _section(candidate.explanation(with_examples=has_room))
        yield from _section(candidate.outline(MAX_LISTED))
        cases = candidate.clear_cases[: 1 if view.has_several else MAX_CASES]
        yield from _section(line for case in cases for line in case.lines(MAX_QUOTE_LENGTH))
    yield {"type": "divider"}
    yield from _section([*view.facts, *view.notes[:MAX_LISTED], *left_out(view.notes, MAX_LISTED)])
    url = view.report.url
    commands = [str(step) for step in view.next_steps if step.command != url]
    yield from _section(line for line in commands if len(line) <= MAX_LINE_LENGTH)
    if url:
        yield {"type": "section", "text": {"type": "mrkdwn", "text": f"<{url}|Open the run>", "verbatim": True}}


def _section(lines: Iterable[str], longest_line: int = MAX_LINE_LENGTH) -> Iterator[Block]:
    """Give a section block of the lines, or nothing if there is no text, since Slack refuses an empty one."""
    if text := "\n".join(clipped(line, longest_line) for line in lines):
        yield {"type": "section", "text": _plain(text, MAX_SECTION_LENGTH)}


def _plain(text: str, max_chars: int) -> Block:
    """Make plain text that fits in UTF-16 units. Escape `<`, which opens a mention or link wherever Slack parses it."""
    kept = text[:max_chars]
    while len(escape(kept, quote=False).encode("utf-16-le")) // 2 >= max_chars:
        kept = kept[: -1 - len(kept) // 50]
    return {"type": "plain_text", "text": escape(kept, quote=False) + ("" if kept == text else "…"), "emoji": False}
