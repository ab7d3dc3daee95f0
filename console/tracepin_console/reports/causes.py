"""What every report says of a candidate's causes, its fixes, the edits to blame and its confusion matrix."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tracepin.checks.causes.symptom import MAX_EXCERPT
from tracepin.checks.text_diff import differing_parts
from tracepin.model.blame import Blame
from tracepin.model.cause import Cause, Confusion
from tracepin.text import counted
from tracepin_console.reports.wording import percent

MAX_CAUSES, MAX_FIXES, MAX_LABELS, MAX_EDITS = 8, 3, 8, 4
ALWAYS_SHOWN = 0.03  # A cause in this share of the cases is named, however many are larger.


class CauseList(NamedTuple):
    """The causes that a short report names, and the others."""

    title: str
    shown: list[Cause]
    others: list[Cause]

    @classmethod
    def of(cls, title: str, causes: list[Cause], most: int, cases: int) -> "CauseList":
        large = sum(cause.count >= max(2, ALWAYS_SHOWN * cases) for cause in causes)
        return cls(title, causes, []).cut(max(most, large))

    def cut(self, most: int) -> "CauseList":
        return CauseList(self.title, self.shown[:most], self.shown[most:] + self.others)

    @property
    def rest(self) -> list[str]:
        """The line that stands for the others, if there are any."""
        cases = counted(sum(cause.count for cause in self.others), "case")
        return [f"… and {len(self.others):,} more, covering {cases}"] if self.others else []

    def lines(self, *, with_examples: bool) -> Iterator[str]:
        yield f"{self.title}:"
        for cause in self.shown:
            yield f"{size_of(cause)}: {cause.summary}" + (f" (as in {cause.example.case})" if cause.example else "")
            if with_examples:
                yield from (f"  {label}: {text}" for label, text in contrast_of(cause).items())
        yield from self.rest


def size_of(cause: Cause) -> str:
    """Say how many cases a cause has, how many of them are not known to be worse, and its share of traffic."""
    size = counted(cause.count, "case")
    for count, words in ((cause.changed, "changed, not shown worse"), (cause.unconfirmed, "unconfirmed")):
        if count:
            size += f" ({words})" if count == cause.count else f" ({count:,} {words})"
    return f"{size}, {percent(cause.traffic_share)} of traffic" if cause.traffic_share else size


def contrast_of(cause: Cause, max_chars: int = MAX_EXCERPT) -> dict[str, str]:
    """Give the parts of a cause's example that there are, by their labels. The two sides are cut to what differs."""
    if (example := cause.example) is None:
        return {}
    before, after = differing_parts(example.before or "", example.after or "", max_chars)
    parts = {"was": before, "now": after, "judge": example.reason}
    return {label: text for label, text in parts.items() if text}


def blamed_edits(blame: Blame) -> list[tuple[str, str]]:
    """Give what each harmful edit removed and added, under a label that says where."""
    return [
        (f"{verb} in {edit.place}" if edit.place else verb, text)
        for edit in [each for each in blame.edits if each.verdict == "harmful"][:MAX_EDITS]
        for verb, text in (("removed", edit.removed), ("added", edit.added))
        if text
    ]


class Matrix(NamedTuple):
    """A confusion matrix as a table. Each row begins with its recorded label."""

    title: str
    columns: list[str]
    rows: list[list[str]]

    @classmethod
    def of(cls, confusion: Confusion, most: int = MAX_LABELS) -> "Matrix":
        """Lay out the labels that are confused most. A last column counts the answers with any other label."""
        confused: Counter[str] = Counter()
        for recorded, row in confusion.counts.items():
            for replayed, count in row.items():
                confused.update(dict.fromkeys((recorded, replayed), count * (recorded != replayed)))
        labels = sorted(label for label, _ in confused.most_common(most))
        is_cut, rows = len(confused) > most, []
        for recorded in filter(confusion.counts.__contains__, labels):
            counts = [confusion.counts[recorded].get(label, 0) for label in labels]
            counts += [sum(confusion.counts[recorded].values()) - sum(counts)] * is_cut
            rows.append([recorded, *(f"{count:,}" if count else "-" for count in counts)])
        title = f"Cases by {confusion.field or 'answer'}, recorded (rows) and replayed (columns)"
        title += f"; {most} of {len(confused):,} labels" if is_cut else ""
        return cls(title, ["", *labels, *["…"] * is_cut], rows)

    def lines(self) -> Iterator[str]:
        yield f"{self.title}:"
        for recorded, *counts in self.rows:
            cells = zip(self.columns[1:], counts, strict=True)
            yield f"  {recorded}: " + ", ".join(f"{label} {count}" for label, count in cells if count != "-")
