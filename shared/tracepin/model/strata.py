"""Axes, and the stratum that they give a turn."""

from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.case import as_text

DERIVED_AXES = ("tool_depth", "latency_band", "refusal", "error", "model")
MISSING = "none"
MAX_STRATA = 200
MAX_VALUE_LENGTH = 80
LATENCY_BANDS = ("fast", "slow", "slowest")  # up to the median, up to p90, beyond
TOPIC_WORDS = ("intent", "topic", "category", "use_case", "feature", "route", "domain", "agent", "type")  # best first
MAX_CHOSEN_VALUES = 20
MIN_COVERAGE = 0.8
CASES_A_CHOSEN_STRATUM = 15


class TurnFacts(NamedTuple):
    trace_id: str
    number: int
    metadata: dict[str, Any]
    model: str | None
    tool_depth: int
    latency_ms: float | None
    refused: bool
    erred: bool
    repaired: bool = False
    pushback: bool = False
    bad_feedback: bool = False
    gist: int = 0


class TrafficStats:
    """A survey of the traffic: which metadata keys it has, and how its latency is spread."""

    def __init__(self, turns: Iterable[TurnFacts]) -> None:
        self.turns = 0
        self.coverage: Counter[str] = Counter()
        self._values: dict[str, set[str]] = defaultdict(set)
        self._not_text: set[str] = set()
        latencies = array("d")
        for turn in turns:
            self.turns += 1
            if turn.latency_ms is not None:
                latencies.append(turn.latency_ms)
            for key, value in flattened(turn.metadata):
                self.coverage[key] += 1
                if not isinstance(value, str):
                    self._not_text.add(key)
                elif len(self._values[key]) <= MAX_CHOSEN_VALUES:
                    self._values[key].add(value)
        ordered = sorted(latencies)
        self.band_edges = [ordered[int(share * (len(ordered) - 1))] for share in (0.5, 0.9) if ordered]

    def resolve(self, axis: str) -> str:
        """Give an axis's exact name. A metadata key takes precedence over a derived axis of the same name."""
        for spelling in (axis, axis.removeprefix("metadata.")):
            if spelling in self.coverage:
                return spelling
        if (derived := axis.replace("-", "_").replace(" ", "_")) in DERIVED_AXES:
            return derived
        known = [codec.as_name(key) for key, _ in self.coverage.most_common(20)] + list(DERIVED_AXES)
        raise UsageError(f"no trace has the metadata key {axis!r}; give --by one of: {', '.join(known)}")

    def stratum_of(self, turn: TurnFacts, axes: Sequence[str]) -> str:
        return "/".join([self._value(turn, axis) for axis in axes]) or "all"

    def choose_axes(self, turns: Iterable[TurnFacts], size: int) -> list[str]:
        """Choose a metadata key that looks like a topic, then each derived axis that adds strata but not too many."""
        topic = self._topic_key(size)
        options = [*topic, *(axis for axis in ("tool_depth", "error", "refusal") if axis not in self.coverage)]
        combinations = Counter(tuple(self._value(turn, axis) for axis in options) for turn in turns)
        chosen = list(range(len(topic)))

        def strata(places: list[int]) -> int:
            return len({tuple(values[place] for place in places) for values in combinations})

        most = min(MAX_CHOSEN_VALUES, max(4, size // CASES_A_CHOSEN_STRATUM), size)
        for place in range(len(topic), len(options)):
            if strata(chosen) < strata([*chosen, place]) <= most:
                chosen.append(place)
        return [options[place] for place in chosen]

    def _topic_key(self, size: int) -> list[str]:
        most = min(MAX_CHOSEN_VALUES, max(2, size // 3), size)
        usable = [
            key
            for key, values in self._values.items()
            if key not in self._not_text
            and self.coverage[key] >= MIN_COVERAGE * self.turns
            and 2 <= len(values) <= most - (self.coverage[key] < self.turns)  # turns without it make a stratum too
        ]
        return sorted(usable, key=lambda key: (_topic_rank(key), -len(self._values[key]), key))[:1]

    def _value(self, turn: TurnFacts, axis: str) -> str:
        if axis in self.coverage:
            return _label(turn.metadata[axis] if axis in turn.metadata else dict(flattened(turn.metadata)).get(axis))
        match axis:
            case "tool_depth":
                return ("no-tools", "1-tool", "2-3-tools", "2-3-tools", "4+tools")[min(turn.tool_depth, 4)]
            case "refusal":
                return "refusal" if turn.refused else "answered"
            case "error":
                return "error" if turn.erred else "clean"
            case "model":
                return _label(turn.model)
            case "latency_band" if turn.latency_ms is not None:
                return LATENCY_BANDS[bisect_left(self.band_edges, turn.latency_ms)]
        return MISSING


def _topic_rank(key: str) -> int:
    return next((rank for rank, word in enumerate(TOPIC_WORDS) if word in key.lower()), len(TOPIC_WORDS))


def flattened(metadata: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in metadata.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, value


def _label(value: Any) -> str:
    if value is None or value == "":
        return MISSING
    return codec.as_name(as_text(value)[:MAX_VALUE_LENGTH])
