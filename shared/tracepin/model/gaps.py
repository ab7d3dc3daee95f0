"""The kinds of gap. A gap is something that a recording lacks, and without which it cannot be replayed faithfully."""

from enum import StrEnum


class GapKind(StrEnum):
    """A trace stores each gap as one of these sentences, so they are part of its schema. `{}` stands for a name."""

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

    def sentence(self, name: object = "") -> str:
        return self.value.format(name)

    @classmethod
    def of(cls, sentence: str) -> "GapKind | None":
        """Give the kind of a stored gap, or None for a sentence that tracepin did not write."""
        for kind in cls:
            start, _, end = kind.value.partition("{}")
            if sentence.startswith(start) and sentence.endswith(end):
                return kind
        return None
