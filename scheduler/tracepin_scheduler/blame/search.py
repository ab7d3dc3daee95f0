"""The search for the edits that cause a regression. It is pure: its replays come from a function that it is given.

It bisects for the edit at which the harm sets in, proves that edit in fresh replays, reverts it, and starts again on
the cases that did not recover. Bisection only chooses what to prove, so its mistakes cost replays and blame nothing.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, cycle, islice, product

import numpy as np

from tracepin.verdict.rows import Floats
from tracepin_scheduler.blame.evidence import UNEDITED, Comparison, Record, Replayer, Scores, Variant

FEW_CASES = 5
MAX_TOGETHER = 3  # edits in one cause
ATTEMPTS = 2
SURE, MAX_BISECTIONS = 0.9, 10
PAIRS_A_STEP, MAX_STEPS = 10, 8
MIN_HARM = 0.12  # A variant that loses a smaller share of its pairs, net, is not tried further.
NEGLIGIBLE = 1 / 3  # as a share of the harm that a larger set of edits does
MIN_PATTERN = 3  # So many cases must stay broken for a further cause to be sought. Fewer are what any edit breaks.
# The chances that a replay is worse than the baseline's, without a cause and with it.
RATES = [pair for pair in product((0.02, 0.1, 0.2, 0.35), (0.3, 0.5, 0.7, 0.85, 0.97)) if pair[1] > pair[0] + 0.2]


class Search:
    """A search and what it has found, which stands if its replayer raises `CutShort`."""

    def __init__(
        self, edits: int, cases: Sequence[int], replay: Replayer, critical: Collection[int] = (), churn: float = 0
    ) -> None:
        """Cases that failed alike should be adjacent in `cases`. One that is `critical` is a regression by itself.

        `churn` is how many of the cases a neutral change would break, as the cases that the run fixed show.
        """
        self._min_pattern = min(max(MIN_PATTERN, math.floor(churn) + 1), len(cases) / 2)
        self._cases, self._replay, self._critical = cases, replay, set(critical)
        self._remaining = list(range(edits))
        self.causes: list[Variant] = []  # The edits of each harm only together.
        self.recovered: int | None = None  # cases, with all the causes reverted
        self.is_complete = False  # The other edits are cleared.
        self.has_seen_harm = False  # in the cases that the causes do not explain

    def run(self) -> None:
        broken = list(self._cases)
        unchecked: set[int] = set()
        while cause := self._find_cause(broken):
            self.causes.append(cause)
            self._remaining = [edit for edit in self._remaining if edit not in cause]
            self.recovered, self.has_seen_harm = None, False
            broken = self._still_broken(broken, unchecked) if self._remaining else []
            self.recovered = len(self._cases) - len(broken) - len(unchecked)
            if self._are_too_few(broken):
                self.is_complete = self._are_too_few([*broken, *unchecked])
                return

    def _are_too_few(self, cases: list[int]) -> bool:
        return len(cases) < self._min_pattern and self._critical.isdisjoint(cases)

    def _find_cause(self, broken: list[int]) -> Variant | None:
        for attempt in range(ATTEMPTS):
            # A second attempt takes the edits from the other end, and its cases too.
            step = -1 if attempt else 1
            few, pool, suspects = broken[::step][:FEW_CASES], self._remaining[::step], UNEDITED
            while pool and len(suspects) < MAX_TOGETHER:
                place = self._bisect(suspects, pool, few)
                suspects, pool = suspects | {pool[place]}, pool[:place]
                cause, needs_more = self._prove(suspects, suspects.union(pool), few)
                if cause:
                    return cause
                if not needs_more:
                    break
            self.has_seen_harm = self.has_seen_harm or self._harms(broken[:: math.ceil(len(broken) / PAIRS_A_STEP)])[0]
            if not self.has_seen_harm:
                break
        return None

    def _bisect(self, fixed: Variant, pool: list[int], cases: list[int]) -> int:
        """Find the place in the pool at which the harm sets in, as its edits are added in order to the fixed ones."""
        worse, tried = np.zeros((2, len(pool)))
        for _ in range(MAX_BISECTIONS):
            chances = _chances_of_onset(worse, tried)
            if chances.max() >= SURE:
                break
            up_to = chances.cumsum()[:-1]
            places = {int(np.abs(up_to - share).argmin()) for share in (1 / 3, 2 / 3)}
            variants = {place: fixed.union(pool[: place + 1]) for place in sorted(places)}
            jobs = self._replay([Comparison(case, tuple(variants.values())) for case in _repeated(cases, FEW_CASES)])
            for place, variant in variants.items():
                record = Record.of(jobs, variant)
                worse[place] += record.worse
                tried[place] += record.pairs
        return int(_chances_of_onset(worse, tried).argmax())

    def _prove(self, suspects: Variant, whole: Variant, cases: list[int]) -> tuple[Variant | None, bool]:
        """Give the smallest set of the suspects that is proven to harm, or else whether `whole` holds a partner."""
        subsets = [
            frozenset(each) for size in range(len(suspects)) for each in combinations(sorted(suspects), size + 1)
        ]
        variants = tuple(dict.fromkeys([*subsets, whole]))
        for jobs in self._more_and_more(variants, cases):
            for subset in subsets:
                if all(_explains(jobs, subset, subset - {edit}) for edit in subset):
                    return subset, False
            if _explains(jobs, whole, suspects):
                self.has_seen_harm = True
                return None, True
        return None, False

    def _harms(self, cases: list[int]) -> tuple[bool, list[int]]:
        """Say whether the remaining edits are proven to harm these cases, and list those that they seem to."""
        variant = frozenset(self._remaining)
        for jobs in self._more_and_more((variant,), cases):
            if is_proven := Record.of(jobs, variant).is_proven:
                break
        records = {case: Record.of(jobs[place :: len(cases)], variant) for place, case in enumerate(cases)}
        # Among many flaky cases, one that fails every time proves nothing, and has not recovered either.
        return is_proven, [case for case, each in records.items() if each.harm > (0 if is_proven else 0.99)]

    def _still_broken(self, cases: list[int], unchecked: set[int]) -> list[int]:
        """List the cases that fail with the causes reverted. Add those that could not be checked to `unchecked`."""
        scores = self._once(cases)
        unchecked.update(case for case in cases if case not in scores)
        suspects = [case for case, score in scores.items() if score > 0]
        if not suspects:
            return []
        self.has_seen_harm, broken = self._harms(suspects)
        others = [case for case in scores if case not in broken]
        if self.has_seen_harm and others and self._are_too_few(broken):  # One replay may have missed the rest.
            broken = self._harms(broken + [case for case, score in self._once(others).items() if score > 0])[1]
        return broken

    def _once(self, cases: list[int]) -> dict[int, int]:
        """Replay each case with the remaining edits, and give the scores of those that could be checked."""
        variant = frozenset(self._remaining)
        jobs = self._replay([Comparison(case, (variant,)) for case in cases])
        return {case: job[variant] for case, job in zip(cases, jobs, strict=True) if variant in job}

    def _more_and_more(self, variants: tuple[Variant, ...], cases: list[int]) -> Iterator[list[Scores]]:
        """Replay the cases for as long as some variant seems to harm, and give all the jobs so far each time."""
        jobs: list[Scores] = []
        for step in range(MAX_STEPS):
            jobs += self._replay([Comparison(case, variants) for case in _repeated(cases, PAIRS_A_STEP)])
            yield jobs
            if step and all(Record.of(jobs, variant).harm < MIN_HARM for variant in variants):
                return


def _repeated(cases: list[int], at_least: int) -> list[int]:
    return list(islice(cycle(cases), len(cases) * math.ceil(at_least / len(cases))))


def _explains(jobs: list[Scores], variant: Variant, lesser: Variant) -> bool:
    """Say whether a variant is proven worse than one with fewer edits, which itself does next to no harm."""
    is_negligible = Record.of(jobs, lesser).harm < NEGLIGIBLE * Record.of(jobs, variant).harm
    return is_negligible and Record.of(jobs, variant, lesser).is_proven


def _chances_of_onset(worse: Floats, tried: Floats) -> Floats:
    """Give each place's chance of being the first with the harm, from how often the variants up to each were worse."""
    likelihoods = []
    for rates in RATES:
        sound, harmed = (worse * math.log(rate) + (tried - worse) * math.log(1 - rate) for rate in rates)
        likelihoods.append(harmed.sum() + (sound - harmed).cumsum() - (sound - harmed))
    weights = np.exp(np.array(likelihoods) - np.max(likelihoods)).sum(axis=0)
    return np.asarray(weights / weights.sum())
