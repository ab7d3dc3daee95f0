"""Compare tool calls, one by one and in sequence, and name the first difference."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from rapidfuzz.distance import Indel

from tracepin import codec
from tracepin.checks.answers import STRUCTURE, WHOLE, WORDING, weight_of
from tracepin.checks.free_text import is_free_text, says_the_same
from tracepin.checks.json_diff import ABSENT, FieldDifference, differences
from tracepin.model.case import ToolSequence
from tracepin.model.chat import ToolCall
from tracepin.model.replay import Difference
from tracepin.model.tool_rules import NumericTolerance, ToolRules
from tracepin.text import truncate

ROUNDING = 1e-9
MAX_SHOWN_CHARS, MAX_COMPARED_CHARS = 160, 500

NumberedCall = tuple[int, ToolCall]  # with its step, counted from 1


@dataclass(frozen=True)
class CallComparer:
    """Compares tool calls. Two match only when that is certain: by equal JSON, a schema's default, or a user's rule."""

    rules: ToolRules
    schemas: Mapping[str, Any]
    accepts_similar_text: bool = False

    def lenient(self) -> "CallComparer":
        """Make the comparer that chooses which recorded result answers a call. Similar wording is enough for that."""
        return replace(self, accepts_similar_text=True)

    def same(self, expected: ToolCall, found: ToolCall) -> bool:
        return expected.name == found.name and not any(self.differences(expected, found))

    def differences(self, expected: ToolCall, found: ToolCall) -> Iterator[FieldDifference]:
        fields = differences(expected.arguments, found.arguments)
        return (field for field in fields if not self._is_allowed(expected.name, field))

    def _is_allowed(self, tool: str, difference: FieldDifference) -> bool:
        rule = self.rules.rule_for(difference.path(tool))
        _, expected, found = difference
        if rule == "ignored":
            return True
        if expected is ABSENT or found is ABSENT:
            is_key = isinstance(difference.steps[-1], str)
            return is_key and difference.is_default(self.schemas.get(tool))
        if isinstance(rule, NumericTolerance) and {type(expected), type(found)} <= {int, float}:
            return bool(abs(expected - found) <= rule.tolerance + ROUNDING)
        if rule == "exact" or not isinstance(expected, str) or not isinstance(found, str):
            return False
        if rule != "loose":
            is_prose = self.accepts_similar_text and is_free_text(expected) and is_free_text(found)
            if not is_prose or difference.is_enumerated(self.schemas.get(tool)):
                return False
        return says_the_same(expected, found)


class Mismatch(NamedTuple):
    """The first difference between two sequences, and the calls that it is about. At least one call is set."""

    difference: Difference
    wanted: ToolCall | None
    made: ToolCall | None


def diff_tools(expected: ToolSequence, found: ToolSequence, comparer: CallComparer) -> Difference | None:
    mismatch = first_mismatch(expected, found, comparer)
    return mismatch.difference if mismatch else None


def first_mismatch(expected: ToolSequence, found: ToolSequence, comparer: CallComparer) -> Mismatch | None:
    rules = comparer.rules
    expected_batches, found_batches = _counted(expected, rules), _counted(found, rules)
    if rules.read_only:
        found_batches = _without_extra_lookups(expected_batches, found_batches, comparer)
    if rules.match == "strict":
        missing, extra = _first_unmatched(expected_batches, found_batches, comparer)
    else:
        missing, extra = _unmatched(_flat(expected_batches), _flat(found_batches), comparer)
    if (missing and rules.match != "subset") or (extra and rules.match != "superset"):
        named = {call.name for _, call in missing} & {call.name for _, call in extra}
        missing = [item for item in missing if rules.match != "subset" or item[1].name in named]
        extra = [item for item in extra if rules.match != "superset" or item[1].name in named]
        return _describe([call for _, call in missing], extra, expected, found, comparer)
    return None


def tool_distance(expected: ToolSequence, found: ToolSequence, comparer: CallComparer) -> float:
    """Give 0 for the same calls, WORDING if only free text differs, and a larger distance for other differences."""
    if diff_tools(expected, found, comparer) is None:
        return 0
    lenient = comparer.lenient()
    if diff_tools(expected, found, lenient) is None:
        return WORDING
    old, new = (_flat(_counted(calls, comparer.rules)) for calls in (expected, found))
    missing, extra = _unmatched(old, new, lenient)
    distance = 0.0
    for _, made in extra:
        if namesake := next((item for item in missing if item[1].name == made.name), None):
            missing.remove(namesake)
            distance += weight_of(lenient.differences(namesake[1], made))
        else:
            distance += WHOLE
    return (distance + WHOLE * len(missing)) or STRUCTURE  # With nothing else, the order differs.


def match_calls(expected: Sequence[ToolCall], found: Sequence[ToolCall], comparer: CallComparer) -> dict[int, int]:
    """Pair up as many calls as possible, mapping indexes in `found` to indexes in `expected`.

    Loose text can fit several calls, so taking the first fit could strand a later call.
    """
    fits = [[place for place, old in enumerate(expected) if comparer.same(old, new)] for new in found]
    assigned: dict[int, int] = {}

    def assign(new: int, tried: set[int]) -> bool:
        for place in sorted(fits[new], key=lambda place: (place in assigned, expected[place] != found[new])):
            if place not in tried:
                tried.add(place)
                if place not in assigned or assign(assigned[place], tried):
                    assigned[place] = new
                    return True
        return False

    for new in range(len(found)):
        assign(new, set())
    return {new: place for place, new in assigned.items()}


def pair_calls(expected: Sequence[ToolCall], found: Sequence[ToolCall], comparer: CallComparer) -> dict[int, int]:
    """Pair the calls that match, and then each changed call with the most similar one to the same tool.

    Like `match_calls`, this maps indexes in `found` to indexes in `expected`.
    """
    old, new = ([codec.encode(call) for call in calls] for calls in (expected, found))
    blocks = Indel.editops(old, new).as_matching_blocks()
    in_order = {block.b + step: block.a + step for block in blocks for step in range(block.size)}
    # Where a call is repeated, only the order tells which of the equal calls was lost.
    pairs = max(in_order, match_calls(expected, found, comparer), key=len)
    missing = set(range(len(expected))) - set(pairs.values())

    def distance(pair: tuple[int, int]) -> tuple[int, int]:
        made, wanted = pair
        fields = sum(1 for _ in comparer.differences(expected[wanted], found[made]))
        return fields, Indel.distance(old[wanted][:MAX_COMPARED_CHARS], new[made][:MAX_COMPARED_CHARS])

    extra = [made for made in range(len(found)) if made not in pairs]
    options = [
        (made, wanted) for made in extra for wanted in sorted(missing) if found[made].name == expected[wanted].name
    ]
    for made, wanted in sorted(options, key=distance):
        if made not in pairs and wanted in missing:
            pairs[made] = wanted
            missing.remove(wanted)
    return pairs


def with_arguments(call: ToolCall) -> str:
    return f"{call.name}({truncate(codec.encode_text(call.arguments), MAX_SHOWN_CHARS)})"


def _first_unmatched(
    expected: list[list[NumberedCall]], found: list[list[NumberedCall]], comparer: CallComparer
) -> tuple[list[NumberedCall], list[NumberedCall]]:
    """Give the missing and extra calls of the first batch that differs.

    A batch may be made in any order and over several steps, but never early.
    """
    rest = iter(found)
    for batch in expected:
        made: list[NumberedCall] = []
        while len(made) < len(batch) and (step := next(rest, None)):
            made += step
        missing, extra = _unmatched(batch, made, comparer)
        if missing or extra:
            return missing, extra
    return [], _flat(list(rest))


def _unmatched(
    expected: list[NumberedCall], found: list[NumberedCall], comparer: CallComparer
) -> tuple[list[NumberedCall], list[NumberedCall]]:
    pairs = match_calls([call for _, call in expected], [call for _, call in found], comparer)
    taken = set(pairs.values())
    return (
        [item for place, item in enumerate(expected) if place not in taken],
        [item for place, item in enumerate(found) if place not in pairs],
    )


def _describe(
    missing: list[ToolCall],
    extra: list[NumberedCall],
    expected: ToolSequence,
    found: ToolSequence,
    comparer: CallComparer,
) -> Mismatch:
    if not extra:
        return Mismatch(Difference(len(found) + 1, f"never called {_named(missing[0], expected)}"), missing[0], None)
    step, made = extra[0]
    pairs = pair_calls(missing, [call for _, call in extra], comparer)
    if 0 in pairs:
        wanted = missing[pairs[0]]
        field = next(comparer.differences(wanted, made))
        return Mismatch(Difference(step, problem=field.in_words(), field=field.path(made.name)), wanted, made)
    called = f"called {_named(made, found)}"
    if lost := [call for place, call in enumerate(missing) if place not in pairs.values()]:
        return Mismatch(Difference(step, f"{called}, expected {_named(lost[0], expected)}"), lost[0], made)
    return Mismatch(Difference(step, f"{called}, which was not expected there"), None, made)


def _named(call: ToolCall, sequence: ToolSequence) -> str:
    """Name a call by its tool, and by its arguments too if the sequence calls that tool with others."""
    has_namesake = any(other.name == call.name and other != call for batch in sequence for other in batch)
    return with_arguments(call) if has_namesake else call.name


def _without_extra_lookups(
    expected: list[list[NumberedCall]], found: list[list[NumberedCall]], comparer: CallComparer
) -> list[list[NumberedCall]]:
    """Leave out added calls to read-only tools. One that took a recorded call's place still counts."""
    missing, extra = _unmatched(_flat(expected), _flat(found), comparer)
    replaced = {call.name for _, call in missing}
    added = {id(item) for item in extra if comparer.rules.allows_extra(item[1].name) and item[1].name not in replaced}
    batches = ([item for item in batch if id(item) not in added] for batch in found)
    return [batch for batch in batches if batch]


def _counted(sequence: ToolSequence, rules: ToolRules) -> list[list[NumberedCall]]:
    steps = enumerate(sequence, 1)
    batches = ([(step, call) for call in batch if not rules.ignores(call.name)] for step, batch in steps)
    return [batch for batch in batches if batch]


def _flat(batches: list[list[NumberedCall]]) -> list[NumberedCall]:
    return [item for batch in batches for item in batch]
