"""The cases that a report shows as evidence: examples of harm, and failed assertions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tracepin.checks.causes.diagnosis import ROOTS_FIRST
from tracepin.model.case import Case
from tracepin.model.metrics import Metric
from tracepin.model.replay import Replay
from tracepin.model.report import CandidateResult, Example, Failure, Report
from tracepin.model.run import RunSpec
from tracepin.verdict.evidence import badness, has_part, metric_for
from tracepin.verdict.quotes import MAX_TEXT_LENGTH, Quotes, fitted, quotes_of, rival_of
from tracepin_console.reports import wording

EvidenceLabel = Literal["expected", "found", "asked", "recorded", "baseline", "replayed", "why", "ruling"]

SIDE_TITLES: dict[EvidenceLabel, str] = {"recorded": "Recording", "baseline": "Baseline", "replayed": "Candidate"}
EMPTY_ANSWER = "(an empty answer)"
MAX_EXAMPLE_CARDS, MAX_ASSERTION_CARDS, MAX_CARDS_IN_APP, MAX_STRATUM_CARDS = 10, 20, 4, 100


@dataclass(frozen=True, eq=False)
class ClearCase:
    """An example or a failed assertion. Without trace text, its evidence holds only the assertion's rule."""

    name: str
    signal: str
    quotes: Quotes
    stratum: str = ""
    how_often: str = ""
    counts: bool = False  # It is part of a regression or a warning.
    rule: str | None = None

    @property
    def is_assertion(self) -> bool:
        return self.rule is not None

    @property
    def heading(self) -> str:
        return f"{self.name} ({self.signal} in {self.stratum}): {self.how_often}"

    def evidence(self, max_chars: int = MAX_TEXT_LENGTH) -> dict[EvidenceLabel, str]:
        """Give the evidence that there is, with each side's text cut to the part that differs.

        The baseline's is left out where it only repeats the recording.
        """
        quotes = fitted(self.quotes, max_chars)
        recorded, baseline, replayed = (
            EMPTY_ANSWER if text == "" else text for text in (quotes.expected, quotes.on_baseline, quotes.found)
        )
        given: dict[EvidenceLabel, str | None] = {
            "asked": quotes.question,
            "recorded": recorded,
            "baseline": None if baseline == recorded else baseline,
            "replayed": replayed,
            "why": quotes.problem,
            "ruling": quotes.ruling,
        }
        if self.is_assertion:
            given = {"expected": self.rule, "found": quotes.problem}
        return {label: text for label, text in given.items() if text}

    def columns(self) -> list[tuple[str, str, str | None]]:
        """Give each side's title and text, and the text against which that one is marked."""
        evidence, found, rival = self.evidence(), self.quotes.found, rival_of(self.quotes)
        titles = SIDE_TITLES
        if self.quotes.on_baseline == self.quotes.expected:
            titles = titles | {"recorded": "Recording and baseline"}
        texts = ((title, evidence[label]) for label, title in titles.items() if label in evidence)
        return [(title, text, rival if text == found else found) for title, text in texts]

    def remarks(self) -> dict[EvidenceLabel, str]:
        return {label: text for label, text in self.evidence().items() if label not in SIDE_TITLES}

    def lines(self, max_chars: int = MAX_TEXT_LENGTH) -> list[str]:
        return [self.heading, *(f"  {label}: {text}" for label, text in self.evidence(max_chars).items())]


class LeftOut(NamedTuple):
    """The first names of the cases that went wrong and are not shown, and the words that stand for the others."""

    names: list[str]
    others: str

    @classmethod
    def of(cls, candidate: CandidateResult, shown: Sequence[ClearCase], most: int) -> "LeftOut":
        balance = candidate.balance
        moved = [*balance.broken_cases, *balance.changed_cases] if balance else []
        quoted = [*(each.case for each in candidate.examples), *(each.case for each in candidate.failures)]
        every = dict.fromkeys([*candidate.failed_cases, *moved, *quoted])
        shown_names = {case.name for case in shown}
        names = [name for name in every if name not in shown_names]
        unnamed = balance.broken + balance.changed - len(moved) if balance else 0  # The report's lists were cut.
        more = max(0, len(names) - most)
        others = " and more" if unnamed else f" and {more:,} more" if more else ""
        return cls(names[:most], others)

    def lines(self) -> list[str]:
        return [f"Not shown: {', '.join(self.names)}{self.others}"] if self.names else []


def clear_cases(report: Report, candidate: CandidateResult) -> list[ClearCase]:
    return [
        *(_failed_assertion(failure) for failure in candidate.failures if failure.counts),
        *(_example(report, example) for example in candidate.examples),
        *(_failed_assertion(failure) for failure in candidate.failures if not failure.counts),
    ]


def cards(cases: Sequence[ClearCase], *, is_in_app: bool) -> list[ClearCase]:
    """Choose the cases for a page: one for each signal that failed in a stratum, and the clearest others."""
    firsts: dict[tuple[str, str], ClearCase] = {}
    for case in cases:
        if case.counts:
            firsts.setdefault((case.signal, case.stratum), case)
    assertions = [case for case in cases if case.is_assertion][:MAX_ASSERTION_CARDS]
    examples = [case for case in cases if not case.is_assertion][: MAX_CARDS_IN_APP if is_in_app else MAX_EXAMPLE_CARDS]
    chosen = {*list(firsts.values())[:MAX_STRATUM_CARDS], *assertions, *examples}
    return [case for case in cases if case in chosen]


def _failed_assertion(failure: Failure) -> ClearCase:
    how_often, quotes = wording.how_often(failure), Quotes(problem=failure.found)
    return ClearCase(failure.case, "assertions", quotes, failure.stratum, how_often, failure.counts, failure.rule)


def _example(report: Report, example: Example) -> ClearCase:
    quotes = Quotes(*(getattr(example, field) for field in Quotes._fields))
    how_often = wording.how_often_worse(report, example)
    return ClearCase(example.case, example.signal, quotes, example.stratum, how_often, example.counts)


def what_differs(spec: RunSpec, case: Case, stored: Sequence[Replay], replay: Replay, signal: str) -> ClearCase | None:
    """Show what one replay has to show on a signal, or else on the first signal on which it has anything."""
    failed = [each for each in replay.evidence.assertions if each.found is not None]
    for each in dict.fromkeys([signal or ROOTS_FIRST[0], *ROOTS_FIRST]):
        if each == "assertions" and failed:
            first = max(failed, key=lambda result: result.must)
            return ClearCase(case.name, each, Quotes(problem=first.found), rule=first.rule)
        metric = metric_for(each, stored, replay.arm)
        if _can_show(replay, metric, is_asked_for=each == signal):
            quotes = quotes_of(spec, case, stored, replay, metric)
            if quotes.problem:
                return ClearCase(case.name, each, quotes._replace(question=None))
    return None


def _can_show(replay: Replay, metric: Metric, *, is_asked_for: bool) -> bool:
    if metric.signal == "errors":
        return replay.outcome.erred or (is_asked_for and replay.outcome.retried_share > 0)
    if metric.signal == "tools" and not is_asked_for and badness(replay, metric) <= 0 < badness(replay, Metric.ANSWER):
        return False  # Only its answer was ruled worse, so its calls would mislead.
    return metric.signal != "assertions" and has_part(replay, "tools")
