"""Why a run that found no regression is still no pass."""

from collections.abc import Iterator

import numpy as np

from tracepin.runs import BASELINE, Mode
from tracepin.store.database import Connection
from tracepin.verdict.measures import Measure
from tracepin.verdict.results import Results
from tracepin.verdict.sample import Sample
from tracepin_scheduler.course import Course
from tracepin_scheduler.lifecycle import raise_budget_command

MOST_STOPPED_SHARE = 0.3  # of the suite; a flaky agent leaves its own recording in a fifth of cases
MOST_UNCHECKED_SHARE = 0.1  # of a stratum; one case is always forgiven, unless it is the only one


def doubts(connection: Connection, course: Course, arm: int, results: Results, capped: bool) -> Iterator[str]:
    """A run that checked nothing, or too little, never passes."""
    if capped:
        yield f"the budget is spent; go on with `{raise_budget_command(connection, course.run)}`"
        return
    if not any(signal.action == "block" for signal in results.signals.values()):
        yield "no signal that can block was checked; see the policy"
    if 2 * len(erred := _erred_cases(results.sample)) > len(results.sample.case):
        yield f"most replays erred, so little else was compared; `{course.show_command(erred[0])}` says how"
    if unasserted := sorted(course.tallies[arm].unasserted):
        command = course.show_command(unasserted[0])
        yield f"assertions could not be checked in {len(unasserted)} of the cases; `{command}` says why"
    yield from (*results.unchecked_bounds, *course.spec.doubts)
    yield from _of_lost_cases(course, arm, results.sample)


def _of_lost_cases(course: Course, arm: int, sample: Sample) -> Iterator[str]:
    stopped = np.bincount(
        course.roster.stratum[stopped_alike(course, arm, sample)], minlength=len(course.roster.strata)
    )
    sizes = np.bincount(course.roster.stratum)
    if stopped.sum() > MOST_STOPPED_SHARE * sizes.sum() or (2 * stopped > np.maximum(sizes, 2)).any():
        yield f"in {stopped.sum()} cases both arms left the recording; record again, or see --unrecorded"
    of_candidate, of_baseline = (course.tallies[each].unchecked for each in (arm, BASELINE))
    if course.spec.mode is Mode.PAIRED and (alone := len(of_candidate - of_baseline)):
        yield f"{alone} of the cases could be checked on the baseline and not on the candidate"
    unchecked = of_candidate | of_baseline
    stratum, size = course.roster.stratum, len(course.roster.strata)
    lost = np.bincount(stratum[list(unchecked)], minlength=size)
    tried = np.bincount(stratum[list(unchecked.union(sample.case.tolist()))], minlength=size)
    for name, own_lost, own_tried in zip(course.roster.stratum_names, lost, tried, strict=True):
        if own_lost > max(1, MOST_UNCHECKED_SHARE * own_tried) or 0 < own_lost == own_tried:
            yield f"{own_lost} of {own_tried} cases in {name} could not be checked"


def stopped_alike(course: Course, arm: int, sample: Sample) -> list[int]:
    """The cases of which little is known: the candidate stopped, and the baseline is off the recording too."""
    return sorted(course.tallies[arm].stopped.intersection(sample.case[sample.baseline[:, Measure.TOOLS] > 0].tolist()))


def _erred_cases(sample: Sample) -> list[int]:
    erred = (sample.candidate[:, Measure.ERRORS] > 0) | (sample.baseline[:, Measure.ERRORS] > 0)
    return [int(case) for case in sample.case[erred]]
