"""Why a run that found no regression is still no pass."""

from collections.abc import Iterator

from tracepin.runs import BASELINE, Mode
from tracepin.store.database import Connection
from tracepin.verdict.coverage import Gap
from tracepin.verdict.results import Results
from tracepin_scheduler.course import Course
from tracepin_scheduler.lifecycle import raise_budget_command


def doubts(connection: Connection, course: Course, arm: int, results: Results, capped: bool) -> Iterator[str]:
    """A run that checked nothing, or too little, never passes."""
    if capped:
        yield f"the budget is spent; go on with `{raise_budget_command(connection, course.run)}`"
        return
    if not any(signal.action == "block" for signal in results.signals.values()):
        yield "no signal that can block was checked; see the policy"
    if unasserted := sorted(course.tallies[arm].unasserted):
        command = course.show_command(unasserted[0])
        yield f"assertions could not be checked in {len(unasserted)} of the cases; `{command}` says why"
    yield from (*results.unchecked_bounds, *course.spec.doubts)
    alone = course.tallies[arm].unchecked - course.tallies[BASELINE].unchecked
    similar_alone = course.tallies[arm].similar_unchecked - course.tallies[BASELINE].similar_unchecked
    for kind, cases in (("cases", alone), ("similar traces", similar_alone)):
        if course.spec.mode is Mode.PAIRED and cases:
            yield f"{len(cases)} of the {kind} could be checked on the baseline and not on the candidate"
    for stratum in dict.fromkeys(gap.stratum for gap in results.gaps):
        own = [gap for gap in results.gaps if gap.stratum == stratum]
        widest, signals = max(own, key=lambda gap: len(gap.cases)), ", ".join(gap.signal for gap in own)
        command = course.show_command(widest.cases[0])
        yield f"{_share(course, widest)} could not be checked for {signals}; `{command}` says why"
    for gap in results.undecided_gaps:
        yield f"in {_share(course, gap)}, the judge preferred whichever side came first or last; use another judge"


def _share(course: Course, gap: Gap) -> str:
    return f"{len(gap.cases):,} of {gap.tried:,} cases in {course.roster.stratum_names[gap.stratum]}"
