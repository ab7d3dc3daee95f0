"""Describe a conversation by its words and tools, and say which of a suite's topics it belongs to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from tracepin.model.strata import OTHER
from tracepin.model.suite import Topic

OPENING_CHARS = 60  # A shorter request may be a mere greeting, so the next one is read too.
EDGE_CHARS = 300  # A long request has its question at one end, and pasted material between.
MIN_SCORE = 0.25
# A word that touches a digit or the punctuation of an address, a path or an id is no word.
WORD = re.compile(r"(?<![\w@./\\#-])[^\W\d_]{3,20}(?![\w@/\\-]|\.\w|['’]t)")
NAME_PART = re.compile(r"[A-Z]?[a-z]{3,20}")
ENDING = re.compile(r"(?<=...)(?:ations?|ings?|ed|(?<![su])s)$")
LAST_LETTER = re.compile(r"(?<=...)(?:ie|[eiy])$|(?<=([a-z]))\1$")
FILLER = """
    able about above actually after again all already also and another any anything are around ask assist assistance
    available back based because been before being below best better between both but can cannot check could current
    currently day detail did does doing done down during each else even ever every fetch few find first follow for
    from get give given going good got great had has have having hello help her here hey him his hope how however
    include info information instead into its just keep kind know last let like list little look lot made make many
    may maybe might more most much must myself name need new next not now off okay once one only onto other our out
    over own per perform please possible provide put question really recent recently regarding right same search
    second see set she should show since some something soon sorry still such sure take task tell than thank that the
    their them then there these they thing think third this those though three through time today too try two under
    unfortunately until upcoming use used user using very via want was way well were what when where whether which
    while who whose why will wish with within without would yes yet you your
"""

Terms = dict[str, None]  # a set that keeps its order


class Outline(NamedTuple):
    """What a conversation's topic is read from."""

    requests: list[str]  # the user's messages
    tools: list[str]  # those that were called


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """Cut an English word's ending, so that `cancel`, `cancelled` and `cancellation` are one term."""
    return LAST_LETTER.sub("", ENDING.sub("", word))


FILLER_TERMS = frozenset(map(stem, FILLER.split()))


def opening_words(outline: Outline) -> list[str]:
    opening = ""
    for request in outline.requests:
        opening += f" {request}"
        if len(opening) >= OPENING_CHARS:
            break
    if len(opening) > 2 * EDGE_CHARS:
        opening = f"{opening[:EDGE_CHARS]} {opening[-EDGE_CHARS:]}"
    return WORD.findall(opening.lower())


def tool_words(tools: Iterable[str]) -> list[str]:
    return [part.lower() for tool in dict.fromkeys(tools) for part in NAME_PART.findall(tool)]


def terms_of(outline: Outline) -> Terms:
    """Give the stems of a conversation's opening words, and those of its tools' names, which end in `()`."""
    asked = [term for term in map(stem, opening_words(outline)) if term not in FILLER_TERMS]
    called = [f"{term}()" for term in map(stem, tool_words(outline.tools)) if term not in FILLER_TERMS]
    return dict.fromkeys(asked + called)


class TopicIndex:
    """Puts a conversation in the topic whose terms it shares most, by weight."""

    def __init__(self, topics: Sequence[Topic]) -> None:
        self._weights: dict[str, list[tuple[str, float]]] = defaultdict(list)
        for topic in topics:
            for term, weight in topic.terms.items():
                self._weights[term].append((topic.name, weight))

    def topic_of(self, terms: Terms) -> str:
        scores = {OTHER: MIN_SCORE}
        for term in terms:
            for name, weight in self._weights.get(term, ()):
                scores[name] = scores.get(name, 0) + weight
        return max(scores, key=scores.__getitem__)
