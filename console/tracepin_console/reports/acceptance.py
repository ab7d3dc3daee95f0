"""What `accept` prints."""

import shlex
from collections.abc import Iterable, Iterator

from tracepin.model.run import RunSpec
from tracepin.model.suite import Suite
from tracepin.services.accept import Accepted
from tracepin.services.suite_files import FROM_FILE
from tracepin.services.undo import Undone
from tracepin.text import counted
from tracepin_console.reports.text import in_full, table, terminal

MAX_ROWS, MAX_NAMED = 15, 8


def show_changes(accepted: Accepted) -> None:
    """Print what accepting does to the suite, and what it cannot do."""
    cases, arm = counted(accepted.cases, "case"), accepted.arm
    lines = [] if arm.agent else [f"The baseline of {cases} becomes: {arm.label}."]
    calls, answers = accepted.new_calls, accepted.new_answers
    lines.append(f"The reference gets new tool calls in {calls:,} of {cases}, and a new answer in {answers:,}.")
    if accepted.not_replayed:
        lines.append(f"{accepted.not_replayed:,} of them were not replayed, so they keep their old reference.")
    if kept := accepted.without_replay:
        named = ", ".join(kept[:MAX_NAMED]) + (f" and {len(kept) - MAX_NAMED:,} more" if kept[MAX_NAMED:] else "")
        lines.append(
            "These cases have no replay that is free of errors and follows every `must` and intended change, "
            f"so they keep their old reference: {named}."
        )
    _print(lines)

    moved, lost = accepted.moved, set(accepted.lost)
    rows = [
        (str(each), f"{accepted.before[each]:,}", f"{accepted.after[each]:,}", "coverage lost" if each in lost else "")
        for each in moved[:MAX_ROWS]
    ]
    if rows:
        numbers = ("before", "after")
        terminal().print("", table(("cases that exercise", *numbers, ""), rows, numbers=numbers), sep="")
    if moved[MAX_ROWS:]:
        _print([f"and {len(moved) - MAX_ROWS:,} more"])
    terminal().print()
    _print(_limits(accepted))


def _limits(accepted: Accepted) -> Iterator[str]:
    for rule, cases in accepted.failed_musts.items():
        yield (
            f"Accepting cannot help with `{rule}`, which broke in {counted(len(cases), 'case')}, such as {cases[0]}. "
            "Runs will fail until the rule or the candidate changes."
        )
    if worse := accepted.found_worse:
        yield (
            f"A review found {counted(len(worse), 'case')} worse, such as {worse[0]}. "
            "The run stays a regression, so run the change again once it is accepted."
        )
    if accepted.arm.agent:
        yield "An agent's baseline is the code that a run names, so merge the change or move --baseline-ref as well."


def show_accepted(accepted: Accepted, run: int, spec: RunSpec) -> None:
    suite = accepted.suite
    done = f"Accepted {accepted.cases} of {suite.size} cases from run {run} as {suite.name}@{suite.version}."
    _print([done, f"To undo this: tracepin accept {run} --undo", _how_to_export(suite, spec)])


def show_undone(undone: Undone, run: int, spec: RunSpec) -> None:
    suite = undone.suite
    lines = [f"Undid what was accepted from run {run}, as {suite.name}@{suite.version}."]
    if undone.dropped:
        lines.append(
            f"Left out {counted(undone.dropped, 'case')} that had the change, because the original traces were deleted."
        )
    _print([*lines, _how_to_export(suite, spec)])


def _how_to_export(suite: Suite, spec: RunSpec) -> str:
    named = shlex.split(spec.command)[2] if spec.command else ""
    command = shlex.join(["tracepin", "suite", "export", suite.name, named if named.endswith(".json") else "FILE"])
    if suite.name.endswith(FROM_FILE):
        return f"Runs read the suite file, which has not changed. To use this version, overwrite the file: {command}"
    return f"If CI runs this suite from a file, export it again: {command}"


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        terminal().print(in_full(line), soft_wrap=True)
