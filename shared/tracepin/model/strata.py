"""Axes, and the stratum that they give a turn."""

from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.case import as_text

# These three are read from a turn's trace, and the others from the index of turns.
TOPIC_AXIS, TOOL_AXIS, ANSWER_AXIS = "auto_topic", "tool_called", "answer"
DERIVED_AXES = (TOPIC_AXIS, TOOL_AXIS, "tool_depth", "latency_band", "refusal", "error", "model")
SHORT_NAMES = {"topic": TOPIC_AXIS, "tool": TOOL_AXIS}
MISSING, OTHER, NO_TOOLS = "none", "other", "no-tools"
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
        if axis in SHORT_NAMES or axis.partition(".")[0] == ANSWER_AXIS:
            return SHORT_NAMES.get(axis, axis)
        known = [codec.as_name(key) for key, _ in self.coverage.most_common(20)] + [*DERIVED_AXES, "answer.FIELD"]
        raise UsageError(f"no trace has the metadata key {axis!r}; give --by one of: {', '.join(known)}")

    def needs_trace(self, axis: str) -> bool:
        """Say whether an axis's value is read from a turn's trace."""
        return axis not in self.coverage and (axis in (TOPIC_AXIS, TOOL_AXIS) or axis.partition(".")[0] == ANSWER_AXIS)

    def stratum_of(self, turn: TurnFacts, axes: Sequence[str], read: Mapping[str, str] = {}) -> str:
        """Name a turn's stratum. `read` has its values on the axes that need its trace."""
        return "/".join([_label(read[axis]) if axis in read else self._value(turn, axis) for axis in axes]) or "all"

    def choose_axes(self, turns: Iterable[TurnFacts], size: int) -> list[str]:
        """Choose a metadata key that looks like a topic, then each derived axis that adds strata but not too many.

        An axis that would set a single turn apart is passed over.
        """
        topic = self.topic_key(size)
        options = [*topic, *(axis for axis in ("tool_depth", "error", "refusal") if axis not in self.coverage)]
        combinations = Counter(tuple(self._value(turn, axis) for axis in options) for turn in turns)
        chosen = list(range(len(topic)))

        def strata(places: list[int]) -> list[int]:
            sizes: Counter[tuple[str, ...]] = Counter()
            for values, count in combinations.items():
                sizes[tuple(values[place] for place in places)] += count
            return list(sizes.values())

        most = min(MAX_CHOSEN_VALUES, max(4, size // CASES_A_CHOSEN_STRATUM), size)
        for place in range(len(topic), len(options)):
            before, after = strata(chosen), strata([*chosen, place])
            if len(before) < len(after) <= most and after.count(1) == before.count(1):
                chosen.append(place)
        return [options[place] for place in chosen]

    def topic_key(self, size: int) -> list[str]:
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
                return (NO_TOOLS, "1-tool", "2-3-tools", "2-3-tools", "4+tools")[min(turn.tool_depth, 4)]
            case "refusal":
                return "refusal" if turn.refused else "answered"
            case "error":
                return "error" if turn.erred else "clean"
            case "model":
                return _label(turn.model)
            case "latency_band" if turn.latency_ms is not None:
                return LATENCY_BANDS[bisect_left(self.band_edges, turn.latency_ms)]
        return MISSING


def too_small(traffic: Mapping[str, int], size: int) -> tuple[list[str], str]:
    """Choose the strata to merge so that each gets two of `size` cases, and name the stratum that they make."""
    rest = sorted(traffic.keys() - {OTHER}, key=lambda name: (-traffic[name], name))
    merged, name = [OTHER] if OTHER in traffic else [], OTHER
    while rest and (traffic[rest[-1]] == 1 or 2 * (len(rest) + bool(merged)) > size):
        merged.append(rest.pop())
    if rest and sum(traffic[each] for each in merged) == 1:
        merged.append(rest.pop())
        name = f"{merged[-1]}+{OTHER}"
    return (merged, name if rest else "all") if len(merged) > 1 else ([], OTHER)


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
