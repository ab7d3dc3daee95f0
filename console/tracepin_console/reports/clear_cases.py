"""The cases that a report shows as evidence: examples of harm, and failed assertions."""

from dataclasses import dataclass
from typing import Literal

from tracepin.model.report import CandidateResult, Example, Failure, Report
from tracepin_console.reports import wording

EvidenceLabel = Literal["expected", "found", "asked", "recorded", "baseline", "replayed", "why", "ruling"]


@dataclass(frozen=True, eq=False)
class ClearCase:
    """An example or a failed assertion. Without trace text, its evidence holds only the assertion's rule."""

    name: str
    signal: str
    stratum: str
    how_often: str
    evidence: dict[EvidenceLabel, str | None]
    is_assertion: bool = False

    @property
    def brief_evidence(self) -> dict[EvidenceLabel, str]:
        """The evidence that there is, without the baseline's where it only repeats the recording."""
        given = {label: text for label, text in self.evidence.items() if text}
        if given.get("baseline") == given.get("recorded"):
            given.pop("baseline", None)
        return given

    def lines(self) -> list[str]:
        heading = f"{self.name} ({self.signal} in {self.stratum}): {self.how_often}"
        return [heading, *(f"  {label}: {text}" for label, text in self.brief_evidence.items())]


def clear_cases(report: Report, candidate: CandidateResult) -> list[ClearCase]:
    return [
        *(_failed_assertion(failure) for failure in candidate.failures if failure.counts),
        *(_example(report, example) for example in candidate.examples),
        *(_failed_assertion(failure) for failure in candidate.failures if not failure.counts),
    ]


def _failed_assertion(failure: Failure) -> ClearCase:
    evidence: dict[EvidenceLabel, str | None] = {"expected": failure.rule, "found": failure.found}
    how_often = wording.how_often(failure)
    return ClearCase(failure.case, "assertions", failure.stratum, how_often, evidence, is_assertion=True)


def _example(report: Report, example: Example) -> ClearCase:
    evidence: dict[EvidenceLabel, str | None] = {
        "asked": example.question,
        "recorded": example.expected,
        "baseline": example.on_baseline,
        "replayed": example.found,
        "why": example.problem,
        "ruling": example.ruling,
    }
    return ClearCase(example.case, example.signal, example.stratum, wording.how_often_worse(report, example), evidence)
