"""Compare tool calls, one by one and in sequence, and name the first difference."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tracepin.checks.answers import STRUCTURE, WHOLE, WORDING, weight_of
from tracepin.checks.free_text import is_free_text, says_the_same
from tracepin.checks.json_diff import ABSENT, FieldDifference, differences
from tracepin.model.case import ToolSequence
from tracepin.model.chat import ToolCall
from tracepin.model.replay import Difference
from tracepin.model.tool_rules import NumericTolerance, ToolRules

ROUNDING = 1e-9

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


def diff_tools(expected: ToolSequence, found: ToolSequence, comparer: CallComparer) -> Difference | None:
    rules = comparer.rules
    expected_batches, found_batches = _counted(expected, rules), _counted(found, rules)
    if rules.read_only:
        found_batches = _without_extra_lookups(expected_batches, found_batches, comparer)
    if rules.match == "strict":
        return _diff_in_order(expected_batches, found_batches, comparer, end=len(found) + 1)
    missing, extra = _unmatched(_flat(expected_batches), _flat(found_batches), comparer)
    if (missing and rules.match != "subset") or (extra and rules.match != "superset"):
        named = {call.name for _, call in missing} & {call.name for _, call in extra}
        missing = [item for item in missing if rules.match != "subset" or item[1].name in named]
        extra = [item for item in extra if rules.match != "superset" or item[1].name in named]
        return _describe(missing, extra, comparer, end=len(found) + 1)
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


def _diff_in_order(
    expected: list[list[NumberedCall]], found: list[list[NumberedCall]], comparer: CallComparer, end: int
) -> Difference | None:
    """Find the first difference. A batch may be made in any order and over several steps, but never early."""
    rest = iter(found)
    for batch in expected:
        made: list[NumberedCall] = []
        while len(made) < len(batch) and (step := next(rest, None)):
            made += step
        missing, extra = _unmatched(batch, made, comparer)
        if missing or extra:
            return _describe(missing, extra, comparer, end)
    return _describe([], extra, comparer, end) if (extra := _flat(list(rest))) else None


def _unmatched(
    expected: list[NumberedCall], found: list[NumberedCall], comparer: CallComparer
) -> tuple[list[NumberedCall], list[NumberedCall]]:
    pairs = match_calls([call for _, call in expected], [call for _, call in found], comparer)
    taken = set(pairs.values())
    return (
        [item for place, item in enumerate(expected) if place not in taken],
        [item for place, item in enumerate(found) if place not in pairs],
    )


def _describe(missing: list[NumberedCall], extra: list[NumberedCall], comparer: CallComparer, end: int) -> Difference:
    if not extra:
        return Difference(end, f"never called {missing[0][1].name}")
    step, made = extra[0]
    for _, wanted in missing:
        if wanted.name == made.name and (field := next(comparer.differences(wanted, made), None)):
            return Difference(step, problem=field.in_words(), field=field.path(made.name))
    if missing:
        return Difference(step, f"called {made.name}, expected {missing[0][1].name}")
    return Difference(step, f"called {made.name}, which was not expected there")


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
