"""Chooses how many cases each stratum gets, and which turns they are."""

import hashlib
import heapq
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tracepin.model.case import case_name
from tracepin.model.strata import TurnFacts
from tracepin.services.traffic import Pick

FLOOR = 10
DEEP_TOOL_USE = 4


def allocate(traffic: Mapping[str, int], size: int) -> dict[str, int]:
    """Share out cases: a minimum for each stratum, then by the square root of traffic, which favours rare ones."""
    floor = min(FLOOR, size // len(traffic))
    quota = {name: min(floor, turns) for name, turns in traffic.items()}

    def claim(name: str) -> tuple[float, str]:
        return (quota[name] + 0.5) / math.sqrt(traffic[name]), name

    claims = sorted(claim(name) for name in traffic if quota[name] < traffic[name])
    for _ in range(min(size, sum(traffic.values())) - sum(quota.values())):
        _, name = heapq.heappop(claims)
        quota[name] += 1
        if quota[name] < traffic[name]:
            heapq.heappush(claims, claim(name))
    return quota


def sort_key(seed: int, turn: TurnFacts) -> float:
    """Give a turn's place in the draw; lower is sooner. It depends on no other turn, nor on the order of import.

    Each mark of the long tail doubles a turn's chance of being drawn next.
    """
    marks = (
        turn.tool_depth >= DEEP_TOOL_USE,
        turn.refused,
        turn.erred,
        turn.repaired,
        turn.pushback,
        turn.bad_feedback,
    )
    hashed = hashlib.blake2b(f"{seed}/{case_name(turn.trace_id, turn.number)}".encode(), digest_size=6).digest()
    return -math.log((int.from_bytes(hashed) + 1) / 2**48) / (1 << sum(marks))


class Entry(NamedTuple):
    sort_key: float
    trace_id: str
    number: int
    gist: int


class Pool:
    """One stratum's best turns so far. A near-duplicate of an earlier one is drawn only when nothing else is left."""

    def __init__(self, most: int, seed: int, taken_gists: Collection[int] = ()) -> None:
        self._most, self._seed, self._taken_gists = most, seed, taken_gists
        self._entries: list[Entry] = []
        self.turns = 0

    def offer(self, turn: TurnFacts) -> None:
        self.turns += 1
        self._entries.append(Entry(sort_key(self._seed, turn), turn.trace_id, turn.number, turn.gist))
        if len(self._entries) > 4 * self._most:
            self._entries = [entry for kind in self._distinct_and_alike() for entry in kind[: self._most]]

    def absorb(self, other: "Pool") -> None:
        self.turns += other.turns
        self._entries += other._entries

    def draw(self, count: int, stratum: str) -> list[Pick]:
        distinct, alike = self._distinct_and_alike()
        return [Pick(entry.trace_id, entry.number, stratum) for entry in (distinct + alike)[:count]]

    def _distinct_and_alike(self) -> tuple[list[Entry], list[Entry]]:
        seen = set(self._taken_gists)
        kinds: tuple[list[Entry], list[Entry]] = [], []
        for entry in sorted(self._entries):
            kinds[entry.gist in seen].append(entry)
            seen.add(entry.gist)
        return kinds
