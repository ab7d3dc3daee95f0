"""Each case's standing in a run, and reviewers' decisions on it."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from tracepin.model.judge import Preference

# In the order in which cases are listed. A `broken` case is no part of a regression.
# `worse` and `better` looked so in the screen, and were not confirmed.
CaseStatus = Literal["regression", "broken", "changed", "unchecked", "fixed", "worse", "better", "same"]
Decision = Literal["agree", "overrule", "accept"]


class CaseResult(Struct, gc=False):
    arm: int
    place: int  # in the run's list, where the clearest regressions come first
    position: int
    name: str
    stratum: str
    standing: CaseStatus
    signals: str  # those behind its standing, between spaces
    queued: bool  # for review
    decision: Decision | None = None  # `accept` while the suite keeps its change, and else the latest review's
    cause_number: int | None = None
    cause: str | None = None  # its plain summary, since the full one may quote another case, which may be erased
    tool: str | None = None  # this and the rest are the case's own trace text
    argument: str | None = None
    reason: str | None = None
    is_held: bool = False  # Its stratum is on hold, and its candidate would otherwise pass.

    @property
    def is_worse(self) -> bool:
        return self.standing in ("regression", "broken")

    @property
    def objection(self) -> Decision:
        """The decision by which a reviewer says that this case is worse."""
        return "agree" if self.is_worse else "overrule"

    def is_found_worse(self, reviews: "list[Review]") -> bool:
        """Say whether the latest of its reviews found it worse. Accepting the change does not withdraw that."""
        decisions = [review.decision for review in reviews if review.decision != "accept"]
        return decisions[-1:] == [self.objection]


class Review(Struct):
    run_id: int
    arm: int
    position: int
    round: int  # with the slot, the replay that the reviewer saw
    slot: int
    decision: Decision
    label: Preference | None  # of that replay's answer, as A, against the reference; none if the review does not say
    reviewer: str
    note: str
    created_at: datetime
