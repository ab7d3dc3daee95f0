"""The result of `tracepin blame`: which edits of a change cause its harm."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace


class BlamedEdit(Struct):
    """One edit of a change: a line or paragraph of the prompt, a tool's definition, a parameter or the model."""

    removed: str
    added: str
    verdict: Literal["harmful", "harmless", "unknown"]
    place: str = ""  # such as "line 12 of the system prompt"
    cause: int | None = None  # Harmful edits with the same number harm only together.


class Blame(Struct):
    """The summary quotes no trace. What an edit removed may be from a recorded prompt, so it is trace text."""

    summary: str
    edits: list[BlamedEdit]
    cases: int = 0  # the failing cases that were tried
    recovered: int | None = None  # of those, with the harmful edits reverted
    calls: int = 0
    cost: float | None = None

    def without_trace_text(self) -> "Blame":
        return replace(self, edits=[replace(edit, removed="") for edit in self.edits])
