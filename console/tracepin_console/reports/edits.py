"""The terminal output of `blame` and of `suite show --mutate`."""

from collections.abc import Iterator
from itertools import zip_longest

from rich.console import Console

from tracepin.errors import OperationalError
from tracepin.model.blame import Blame, BlamedEdit
from tracepin.model.report import Report
from tracepin.text import counted, truncate
from tracepin_console.reports.text import INDENT, in_full, one_line
from tracepin_console.reports.wording import dollars
from tracepin_scheduler.blame.mutation import Mutated, Paragraph

MAX_CHARS, CONTEXT_CHARS, MAX_LISTED = 600, 80, 15


def show_blame(console: Console, blame: Blame, report: Report) -> None:
    console.print(in_full(blame.summary), style="bold", soft_wrap=True)
    for edit in (edit for edit in blame.edits if edit.verdict == "harmful"):
        console.print("", one_line(edit.place), sep="\n")
        for line, style in _diff_lines(edit):
            console.print(in_full(line, INDENT), style=style, soft_wrap=True)
    for verdict, title in (("unknown", "Unknown"), ("harmless", "Harmless")):
        if edits := [edit for edit in blame.edits if edit.verdict == verdict]:
            console.print(f"\n{title}: {counted(len(edits), 'edit')}")
            for edit in edits[:MAX_LISTED]:
                text = f"+ {edit.added}" if edit.added else f"- {edit.removed}"
                console.print(one_line(f"{edit.place}: {text}", "dim"), no_wrap=True, overflow="ellipsis")
            if len(edits) > MAX_LISTED:
                console.print(f"and {len(edits) - MAX_LISTED:,} more, which --json lists", style="dim")
    of_run = _spent(sum(report.calls.values()), report.cost)
    console.print(f"\nSpent {_spent(blame.calls, blame.cost)}; run {report.run} spent {of_run}.")


def _diff_lines(edit: BlamedEdit) -> Iterator[tuple[str, str]]:
    """Give an edit's two sides. Long ones begin shortly before their first difference."""
    is_long = max(len(edit.removed), len(edit.added)) > MAX_CHARS and edit.removed != edit.added
    differing = (place for place, (old, new) in enumerate(zip_longest(edit.removed, edit.added)) if old != new)
    start = max(0, next(differing) - CONTEXT_CHARS) if is_long else 0
    for sign, text, style in (("-", edit.removed, "red"), ("+", edit.added, "green")):
        for line in truncate("…" + text[start:] if start else text, MAX_CHARS).splitlines():
            yield f"{sign} {line}", style


def _spent(calls: int, cost: float | None) -> str:
    return counted(calls, "call") + (f" and {dollars(cost)}" if cost else "")


def show_mutated(console: Console, mutated: Mutated) -> None:
    """List the prompt's paragraphs by whether a case notices their loss. Raise the trouble that stopped it, if any."""
    noticed = [each for each in mutated.paragraphs if each.noticed_by]
    rest = [each for each in mutated.paragraphs if not each.noticed_by]
    sections = {
        "No case detects the removal of": [each for each in rest if each.cleared == mutated.cases],
        "Not detected so far, but not checked on every case": [
            each for each in rest if 0 < each.cleared < mutated.cases
        ],
        "Not tried": [each for each in rest if not each.cleared],
        "Detected": noticed,
    }
    of_all = counted(len(mutated.paragraphs), "paragraph")
    console.print(f"\nThe suite detects the removal of {len(noticed)} of the prompt's {of_all}.", style="bold")
    for title, paragraphs in sections.items():
        if paragraphs:
            console.print(f"\n{title}:")
        for each in paragraphs:
            line = f"{each.removal.place}{_grounds(each, mutated.cases)}: {each.removal.removed}"
            console.print(one_line(line), no_wrap=True, overflow="ellipsis")
    console.print(f"\nSpent {_spent(mutated.calls, mutated.cost)}.")
    if mutated.cut and not mutated.cut.is_out_of_budget:
        raise OperationalError(f"--mutate stopped: {mutated.cut}")
    if mutated.cut:
        console.print("The budget is spent; give a larger --budget to try more paragraphs.")


def _grounds(paragraph: Paragraph, cases: int) -> str:
    if paragraph.noticed_by:
        return f" (by {paragraph.noticed_by})"
    return f" ({paragraph.cleared:,} of {cases:,} cases)" if 0 < paragraph.cleared < cases else ""
