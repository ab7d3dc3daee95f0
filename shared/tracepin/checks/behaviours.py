"""The tools and labels that a case exercises. A suite can catch a fault only in those that some case does."""

from collections import Counter
from typing import NamedTuple

from tracepin.checks.answers import labels_of
from tracepin.model.case import Case

MAX_LABELS_A_FIELD = 200


class Behaviour(NamedTuple):
    """A call of a tool, or a label in a field of the answer. A one-word answer has the empty field."""

    name: str
    field: str | None = None

    def __str__(self) -> str:
        if self.field is None:
            return f"the tool {self.name}"
        return f"the label {self.field}={self.name}" if self.field else f"the answer {self.name}"


def behaviours_of(case: Case) -> set[Behaviour]:
    references = [case.reference, *([case.agent.reference] if case.agent and case.agent.reference else ())]
    references = [each for each in references if each.accepted_tools is not None] or references
    tools = {call.name for reference in references for batch in reference.tool_sequence() for call in batch}
    tools.update(stub.call.tool for stub in (case.written.stubs if case.written else ()))
    labels = (Behaviour(label, field) for field, label in labels_of(case.reference.answer or ""))
    return {*map(Behaviour, tools), *labels}


def without_ids(counts: Counter[Behaviour]) -> Counter[Behaviour]:
    """Leave out the fields whose values seldom repeat, since those hold ids or amounts and not classes."""
    values = Counter(each.field for each in counts)
    uses = Counter(each.field for each in counts.elements())
    classes = {field for field in values if values[field] <= min(MAX_LABELS_A_FIELD, uses[field] / 2)}
    return Counter({each: count for each, count in counts.items() if each.field is None or each.field in classes})
