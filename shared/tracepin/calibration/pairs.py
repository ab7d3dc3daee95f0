"""A labelled pair, whatever its source."""

from typing import NamedTuple

from tracepin import codec
from tracepin.checks.rubric import Judgement, Preference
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
    return of_first.outcome
