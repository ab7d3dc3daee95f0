"""Two lists of tool calls in short form, with just those arguments that tell them apart."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from tracepin.checks.json_diff import FieldDifference
from tracepin.checks.tool_diff import CallComparer, pair_calls, with_arguments
from tracepin.model.case import ToolSequence
from tracepin.model.chat import ToolCall

MAX_VALUE_CHARS = 200


def call_labels(
    old: Sequence[ToolCall], new: Sequence[ToolCall], comparer: CallComparer
) -> tuple[list[str], list[str]]:
    """Label each call with its tool's name.

    A changed call also gets the arguments that changed. A lost or added one gets all of its own, if the other list
    calls that tool too.
    """
    old_tools, new_tools = {call.name for call in old}, {call.name for call in new}
    before = [with_arguments(call) if call.name in new_tools else call.name for call in old]
    after = [with_arguments(call) if call.name in old_tools else call.name for call in new]
    for new_place, old_place in pair_calls(old, new, comparer).items():
        fields = _changed_arguments(old[old_place], new[new_place], comparer)
        shown = [(field.path(), *field.shown(MAX_VALUE_CHARS)) for field in fields]
        before[old_place] = _with_fields(old[old_place].name, [(path, value) for path, value, _ in shown])
        after[new_place] = _with_fields(new[new_place].name, [(path, value) for path, _, value in shown])
    return before, after


def outlines(old: ToolSequence, new: ToolSequence, comparer: CallComparer) -> tuple[str, str]:
    """Write each of two sequences as one line, such as `find → book(seat: 12) + pay`."""
    old_calls, new_calls = ([call for batch in sequence for call in batch] for sequence in (old, new))
    before, after = call_labels(old_calls, new_calls, comparer)
    return _in_steps(old, before), _in_steps(new, after)


def _changed_arguments(old: ToolCall, new: ToolCall, comparer: CallComparer) -> Iterator[FieldDifference]:
    """Give each changed field. An argument with several, such as a list whose items moved, is given whole."""
    for steps, in_argument in groupby(comparer.differences(old, new), lambda field: field.steps[:1]):
        first, *others = in_argument
        if others and isinstance(old.arguments, dict):
            yield FieldDifference(steps, old.arguments[steps[0]], new.arguments[steps[0]])
        else:
            yield from (first, *others)


def _with_fields(name: str, fields: list[tuple[str, str]]) -> str:
    written = ", ".join(f"{path}: {value}" if path else value for path, value in fields)
    return f"{name}({written})" if fields else name


def _in_steps(sequence: ToolSequence, labels: list[str]) -> str:
    rest = iter(labels)
    return " → ".join(" + ".join([next(rest) for _ in batch]) for batch in sequence) or "no tool"
