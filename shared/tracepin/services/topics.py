"""Derive topics from a sample of the stored traffic."""

import heapq
import zlib
from collections.abc import Sequence

from tracepin.model.suite import Topic
from tracepin.services.traffic import Traffic
from tracepin.store import traces
from tracepin.store.database import Connection, chunked
from tracepin.traces.topic_search import find_topics
from tracepin.traces.topic_words import CommonWords
from tracepin.traces.topics import terms_of

SAMPLED_CONVERSATIONS = 1500
MAX_TOPICS, MIN_TOPICS_TRIED = 12, 4
CASES_A_TOPIC, CONVERSATIONS_A_TOPIC = 12, 7


def derive_topics(connection: Connection, traffic: Traffic, size: int, earlier: Sequence[Topic]) -> list[Topic]:
    """Find as many topics as a suite of `size` cases can fill. The order of import makes no difference."""
    ids = (turn.trace_id for turn in traffic.turns())
    sampled: list[str] = []
    for chunk in chunked(ids, 10 * SAMPLED_CONVERSATIONS):
        sampled = heapq.nsmallest(SAMPLED_CONVERSATIONS, {*sampled, *chunk}, key=_place)
    words, sample = CommonWords(), []
    for chunk in chunked(sampled, 100):
        outlines = traces.outlines(connection, chunk)
        sample += [terms_of(outlines[trace_id]) for trace_id in chunk if trace_id in outlines]
        for trace in traces.load(connection, chunk):
            words.read(trace)
    fillable = min(size // CASES_A_TOPIC, len(sample) // CONVERSATIONS_A_TOPIC)
    most = min(MAX_TOPICS, max(MIN_TOPICS_TRIED, fillable), size // 2)
    return find_topics(sample, words.spellings(), most, earlier)


def _place(trace_id: str) -> tuple[int, str]:
    return zlib.crc32(trace_id.encode()), trace_id
