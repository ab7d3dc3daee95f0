"""Replay one case on one arm. The arm leads, and the recording answers its tool calls."""

from collections.abc import Awaitable, Callable

from tracepin.apis.reading import picked
from tracepin.checks.reply_faults import finish_fault, format_fault
from tracepin.checks.tool_diff import CallComparer
from tracepin.model.case import Case
from tracepin.model.chat import Message, Reply, Request, ToolCall, declined_as, text_of, tool_calls_of
from tracepin.model.run import Unrecorded
from tracepin_workers.providers.faults import Refused
from tracepin_workers.providers.truncation import REMEDY, was_truncated
from tracepin_workers.replay.tool_responder import NO_RESULT, ToolResponder
from tracepin_workers.replay.transcript import Transcript, input_length


async def replay(
    request: Request,
    case: Case,
    comparer: CallComparer,
    ask: Callable[[Request], Awaitable[Reply]],
    unrecorded: Unrecorded = "rejoin",
) -> Transcript:
    responder = ToolResponder(case, comparer, unrecorded)
    transcript = Transcript(request)
    must_answer = False
    while True:
        reply = await ask(request)
        input_bytes = input_length(request)
        if was_truncated(request, reply, input_bytes):
            raise Refused(f"the server cut the prompt to fit the context of {request['model']}; {REMEDY}")
        transcript.replies.append(reply)
        transcript.input_length += input_bytes
        if calls := tool_calls_of(reply.message):
            transcript.tools.append(calls)
        else:
            transcript.answer = text_of(reply.message)

        broken = [call.name for call in calls if not (isinstance(call.arguments, dict) or responder.is_recorded(call))]
        if fault := finish_fault(reply, case):
            transcript.error = fault
        elif broken:
            transcript.error = f"the arguments of {broken[0]} are not a JSON object"
        elif calls and (must_answer or responder.is_endless):
            transcript.error = "it kept calling tools and never answered"
        elif not calls and not declined_as(reply.message, reply.finish_reason):
            transcript.error = format_fault(text_of(reply.message), request, case)
        if transcript.error or not calls:
            return transcript

        following = _with_results(responder, reply.message, calls)
        transcript.rejoined, must_answer = responder.rejoined, not following
        transcript.stopped = responder.stopped
        if responder.has_ended or responder.stopped:
            return transcript
        if responder.handed_over:  # The next agent has its own prompt and tools, and perhaps a filtered history.
            request, responder.handed_over = responder.handed_over, None
            continue
        request = request | {"messages": [*request["messages"], *following]}
        request.pop("tool_choice", None)
        if (choice := "none" if must_answer else responder.next_tool_choice) and "tools" in request:
            request["tool_choice"] = choice


def _with_results(responder: ToolResponder, message: Message, calls: list[ToolCall]) -> list[Message]:
    """Give the arm's message and its tools' results. Give none if it has left the recording and cannot rejoin."""
    results = zip(message["tool_calls"], responder.respond(calls), strict=True)
    answered = [(result.replacement or written, result.message) for written, result in results if result]
    if len(answered) < len(calls) and not responder.stopped:
        answered += [(result.replacement, result.message) for result in responder.rejoin_next_step()]
    if not answered:
        return []
    said = {key: value for key, value in message.items() if value or key == "content"}
    said |= picked(message, "reasoning_content")  # DeepSeek demands it back, even when it is empty.
    said["tool_calls"] = [written for written, _ in answered]
    return [said, *((result or NO_RESULT) | {"tool_call_id": written["id"]} for written, result in answered)]
