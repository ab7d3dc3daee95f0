"""Labelled pairs of answers, and the stored result of trying a judge on them."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from tracepin import codec
from tracepin.model.case import Case
from tracepin.model.judge import Judgement, Preference, in_both_orders, judgement_of


class Interval(Struct):
    """A figure, and its bounds at 95%."""

    value: float
    low: float
    high: float


# Here A is always a pair's first answer, in whichever order the judge saw the two.
IN_WORDS: dict[Preference, str] = {
    "a_better": "first better",
    "b_better": "second better",
    "equivalent": "equivalent",
    "different": "different",
}


class Verdicts(NamedTuple):
    """A judge's verdicts on one pair, shown in each order. A verdict that it did not give is None."""

    in_order: Preference | None
    swapped: Preference | None

    @property
    def ruling(self) -> Preference | None:
        """The two verdicts combined as in a run. It is None if they contradict each other, or one is missing."""
        if self.in_order is None or self.swapped is None:
            return None
        return preference(in_both_orders(judgement_of(self.in_order, "A"), judgement_of(self.swapped, "A")))


class LabelledPair(NamedTuple):
    case: Case
    first: str
    second: str
    label: Preference

    @property
    def digest(self) -> str:
        """A fingerprint of the pair. It omits the label, so judges can still be compared after that is corrected."""
        return codec.fingerprint([self.case.request["messages"], self.case.reference.steps, self.first, self.second])


def preference(of_first: Judgement | None) -> Preference | None:
    if of_first is None:
        return None
    match of_first.outcome:
        case "better":
            return "a_better"
        case "worse":
            return "b_better"
        case "undecided":
            return None
    return of_first.outcome


class TriedJudge(Struct, frozen=True):
    """The judge that a calibration tried. If its verdicts were recorded elsewhere, only its name is known."""

    model: str
    served_model: str | None = None
    rubric: str | None = None
    fingerprint: str | None = None


class JudgeComparison(Struct):
    """The change in agreement and consistency from an earlier judge to this one."""

    judge: TriedJudge
    calibrated_at: datetime
    agreement: Interval
    consistency: Interval


class Calibration(Struct):
    judge: TriedJudge
    source: str
    calibrated_at: datetime
    pairs: int
    agreement: Interval
    kappa: Interval | None
    consistency: Interval
    verdicts_by_label: dict[str, dict[str, int]]  # both orders count; a missing verdict is "none"
    change: JudgeComparison | None
    right_rulings: Interval | None = None  # with the two orders combined as in a run
    wrong_rulings: Interval | None = None


class StoredCalibration(NamedTuple):
    result: Calibration
    verdicts: list[Verdicts]  # in the order of the pairs' digests
