"""Find which of a prompt's paragraphs some case depends on. It is pure, like the search of `blame`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tracepin.model.blame import BlamedEdit
from tracepin_scheduler.blame.evidence import Comparison, CutShort, Record, Replayer, Scores, Variant

FIRST_WAVE = 10  # cases; each further wave is twice the last
REPEATS = (1, 1, 2, 4, 4, 4)  # of a case that looked worse, for as long as it does
MIN_HARM = 0.5
VARIANTS_A_JOB = 8  # They are replayed one after another, and share the job's baseline.


class Paragraph(NamedTuple):
    removal: BlamedEdit
    noticed_by: str | None  # a case's name
    cleared: int  # So many cases were tried without it, and did not notice.


class Mutated(NamedTuple):
    paragraphs: list[Paragraph]
    cases: int
    calls: int
    cost: float | None
    cut: CutShort | None


@dataclass
class Removal:
    """What is known of the prompt without one paragraph."""

    variant: Variant
    noticed_by: int | None = None  # the position of a case that is reproducibly worse or different
    cleared: set[int] = field(default_factory=set)  # those of the cases that did not notice


class Mutation:
    """Tries every removal on a few cases, and the unnoticed ones on ever more. Its findings survive `CutShort`."""

    def __init__(self, paragraphs: int, cases: Sequence[int], replay: Replayer) -> None:
        self._cases, self._replay = cases, replay
        self.removals = [Removal(frozenset([number])) for number in range(paragraphs)]

    def run(self) -> None:
        start, size = 0, FIRST_WAVE
        while wave := self._cases[start : start + size]:
            # A group at a time, so that a budget ends with some paragraphs settled, and not with all half done.
            unnoticed = [number for number, each in enumerate(self.removals) if each.noticed_by is None]
            for first in range(0, len(unnoticed), VARIANTS_A_JOB):
                self._try([(number, case) for number in unnoticed[first : first + VARIANTS_A_JOB] for case in wave])
            start, size = start + size, 2 * size

    def _try(self, suspects: list[tuple[int, int]]) -> None:
        """Settle some pairs of a paragraph and a case."""
        seen: dict[int, list[Scores]] = defaultdict(list)
        for repeats in (1, *REPEATS):
            by_case: dict[int, list[Variant]] = defaultdict(list)
            for number, case in suspects:
                by_case[case].append(self.removals[number].variant)
            asked = [Comparison(case, tuple(variants)) for case, variants in by_case.items()] * repeats
            try:
                jobs, cut = self._replay(asked), None
            except CutShort as error:
                jobs, cut = error.scores, error
            for comparison, job in zip(asked, jobs, strict=True):
                seen[comparison.position].append(job)
            suspects = self._unsettled(suspects, seen)
            if cut:
                raise cut
            if not suspects:
                return

    def _unsettled(self, suspects: list[tuple[int, int]], seen: dict[int, list[Scores]]) -> list[tuple[int, int]]:
        open_pairs = []
        for number, case in suspects:
            removal = self.removals[number]
            record = Record.of(seen[case], removal.variant)
            if record.is_proven:
                removal.noticed_by = case
            elif record.harm > MIN_HARM:
                open_pairs.append((number, case))
            elif record.pairs:
                removal.cleared.add(case)
        return [(number, case) for number, case in open_pairs if self.removals[number].noticed_by is None]
