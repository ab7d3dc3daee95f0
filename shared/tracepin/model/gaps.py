"""Gaps. A gap is something that a recording lacks, and without which it cannot be replayed faithfully.

A call holds each gap as `KIND: sentence`. Code reads only the kind, and people see only the sentence.
"""

from collections.abc import Iterable
from enum import Enum


class GapKind(Enum):
    """The names are stored and exported, so they must stay. The sentences may change; `{}` stands for a name."""

    NO_HISTORY = "the history is missing"
    NO_RESPONSE = "the response is missing"
    CUT_HISTORY = "the history is cut short"
    CUT_RESPONSE = "the response is cut short"
    CUT_LOGGED_RESPONSE = "the response was logged cut short"
    CUT_TOOLS = "the tool definitions are cut short"
    RESULT_WITHOUT_CALL = "a tool result matches no call"
    CALL_WITHOUT_RESULT = "a tool call has no result"
    UNDEFINED_TOOL = "the tool {} is called but not defined"
    TOOL_WITHOUT_PARAMETERS = "the tool {} is defined without its parameters"
    LOST_ATTACHMENT = "an attachment in the history was not recorded"
    PROVIDER_HISTORY = "the history is kept by the provider ({}), and was not recorded"
    PROVIDER_PROMPT = "the prompt is kept by the provider, and was not recorded"
    PROVIDER_TOOL = "the tool {} is built into the provider, and has no definition"
    PROVIDER_CONTENT = "a message holds a file or other content that only its provider can read"
    PLACEHOLDER = "a placeholder was logged instead of the content"
    UNREADABLE_PART = "a message has a part that could not be read"
    FLATTENED_HISTORY = "the history was logged as one text, and its messages cannot be told apart"
    UNREAD_CONTENT = "the content of {} could not be placed in the request"
    NO_SCHEMA = "the schema that the answer had to follow is missing"
    HIDDEN_LOOP = "one span covers a whole tool loop, and its model calls are missing"
    UNEXPLAINED_TOKENS = "far more input tokens were counted than the recorded request could hold"
    UNMATCHED_FINISH_REASON = "the response lacks the tool calls or the text that its finish reason reports"

    def gap(self, name: object = "") -> str:
        """Make a gap of this kind."""
        return f"{self.name}: {self.value.format(name)}"


def split_gap(gap: str) -> tuple[GapKind | None, str]:
    """Give a gap's kind and its sentence. A gap that another program wrote may have no kind."""
    name, _, sentence = gap.partition(": ")
    return (GapKind[name], sentence) if name in GapKind.__members__ else (None, gap)


def sentences_of(gaps: Iterable[str]) -> list[str]:
    """Give the distinct sentences of some gaps, in order."""
    return list(dict.fromkeys(split_gap(gap)[1] for gap in gaps))
