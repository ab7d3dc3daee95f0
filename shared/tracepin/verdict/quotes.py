"""What is quoted of one replay to show how it differs, in a report and on the case's page."""

from collections.abc import Sequence
from typing import NamedTuple

from tracepin.checks.answers import answer_difference
from tracepin.checks.call_outlines import outlines
from tracepin.checks.text_diff import differing_parts
from tracepin.checks.tool_diff import CallComparer, diff_tools
from tracepin.model.case import Case, ToolSequence
from tracepin.model.chat import tool_schemas
from tracepin.model.judge import Judgement
from tracepin.model.metrics import Metric
from tracepin.model.replay import Replay
from tracepin.model.run import BASELINE, RunSpec
from tracepin.text import truncate
from tracepin.verdict.evidence import badness, has_part, is_against_baseline, partner

MAX_TEXT_LENGTH = 600


class Quotes(NamedTuple):
    """The last fields of a report's `Example`, in its order."""

    question: str | None = None
    problem: str | None = None
    expected: str | None = None
    found: str | None = None
    on_baseline: str | None = None
    ruling: str | None = None
    against_baseline: bool = False


def call_comparer(spec: RunSpec, case: Case, arm: int) -> CallComparer:
    """Make the comparer for an arm's calls. It knows every tool that the case or the arm has."""
    called = dict.fromkeys(call.name for batch in case.reference.tool_sequence() for call in batch)
    new_tools = tool_schemas({"tools": spec.arms[arm].change.tools})
    return CallComparer(spec.tool_rules, called | tool_schemas(case.request) | new_tools)


def quotes_of(spec: RunSpec, case: Case, stored: Sequence[Replay], replay: Replay, metric: Metric) -> Quotes:
    """Quote a replay on a metric's signal, beside the recording and the baseline's replay in its pair."""
    baseline = partner(stored, replay)
    if metric.is_amount:
        quotes = Quotes(problem=_amounts(replay, stored, metric))
    elif metric.signal == "tools":
        quotes = _of_tools(case, baseline, replay, call_comparer(spec, case, replay.arm))
    elif metric.signal == "answer":
        quotes = _of_answers(case, baseline, replay)
    else:
        fault = replay.evidence.error or f"{replay.outcome.retried_share:.0%} of its calls had to be retried"
        on_baseline = baseline.evidence.answer if baseline else None
        quotes = Quotes(problem=fault, found=replay.evidence.answer, on_baseline=on_baseline, against_baseline=True)
    question, problem, ruling = (
        truncate(text, MAX_TEXT_LENGTH) if text else None for text in (case.question, quotes.problem, quotes.ruling)
    )
    return fitted(quotes._replace(question=question, problem=problem, ruling=ruling), MAX_TEXT_LENGTH)


def rival_of(quotes: Quotes) -> str | None:
    """Give the text that the candidate's is contrasted with: the one it was compared with, unless they are equal."""
    sides = (quotes.on_baseline, quotes.expected) if quotes.against_baseline else (quotes.expected, quotes.on_baseline)
    return next((side for side in sides if side is not None and side != quotes.found), None)


def fitted(quotes: Quotes, max_chars: int) -> Quotes:
    """Cut the texts of the three sides to the parts in which they differ from the candidate's."""
    rival, found = rival_of(quotes), quotes.found

    def part(text: str | None) -> str | None:
        if text is None:
            return None
        if text == found:
            return differing_parts(text if rival is None else rival, text, max_chars)[1]
        return differing_parts(text, found or "", max_chars)[0]

    return quotes._replace(expected=part(quotes.expected), found=part(found), on_baseline=part(quotes.on_baseline))


def has_recording(case: Case) -> bool:
    """Say whether a case has a recording beside its arms. In a comparison, the recordings are the arms."""
    return not (case.written or case.observed)


def _of_answers(case: Case, baseline: Replay | None, replay: Replay) -> Quotes:
    quotes = Quotes(
        expected=case.reference.answer if has_recording(case) else None,
        found=replay.evidence.answer,
        on_baseline=baseline.evidence.answer if baseline else None,
        against_baseline=is_against_baseline(replay, baseline, "answer"),
    )
    rival, ruling = rival_of(quotes), _ruling(replay.evidence.judgement, quotes.against_baseline)
    if rival is None:
        return quotes._replace(problem=ruling)
    if quotes.found is None:
        return quotes._replace(problem="it gave no answer")
    if field := answer_difference(rival, quotes.found):
        return quotes._replace(problem=field, ruling=ruling)
    return quotes._replace(problem=ruling or "the answers differ")


def _of_tools(case: Case, baseline: Replay | None, replay: Replay, comparer: CallComparer) -> Quotes:
    made, against_baseline = replay.evidence.tools, is_against_baseline(replay, baseline, "tools")
    recorded = case.reference.tool_sequence() if has_recording(case) else None
    on_baseline = baseline.evidence.tools if baseline and has_part(baseline, "tools") else None
    sides = (on_baseline, recorded) if against_baseline else (recorded, on_baseline)
    rival = next((side for side in sides if side is not None and side != made), made)

    def outline(side: ToolSequence | None) -> str | None:
        if side is None:
            return None
        return outlines(rival, made, comparer)[1] if side == made else outlines(side, made, comparer)[0]

    # The stored difference is from the recording, and the baseline may have that very one too.
    problem = str(replay.evidence.difference or "")
    if recorded is not None and rival != recorded and (difference := diff_tools(rival, made, comparer)):
        problem = f"against the baseline, {difference}"
    ruling = _ruling(replay.evidence.tools_judgement, against_baseline)
    quotes = Quotes(None, problem, outline(recorded), outline(made), outline(on_baseline), ruling, against_baseline)
    return quotes if problem else quotes._replace(problem=ruling, ruling=None)


def _ruling(judgement: Judgement | None, against_baseline: bool) -> str | None:
    if judgement is None or not judgement.rank:
        return None
    if judgement.shown_as is None:  # No judge was needed.
        return judgement.reason
    other = "baseline" if against_baseline else "recording"
    return f"{judgement.outcome} ({judgement.shown_as} is the candidate, against the {other}): {judgement.reason}"


def _amounts(replay: Replay, stored: Sequence[Replay], metric: Metric) -> str:
    amounts = (badness(each, metric) for each in stored if each.arm == BASELINE)
    usual = sorted(amount for amount in amounts if amount > 0)
    against = f", against {metric.show(usual[len(usual) // 2])} on the baseline" if usual else ""
    return f"{badness(replay, metric):,.0f} {metric.unit}{against}"
