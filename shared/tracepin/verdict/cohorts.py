"""Cohorts, which group the cases beside the strata, and the search for similar traffic. Neither needs a model."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from tracepin.checks.answers import labels_of
from tracepin.checks.free_text import WORD
from tracepin.model.case import Case
from tracepin.verdict.balance import Cohort

SIMILAR_CASES = 20  # One search finds so many.
MAX_QUESTION_CHARS = 2000
MIN_SIMILARITY, TERM_DECAY = 0.1, 0.6

Terms = frozenset[str]


def cohorts_of(cases: Iterable[Case]) -> list[Cohort]:
    """Group the cases by each tool that their recordings call, and by each label in their recorded answers."""
    members: dict[tuple[str | None, str | None, str | None], set[int]] = defaultdict(set)
    for number, case in enumerate(cases):
        for tool in _tools(case):
            members[tool, None, None].add(number)
        for field, label in sorted(labels_of(case.reference.answer or "")):
            members[None, field, label].add(number)
    return [Cohort(frozenset(numbers), *key) for key, numbers in members.items()]


def terms_of(case: Case) -> Terms:
    """Describe a case by the words of its question, without ids and numbers, and by its tools and labels."""
    words = (word for word in WORD.findall(case.question[-MAX_QUESTION_CHARS:].casefold()) if word.isalpha())
    labels = (f"{field}={label}" for field, label in labels_of(case.reference.answer or ""))
    return frozenset((*words, *labels, *(f"{tool}()" for tool in _tools(case))))


class SimilarityIndex:
    """Ranks turns by the cosine of their terms, in which a rare term weighs more (TF-IDF)."""

    def __init__(self, turns: Sequence[Terms]) -> None:
        self._turns = turns
        self._having: dict[str, list[int]] = defaultdict(list)
        for number, terms in enumerate(turns):
            for term in terms:
                self._having[term].append(number)
        self._weight = {term: math.log(1 + len(turns) / len(having)) ** 2 for term, having in self._having.items()}
        self._norms = np.sqrt([math.fsum(map(self._weight.__getitem__, terms)) or 1 for terms in turns])

    def nearest(self, broken: Sequence[Terms], taken: Collection[int]) -> list[int]:
        """Choose the turns that are nearest to what some broken cases have in common.

        Any of those terms may be the cause, so the ones that a chosen turn has weigh less in the next choice.
        """
        known = sorted(frozenset.intersection(*broken) & self._weight.keys())
        weights = np.array([self._weight[term] for term in known], np.float32)
        shares = np.zeros((len(self._turns), len(known)), np.float32)
        for column, term in enumerate(known):
            shares[self._having[term], column] = 1 / self._norms[self._having[term]]
        shares[list(taken)] = 0
        shares[shares @ weights < MIN_SIMILARITY * np.sqrt(weights.sum())] = 0
        chosen: list[int] = []
        while len(chosen) < SIMILAR_CASES and (similarity := shares @ weights).any():
            chosen.append(best := int(similarity.argmax()))
            weights[shares[best] > 0] *= TERM_DECAY
            shares[best] = 0
        return chosen

    def share_like(self, broken: Sequence[Terms], sound: Sequence[Terms]) -> float:
        """Estimate the share of traffic that breaks: the turns with every term that the broken ones have in common."""
        common = frozenset.intersection(*broken)
        rate = len(broken) / (len(broken) + sum(common <= terms for terms in sound))
        return rate * sum(common <= terms for terms in self._turns) / max(1, len(self._turns))


def _tools(case: Case) -> list[str]:
    return sorted({call.name for batch in case.reference.tool_sequence() for call in batch})
