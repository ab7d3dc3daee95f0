"""A case that failed, broke or changed, with the replay that shows its fault."""

from tracepin.checks.answers import answer_difference
from tracepin.checks.assertions.kinds import tool_names
from tracepin.checks.rubric import Judgement
from tracepin.evidence import badness, clearest, partner
from tracepin.model.metrics import Kind, Metric
from tracepin.report import Example
from tracepin.runs import BASELINE, Replay
from tracepin.store import replays, suites
from tracepin.store.database import Connection
from tracepin.verdict.balance import Flip
from tracepin_scheduler.course import Course

LONGEST_TEXT = 600


def example(connection: Connection, course: Course, arm: int, flip: Flip, *, counts: bool) -> Example:
    position, metric = int(course.roster.positions[flip.case]), flip.metric
    [(_, case)] = suites.load_cases(connection, course.suite.id, [position])
    case = course.spec.view(case)
    stored = replays.of_cases(connection, course.run.id, [position])
    worst = clearest(stored, arm, metric)
    evidence, other = worst.evidence, partner(stored, worst)

    expected = found = on_baseline = ruling = None
    if metric.signal == "tools":
        expected, found = tool_names(case.reference.tool_sequence()), tool_names(evidence.tools)
        on_baseline = tool_names(other.evidence.tools) if other else None
        problem = str(evidence.difference or "it follows the recording, and the baseline does not")
        ruling = _ruling(evidence.tools_judgement) or None
    elif metric.is_amount:
        problem = _amounts(worst, stored, metric)
    else:
        found, on_baseline = evidence.answer, other.evidence.answer if other else None
        if metric.signal == "answer":
            expected = case.reference.answer
            problem = _ruling(evidence.judgement) or answer_difference(on_baseline or expected or "", found or "")
        else:
            problem = evidence.error or f"{worst.outcome.retried_share:.0%} of its calls had to be retried"

    stratum = course.roster.stratum_names[course.roster.stratum[flip.case]]
    texts = (text and text[:LONGEST_TEXT] for text in (case.question, problem, expected, found, on_baseline, ruling))
    is_change = metric.kind is Kind.CHANGE
    return Example(case.name, stratum, metric.signal, flip.agreeing, flip.pairs, is_change, counts, *texts)


def _ruling(judgement: Judgement | None) -> str:
    if judgement is None or judgement.rank <= 0:
        return ""
    if judgement.shown_as is None:  # No judge was needed.
        return judgement.reason
    return f"{judgement.outcome} ({judgement.shown_as} is the candidate): {judgement.reason}"


def _amounts(worst: Replay, stored: list[Replay], metric: Metric) -> str:
    unit = "" if metric.signal == "latency" else f" {' '.join(metric.label.split()[:2])}"
    usual = sorted(badness(each, metric) for each in stored if each.arm == BASELINE)
    against = f", against {metric.show(usual[len(usual) // 2])} on the baseline" if usual else ""
    return f"{metric.show(badness(worst, metric))}{unit}{against}"
