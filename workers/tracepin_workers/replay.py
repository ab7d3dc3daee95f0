"""One run of one case on one arm: the arm drives, and the recording answers its tool calls."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field

from tracepin import codec
from tracepin.checks.arguments import CallComparer
from tracepin.config import Unrecorded
from tracepin.suites.cases import Reference, ToolSequence, Written
from tracepin.wire.chat import CHARACTERS_A_TOKEN, Reply, Request, Usage, text_of, tool_calls_of
from tracepin_workers.recording import Recording
from tracepin_workers.stubs import Stubs


@dataclass
class Transcript:
    replies: list[Reply] = field(default_factory=list)
    tools: ToolSequence = field(default_factory=list)
    answer: str | None = None
    error: str | None = None
    rejoined: bool = False
    stopped: bool = False
    input_length: int = 0
    cost: float | None = None
    unseen_tools: Collection[str] = ()  # live and not decorated, so that nobody sees whether they were called

    @property
    def output_length(self) -> int:
        said = (len(text_of(each.message)) + len(codec.encode(tool_calls_of(each.message))) for each in self.replies)
        return sum(said) + CHARACTERS_A_TOKEN * sum(each.usage.reasoning_tokens for each in self.replies if each.usage)

    @property
    def usage(self) -> Usage | None:
        total = Usage(0, 0)
        for reply in self.replies:
            if reply.usage is None:
                return None
            total.input_tokens += reply.usage.input_tokens
            total.output_tokens += reply.usage.output_tokens
            total.cached_tokens += reply.usage.cached_tokens
        return total


def input_length(request: Request) -> int:
    return len(codec.encode([request["messages"], request.get("tools")]))


async def replay(
    request: Request,
    reference: Reference,
    comparer: CallComparer,
    ask: Callable[[Request], Awaitable[Reply]],
    unrecorded: Unrecorded = "rejoin",
    written: Written | None = None,
) -> Transcript:
    recording = Stubs(written.stubs) if written else Recording(reference, comparer, unrecorded)
    transcript = Transcript()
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
        if reply.error:
            transcript.error = reply.error
        elif reply.finish_reason == "length" and not reference.cut_off:
            transcript.error = "the answer was cut off at the token limit"
        elif broken:
            transcript.error = f"the arguments of {broken[0]} are not a JSON object"
        elif calls and (must_answer or recording.is_endless):
            transcript.error = "it kept calling tools and never answered"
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
