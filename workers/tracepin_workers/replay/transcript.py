"""What one arm did in one replay of a case."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from tracepin import codec
from tracepin.checks.tool_diff import CallComparer, diff_tools
from tracepin.model.case import Case, ToolSequence
from tracepin.model.chat import (
    CHARACTERS_A_TOKEN,
    Reply,
    Request,
    ToolCall,
    Usage,
    message_length,
    text_of,
    tool_calls_of,
)
from tracepin.model.replay import Isolation


class AgentStep(NamedTuple):
    """A model's reply to an agent, and the tools that the agent's code then called. The first has no reply."""

    reply: Reply | None
    calls: list[ToolCall]

    @property
    def said(self) -> object:
        return self.reply and (tool_calls_of(self.reply.message) or text_of(self.reply.message))


@dataclass
class Transcript:
    request: Request  # The first that was sent. Of an agent's, only the instructions and the tools are kept.
    replies: list[Reply] = field(default_factory=list)
    tools: ToolSequence = field(default_factory=list)
    answer: str | None = None
    error: str | None = None
    rejoined: bool = False
    stopped: bool = False
    input_length: int = 0
    cost: float | None = None
    is_recording: bool = False
    # These are for agents alone.
    unseen_tools: Collection[str] = ()  # They are live and not decorated, so nobody sees whether they were called.
    steps: list[AgentStep] = field(default_factory=list)
    has_crashed: bool = False
    isolation: Isolation | None = None
    uncompared: list[str] = field(default_factory=list)  # the paths of arguments that vary by themselves

    @classmethod
    def of_recording(cls, case: Case) -> Self:
        return cls(case.request, tools=case.reference.tool_sequence(), answer=case.reference.answer, is_recording=True)

    @property
    def output_length(self) -> int:
        reasoning_tokens = sum(reply.usage.reasoning_tokens for reply in self.replies if reply.usage)
        return sum(message_length(reply.message) for reply in self.replies) + CHARACTERS_A_TOKEN * reasoning_tokens

    @property
    def usage(self) -> Usage | None:
        """The total usage of its calls, or None if any reply's token count is missing or wrongly zero."""
        total = Usage(0, 0)
        for reply in self.replies:
            usage = reply.usage
            if usage is None or not usage.input_tokens or (not usage.output_tokens and text_of(reply.message)):
                return None
            total.input_tokens += usage.input_tokens
            total.output_tokens += usage.output_tokens
            total.cached_tokens += usage.cached_tokens
            total.cache_write_tokens += usage.cache_write_tokens
            total.reasoning_tokens += usage.reasoning_tokens
        return total

    def has(self, part: str) -> bool:
        """Say whether this replay has an `answer`, or `tools`, that can be compared."""
        return self.error is None and (part == "tools" or self.answer is not None)

    def has_same_replies(self, other: "Transcript") -> bool:
        return [step.said for step in self.steps] == [step.said for step in other.steps]

    def code_calls_otherwise(self, other: "Transcript", comparer: CallComparer) -> bool:
        """Say whether two agents made different tool calls while their models had still given the same replies."""
        for ours, theirs in zip(self.steps, other.steps, strict=False):
            if ours.said != theirs.said:
                return False
            if any(diff_tools([a.calls], [b.calls], comparer) for a, b in ((ours, theirs), (theirs, ours))):
                return True
        return False


def input_length(request: Request) -> int:
    return len(codec.encode([request["messages"], request.get("tools")]))
