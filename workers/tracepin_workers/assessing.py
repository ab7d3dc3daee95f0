"""A transcript against its reference: all that can be said of it without the judge."""

from tracepin.checks.arguments import CallComparer
from tracepin.checks.tool_diff import diff_tools
from tracepin.runs import Evidence, Outcome
from tracepin.suites.cases import Case
from tracepin_workers.replay import Transcript


def assess(transcript: Transcript, case: Case, comparer: CallComparer) -> tuple[Outcome, Evidence]:
    recorded = case.reference.tool_sequence()
    expected = [[call for call in batch if call.name not in transcript.unseen_tools] for batch in recorded]
    any_difference = blocking = None if case.written else diff_tools(expected, transcript.tools, comparer)
    if any_difference and comparer.rules.read_only:
        blocking = diff_tools(expected, transcript.tools, comparer, read_only_too=False)
    outcome = Outcome(
        departure=transcript.tools if any_difference else None,
        only_read_only=bool(any_difference) and not blocking,
        had_no_tools=not (expected or transcript.tools),
        erred=transcript.error is not None,
        rejoined=transcript.rejoined,
        stopped=transcript.stopped and any_difference is not None,
        cost=transcript.cost,
        adaptations=sorted({adaptation for reply in transcript.replies for adaptation in reply.adaptations}),
    )
    if not outcome.stopped:
        outcome.latency_ms = round(sum(reply.latency_ms for reply in transcript.replies), 2)
        outcome.input_length, outcome.output_length = transcript.input_length, transcript.output_length
        if usage := transcript.usage:
            outcome.input_tokens, outcome.output_tokens = usage.input_tokens, usage.output_tokens
    return outcome, Evidence(transcript.tools, transcript.answer, blocking or any_difference, error=transcript.error)
