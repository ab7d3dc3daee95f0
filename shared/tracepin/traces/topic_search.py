"""Find the topics of a sample of conversations, by k-means on their terms (TF-IDF), and name them."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from tracepin.model.strata import OTHER
from tracepin.model.suite import Topic
from tracepin.traces.topics import Terms, TopicIndex

MAX_TERMS, TERMS_A_TOPIC = 600, 25
MIN_CONVERSATIONS = 3  # that use a term, or make up a topic
MIN_TOPIC_SHARE = 0.01
STARTS, STEPS = 20, 12
SAME_TOPIC = 0.6  # the cosine above which two clusters are one
MIN_NAMING_LEAD = 0.3  # how much more of a topic than of the rest must use a word that names it

Matrix = NDArray[np.float32]


def find_topics(
    sample: Sequence[Terms], spellings: Mapping[str, str], most: int, earlier: Sequence[Topic] = ()
) -> list[Topic]:
    """Find up to `most` topics, from the terms that `spellings` can spell. With fewer than two, give none."""
    counts = Counter(term for terms in sample for term in terms if _stem(term) in spellings)
    usable = (term for term, count in counts.items() if MIN_CONVERSATIONS <= count < len(sample))
    vocabulary = sorted(usable, key=lambda term: (-counts[term], term))[:MAX_TERMS]
    if not vocabulary or most < 2:
        return []
    rarity = np.log(len(sample) / np.array([counts[term] for term in vocabulary], np.float32))
    rows = _unit(np.array([[term in terms for term in vocabulary] for terms in sample], np.float32) * rarity)
    rows = rows[rows.any(axis=1)]
    rng = random.Random(0)
    tries = (_cluster(rows, most, rng) for _ in range(STARTS))
    centres = _merged(rows, max(tries, key=lambda centres: (rows @ centres.T).max(axis=1).sum()))

    topics = []
    for number, weights in enumerate(_unit(centres * rarity)):
        heaviest = np.argsort(-weights, kind="stable")[:TERMS_A_TOPIC]
        terms = {vocabulary[place]: round(float(weights[place]), 3) for place in heaviest if weights[place] >= 0.01}
        topics.append(Topic(str(number), terms))
    topics = _named(topics, sample, spellings, earlier)
    return topics if len(topics) > 1 else []


def _stem(term: str) -> str:
    return term.removesuffix("()")


def _unit(rows: Matrix) -> Matrix:
    scaled: Matrix = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    return scaled


def _cluster(rows: Matrix, most: int, rng: random.Random) -> Matrix:
    """Give the centres of one run of k-means, which starts from rows that lie far apart."""
    chosen: list[int] = []
    distance = np.ones(len(rows))
    while len(chosen) < most and distance.max() > 0.01:
        chosen += rng.choices(range(len(rows)), (distance**2).tolist())
        distance = np.minimum(distance, 1 - rows @ rows[chosen[-1]])
    centres = rows[chosen]
    for _ in range(STEPS):
        before, centres = centres, _unit(_sums(rows, centres))
        if np.array_equal(before, centres):
            break
    return centres


def _sums(rows: Matrix, centres: Matrix) -> Matrix:
    """Add up the rows that are nearest to each centre."""
    membership = np.eye(len(centres), dtype=np.float32)[(rows @ centres.T).argmax(axis=1)]
    sums: Matrix = membership.T @ rows
    return sums


def _merged(rows: Matrix, centres: Matrix) -> Matrix:
    """Join clusters that are alike, since k-means makes as many as it is asked for."""
    sums = _sums(rows, centres)
    while (likeness := np.triu(_unit(sums) @ _unit(sums).T, 1)).max() > SAME_TOPIC:
        kept, joined = divmod(int(likeness.argmax()), len(sums))
        sums[kept] += sums[joined]
        sums = np.delete(sums, joined, axis=0)
    return _unit(sums)


def _members(topics: Sequence[Topic], sample: Sequence[Terms]) -> dict[str, set[int]]:
    index, members = TopicIndex(topics), {topic.name: set[int]() for topic in topics}
    for number, terms in enumerate(sample):
        members.get(index.topic_of(terms), set()).add(number)
    return members


def _named(
    topics: list[Topic], sample: Sequence[Terms], spellings: Mapping[str, str], earlier: Sequence[Topic]
) -> list[Topic]:
    """Name the topics, and drop the tiny ones. One that has most of an earlier topic's conversations keeps its name."""
    members, earlier_members = _members(topics, sample), _members(earlier, sample)
    named = {}
    for topic in sorted(topics, key=lambda topic: -len(members[topic.name])):
        own = members[topic.name]
        if len(own) < max(MIN_CONVERSATIONS, MIN_TOPIC_SHARE * len(sample)):
            continue
        inherited = (name for name, old in earlier_members.items() if 2 * len(own & old) > len(own | old))
        name = next(inherited, None) or "-".join(spellings[stem] for stem in _telling_stems(topic, own, sample))
        if name and name != OTHER and name not in named:
            named[name] = Topic(name, topic.terms)
    return list(named.values())


def _telling_stems(topic: Topic, own: set[int], sample: Sequence[Terms]) -> list[str]:
    """Choose one or two stems that set a topic's conversations apart, in the order in which they are usually said."""

    def lead(*terms: str) -> float:
        using = {number for number, used in enumerate(sample) if not used.keys().isdisjoint(terms)}
        return len(using & own) / len(own) - len(using - own) / max(1, len(sample) - len(own))

    # A word counts for more when users say it, since a tool's name has words that mean little to them.
    leads = {stem: lead(stem, f"{stem}()") + lead(stem) for stem in dict.fromkeys(map(_stem, topic.terms))}
    best, *others = sorted(leads, key=lambda stem: -leads[stem])
    if leads[best] < MIN_NAMING_LEAD:
        return []
    second = next((stem for stem in others if not (stem.startswith(best) or best.startswith(stem))), None)
    if second is None or leads[second] < leads[best] / 2:
        return [best]
    said = ([stem for stem in map(_stem, sample[number]) if stem in (best, second)] for number in own)
    firsts = Counter(stems[0] for stems in said if len(set(stems)) == 2)
    return sorted((best, second), key=lambda stem: -firsts[stem])
