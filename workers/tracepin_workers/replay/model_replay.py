"""Replay one case on one arm. The arm leads, and the recording answers its tool calls."""

from collections.abc import Awaitable, Callable

from tracepin.checks.arguments import CallComparer
from tracepin.checks.reply_faults import ending_fault, format_fault
from tracepin.model.case import Case
from tracepin.model.chat import Reply, Request, declined_as, text_of, tool_calls_of
from tracepin.model.run import Unrecorded
from tracepin_workers.replay.recorded_tools import Recording
from tracepin_workers.replay.stubbed_tools import Stubs
from tracepin_workers.replay.transcript import Transcript, input_length


async def replay(
    request: Request,
    case: Case,
    comparer: CallComparer,
    ask: Callable[[Request], Awaitable[Reply]],
    unrecorded: Unrecorded = "rejoin",
) -> Transcript:
    recording = Stubs(case.written.stubs) if case.written else Recording(case.reference, comparer, unrecorded)
    transcript = Transcript(request)
    must_answer = False
    while True:
        reply = await ask(request)
        transcript.replies.append(reply)
        transcript.input_length += input_length(request)
        if calls := tool_calls_of(reply.message):
            transcript.tools.append(calls)
        else:
            transcript.answer = text_of(reply.message)

        broken = [call.name for call in calls if not isinstance(call.arguments, dict) and not recording.knows(call)]
        if fault := ending_fault(reply, case):
            transcript.error = fault
        elif broken:
            transcript.error = f"the arguments of {broken[0]} are not a JSON object"
        elif calls and (must_answer or recording.is_endless):
            transcript.error = "it kept calling tools and never answered"
        elif not calls and not declined_as(reply.message, reply.finish_reason):
            transcript.error = format_fault(text_of(reply.message), request, case)
        if transcript.error or not calls:
            return transcript

        following = recording.answer(reply.message, calls)
        transcript.rejoined, must_answer = recording.rejoined, not following
        transcript.stopped = recording.stopped
        if recording.has_ended or recording.stopped:
            return transcript
        request = request | {"messages": [*request["messages"], *following]}
        request.pop("tool_choice", None)
        if (choice := "none" if must_answer else recording.next_tool_choice) and "tools" in request:
            request["tool_choice"] = choice
