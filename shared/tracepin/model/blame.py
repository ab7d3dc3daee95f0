"""The result of `tracepin blame`: which edits of a change cause its harm."""

from typing import Literal

from msgspec import Struct


class BlamedEdit(Struct):
    """One edit of a change: a line or paragraph of the prompt, a tool's definition, a parameter or the model."""

    removed: str
    added: str
    verdict: Literal["harmful", "harmless", "unknown"]
    place: str = ""  # such as "line 12 of the system prompt"


class Blame(Struct):
    """The edits are the user's own text, and the summary quotes no trace."""

    summary: str
    edits: list[BlamedEdit]
