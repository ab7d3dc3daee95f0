"""The view of a replay that an assertion checks."""

from dataclasses import dataclass

from tracepin.model.chat import Message, ToolCall


@dataclass(frozen=True)
class Answer:
    """One replay, as an assertion sees it. It is also what a user's Python function is given."""

    text: str
    steps: list[list[ToolCall]]  # the batches of parallel calls, in order
    messages: list[Message]  # the request's
    variables: dict[str, str]
    recorded: str | None = None
    model: str | None = None
    latency_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [call for batch in self.steps for call in batch]


class Uncheckable(Exception):
    """Raised when an assertion can neither pass nor fail. The message says what is lacking."""
