"""A labelled pair, whatever its source."""

from typing import NamedTuple

from tracepin import codec
from tracepin.checks.rubric import Judgement, Preference, in_both_orders, judgement_of
from tracepin.suites.cases import Case

# Here A is always a pair's first answer, in whichever order the judge saw the two.
IN_WORDS: dict[Preference, str] = {
    "a_better": "first better",
    "b_better": "second better",
    "equivalent": "equivalent",
    "different": "different",
}


class Verdicts(NamedTuple):
    """A judge's two for one pair. None where it gave none."""

    in_order: Preference | None
    swapped: Preference | None

    @property
    def ruling(self) -> Preference | None:
        """What a run makes of the two. It is None where they contradict each other, or one is missing."""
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
        """Without the label, so that judges can still be compared after one is corrected."""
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
