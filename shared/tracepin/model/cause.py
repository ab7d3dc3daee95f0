"""What went wrong in a group of cases, and how a classifier's labels moved."""

from msgspec import Struct
from msgspec.structs import replace

from tracepin.model.metrics import Signal

MAX_NAMED_CASES = 500


class Contrast(Struct):
    """The part of one case that differs. All but the case's name is trace text."""

    case: str
    before: str | None = None
    after: str | None = None
    reason: str | None = None  # the judge's


class Cause(Struct, kw_only=True):
    """Cases that went wrong, or were fixed, in the same way. A case has one cause."""

    number: int  # from 1, through a candidate's causes and then its fixes
    signal: Signal
    summary: str  # It may quote a trace.
    plain_summary: str  # It quotes none.
    count: int
    changed: int = 0  # So many of the cases only differ, and are not known to be worse.
    unconfirmed: int = 0  # So many looked worse when the run ended.
    traffic_share: float | None = None
    cases: list[str]  # The list may be cut short, and `count` is whole.
    example: Contrast | None = None

    def without_trace_text(self) -> "Cause":
        return replace(self, summary=self.plain_summary, example=self.example and Contrast(self.example.case))


class Confusion(Struct):
    """How many cases have each pair of a recorded and a replayed label. The field and the labels are trace text."""

    field: str  # It is empty where the whole answer is the label.
    counts: dict[str, dict[str, int]]  # by the recorded label, and then the candidate's
