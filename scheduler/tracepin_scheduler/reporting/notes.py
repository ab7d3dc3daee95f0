"""What a reader should know of how a verdict was reached."""

from collections.abc import Iterator

from tracepin.arms import Change
from tracepin.runs import Mode
from tracepin.store.database import Connection
from tracepin.verdict.gate import Gate
from tracepin.verdict.results import Results
from tracepin_scheduler.course import Course
from tracepin_scheduler.judges import judge_notes
from tracepin_scheduler.reporting.doubts import stopped_alike


def notes(connection: Connection, course: Course, results: dict[int, Results]) -> Iterator[str]:
    spec = course.spec
    if spec.subset:
        yield f"This is no gate: it ran only {spec.subset.label}."
    yield from spec.notes
    if spec.mode is Mode.PAIRED and all(spec.arms[arm].change == Change() for arm in spec.candidates):
        yield "No change was named, so the baseline was compared with itself: only a `must` or a bound can fail."
    if stopped := sorted({case for arm, own in results.items() for case in stopped_alike(course, arm, own.sample)}):
        command = course.show_command(stopped[0])
        yield f"In {len(stopped)} of the cases both arms left the recording, and the rest went unseen: `{command}`."
    if spec.live_tools:
        yield f"These tools were allowed to run for real: {', '.join(spec.live_tools)}."
    for arm, tally in sorted(course.tallies.items()):
        if adapted := [f"{what} ({count:,} of {tally.replays:,})" for what, count in tally.adaptations.most_common()]:
            yield f"Adapted for {spec.arms[arm].label}: {'; '.join(adapted)}."
    if course.compares_length:
        yield "The models count tokens differently, so `tokens` compares length, at four characters each."
    for arm in spec.candidates:
        if unbound := len((tally := course.tallies[arm]).unbound):
            served = ", ".join(sorted(tally.served_models)) or spec.arms[arm].label
            yield f"In {unbound} of the cases, assertions bound to another model than {served} were skipped."
    if spec.mode is Mode.NO_BASELINE and not course.suite.is_written:
        stored = f"stored baseline replays ({course.cached_cases} cases)" if course.cached_cases else "the recording"
        yield f"Compared with {stored} under fixed thresholds: there is no false-alarm guarantee."
    if spec.judge is None and not course.suite.is_written:
        yield "Answers were not checked: the judge is off."
    yield from judge_notes(connection, course)
    if any(isinstance(gate, Gate) and gate.cache.discarded for gate in course.gates.values()):
        yield "The baseline behaves otherwise than in earlier runs, so its cached replays were discarded."
    if unchecked := sorted(set().union(*(tally.unchecked for tally in course.tallies.values()))):
        command = course.show_command(unchecked[0])
        yield f"{len(unchecked)} of the cases could not be replayed or judged; `{command}` shows why for one."
    if unknown := spec.policy.named_strata() - {stratum.name for stratum in course.suite.plan.strata}:
        yield f"The policy names strata that this suite lacks: {', '.join(sorted(unknown))}."
