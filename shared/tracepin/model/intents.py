"""Intended changes: what a candidate is meant to do otherwise than production, in the user's own words."""

from typing import Annotated

from msgspec import Struct
from pydantic import AfterValidator, Field

from tracepin.text import counted

MAX_INTENTS, MAX_INTENT_LENGTH = 10, 500


def _one_line(text: str) -> str:
    if not text.strip():
        raise ValueError('is empty; say what the assistant should now do, as in "asks before it cancels"')
    return " ".join(text.split())


Intent = Annotated[str, Field(max_length=MAX_INTENT_LENGTH), AfterValidator(_one_line)]


def rule_of(intent: str) -> str:
    """Give the name under which an intended change is listed among a replay's assertions."""
    return f"intended change: {intent}"


class Following(Struct, array_like=True):
    """How one replay stands to an intended change that applies to its case."""

    follows: bool
    is_in_reference: bool = False  # the recording, or the replay that was accepted, follows it already


class IntentResult(Struct):
    """How far a candidate made one intended change. The counts are of cases."""

    change: str
    applied: int
    followed: int
    in_reference: int  # of those that it applied to, the cases whose reference follows it already

    def __str__(self) -> str:
        summary = f'The intended change "{self.change}" applied to '
        if not self.applied:
            return f"{summary}no case."
        summary += f"{counted(self.applied, 'case')}, and {self.followed:,} followed it."
        if 2 * self.in_reference > self.applied:
            summary += f" The references of {self.in_reference:,} already follow it, so you can stop expecting it."
        return summary
