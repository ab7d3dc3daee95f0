"""A classifier's confusion matrix."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from tracepin.checks.answers import labels_of
from tracepin.checks.causes.grouping import Group
from tracepin.model.cause import Confusion

NO_LABEL = "(none)"
MAX_LABELS, MIN_CASES_A_LABEL = 200, 2


def label_field(groups: Iterable[Group]) -> str | None:
    """Find the field of the answer whose label moved in the most cases, if any did."""
    moved = Counter(each.symptom.argument for group in groups for each in group.members if each.symptom.is_label)
    return moved.most_common(1)[0][0] if moved else None


def confusion_of(field: str, answers: Iterable[tuple[str, str]]) -> Confusion | None:
    """Count the labels of recorded and replayed answers. A field whose values seldom repeat is no label."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for recorded, replayed in answers:
        if (label := _label(recorded, field)) != NO_LABEL:
            counts[label][_label(replayed, field)] += 1
        if len(counts) > MAX_LABELS:
            return None
    if not counts or sum(row.total() for row in counts.values()) < MIN_CASES_A_LABEL * len(counts):
        return None
    return Confusion(field, {label: dict(counts[label].most_common(MAX_LABELS)) for label in sorted(counts)})


def _label(answer: str, field: str) -> str:
    return ", ".join(sorted(label for path, label in labels_of(answer) if path == field)) or NO_LABEL
