"""Replay one case on one arm. The arm leads, and the recording answers its tool calls."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from tracepin.apis.reading import picked
from tracepin.checks.reply_faults import finish_fault, format_fault
from tracepin.checks.tool_diff import CallComparer
from tracepin.model.case import Case
from tracepin.model.chat import Message, Reply, Request, declined_as, text_of, tool_calls_of
from tracepin.model.run import Unrecorded
from tracepin_workers.providers.faults import Refused
from tracepin_workers.providers.truncation import REMEDY, was_truncated
from tracepin_workers.replay.tool_responder import NO_RESULT, ToolResponder, ToolResult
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
    next_reply: Reply | None = None
    while True:
        reply, next_reply = next_reply or await ask(request), None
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

        results = responder.respond(calls)
        if responder.may_have_added_a_step(calls, results):
            # Rejoining would take the next recorded step for the arm, and so hide whether it takes that step itself.
            following = _with_results(responder, reply.message, [each or ToolResult(NO_RESULT) for each in results])
            told = _next_request(request, following, responder.next_tool_choice)
            trial = await ask(told)
            if responder.is_next_step(tool_calls_of(trial.message)):
                request, next_reply = told, trial
                continue
        following = _with_results(responder, reply.message, results)
        transcript.rejoined, must_answer = responder.rejoined, not following
        transcript.stopped = responder.stopped
        if responder.has_ended or responder.stopped:
            return transcript
        if responder.handed_over:  # The next agent has its own prompt and tools, and perhaps a filtered history.
            request, responder.handed_over = responder.handed_over, None
            continue
        request = _next_request(request, following, "none" if must_answer else responder.next_tool_choice)


def _next_request(request: Request, following: list[Message], tool_choice: Any) -> Request:
    request = request | {"messages": [*request["messages"], *following]}
    request.pop("tool_choice", None)
    if tool_choice and "tools" in request:
        request["tool_choice"] = tool_choice
    return request


def _with_results(responder: ToolResponder, message: Message, results: Sequence[ToolResult | None]) -> list[Message]:
    """Give the arm's message and its tools' results. Give none if it has left the recording and cannot rejoin."""
    pairs = zip(message["tool_calls"], results, strict=True)
    answered = [(result.replacement or written, result.message) for written, result in pairs if result]
    if len(answered) < len(results) and not responder.stopped:
        answered += [(result.replacement, result.message) for result in responder.rejoin_next_step()]
    if not answered:
        return []
    said = {key: value for key, value in message.items() if value or key == "content"}
    said |= picked(message, "reasoning_content")  # DeepSeek demands it back, even when it is empty.
    said["tool_calls"] = [written for written, _ in answered]
    return [said, *((result or NO_RESULT) | {"tool_call_id": written["id"]} for written, result in answered)]
