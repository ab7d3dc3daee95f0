"""A failing case, with the replay that shows its fault."""

from tracepin.checks.assertions.kinds import tool_names
from tracepin.evidence import badness, clearest, partner
from tracepin.report import Example
from tracepin.runs import BASELINE
from tracepin.store import replays, suites
from tracepin.store.database import Connection
from tracepin.verdict.culprits import Culprit
from tracepin.verdict.measures import IS_QUALITY, SIGNAL_OF, Measure
from tracepin.verdict.wording import amount
from tracepin_scheduler.course import Course

LONGEST_TEXT = 600
UNITS = {Measure.INPUT_TOKENS: " input tokens", Measure.OUTPUT_TOKENS: " output tokens"}


def example(connection: Connection, course: Course, arm: int, culprit: Culprit) -> Example:
    position, measure = int(course.roster.positions[culprit.case]), culprit.measure
    [(_, case)] = suites.load_cases(connection, course.suite.id, [position])
    case = course.spec.view(case)
    stored = replays.of_cases(connection, course.run.id, [position])
    worst = clearest(stored, arm, measure)
    baseline = [each for each in stored if each.arm == BASELINE]
    evidence, reference = worst.evidence, case.reference

    problem = expected = found = None
    if measure == Measure.ANSWER:
        expected, found, judgement = reference.answer, evidence.answer, evidence.judgement
        if judgement and judgement.rank > 0:
            problem = f"{judgement.outcome} ({judgement.shown_as} is the candidate): {judgement.reason}"
        else:
            problem = "the baseline improves on the recording, and the candidate does not"
            expected = next((each.evidence.answer for each in baseline if each.outcome.rank == -1), expected)
    elif measure == Measure.ERRORS:
        problem, found = evidence.error, evidence.answer
    elif IS_QUALITY[measure]:
        problem, expected, found = (
            str(evidence.difference),
            tool_names(reference.tool_sequence()),
            tool_names(evidence.tools),
        )
    else:
        problem = f"{amount(measure, badness(worst, measure))}{UNITS.get(measure, '')}"
        if usual := sorted(badness(each, measure) for each in baseline):
            problem += f", against {amount(measure, usual[len(usual) // 2])} on the baseline"

    on_baseline = None
    if IS_QUALITY[measure] and (other := partner(stored, worst)):
        on_baseline = tool_names(other.evidence.tools) if SIGNAL_OF[measure] == "tools" else other.evidence.answer
    stratum = course.roster.stratum_names[course.roster.stratum[culprit.case]]
    texts = (text and text[:LONGEST_TEXT] for text in (case.question, problem, expected, found, on_baseline))
    return Example(case.name, stratum, SIGNAL_OF[measure], culprit.worse, culprit.pairs, *texts)
