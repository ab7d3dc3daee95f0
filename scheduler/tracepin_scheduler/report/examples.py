"""Build a report's example: a case that failed, broke or changed, with the replay that shows it best."""

from tracepin.checks.answers import answer_difference
from tracepin.checks.assertions.evaluate import tool_names
from tracepin.model.judge import Judgement
from tracepin.model.metrics import Kind, Metric
from tracepin.model.report import Example
from tracepin.model.run import BASELINE, Replay
from tracepin.store import replays, suites
from tracepin.store.database import Connection
from tracepin.verdict.balance import Flip
from tracepin.verdict.evidence import badness, clearest, partner
from tracepin_scheduler.run_state import RunState

MAX_TEXT_LENGTH = 600


def example(connection: Connection, run_state: RunState, arm: int, flip: Flip, *, counts: bool) -> Example:
    position, metric = int(run_state.case_index.positions[flip.case]), flip.metric
    [(_, case)] = suites.load_cases(connection, run_state.suite.id, [position])
    case = run_state.spec.view(case)
    stored = replays.of_cases(connection, run_state.run.id, [position])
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

    stratum = run_state.case_index.stratum_names[run_state.case_index.stratum[flip.case]]
    texts = (text and text[:MAX_TEXT_LENGTH] for text in (case.question, problem, expected, found, on_baseline, ruling))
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
