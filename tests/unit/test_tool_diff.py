from itertools import permutations

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tracepin.checks.tool_diff import CallComparer, diff_tools, match_calls, tool_distance
from tracepin.model.chat import ToolCall
from tracepin.model.tool_rules import ToolRules

MODES = ("strict", "unordered", "subset", "superset")
CABIN = {"enum": ["basic economy", "economy basic"]}


def steps(text):
    """`ab c` is a and b in parallel, and then c."""
    return [[ToolCall(name, {}) for name in batch] for batch in text.split()]


def diff(expected, found, schemas=None, *, lenient=False, **rules):
    comparer = CallComparer(ToolRules(**rules), schemas or {})
    difference = diff_tools(expected, found, comparer.lenient() if lenient else comparer)
    return difference and str(difference)


def diff_arguments(expected, found, rules=None, *, tool="pay", schema=None, lenient=False):
    sides = [[ToolCall(tool, expected)]], [[ToolCall(tool, found)]]
    return diff(*sides, {tool: schema}, arguments=rules or {}, lenient=lenient)


@pytest.mark.parametrize(
    ("expected", "found", "passing"),
    [
        ("", "", MODES),
        ("a b", "a b", MODES),
        ("ab c", "ba c", MODES),
        ("ab c", "b a c", MODES),
        ("a b", "b a", MODES[1:]),
        ("a b", "ab", MODES[1:]),
        ("ab c", "a c b", MODES[1:]),
        ("a b", "a", ("subset",)),
        ("a", "", ("subset",)),
        ("aa", "a", ("subset",)),
        ("a", "a b", ("superset",)),
        ("a", "a a", ("superset",)),
        ("a", "b", ()),
    ],
)
def test_each_mode_lets_by_only_its_own_kind_of_change(expected, found, passing):
    assert tuple(mode for mode in MODES if not diff(steps(expected), steps(found), match=mode)) == passing


@pytest.mark.parametrize(
    ("expected", "found", "difference"),
    [
        ("a b c", "a c", "step 2: called c, expected b"),
        ("a b", "a", "step 2: never called b"),
        ("a", "a a", "step 2: called a, which was not expected there"),
    ],
)
def test_the_first_differing_step_is_named(expected, found, difference):
    assert diff(steps(expected), steps(found)) == difference


@pytest.mark.parametrize("mode", MODES)
def test_a_changed_argument_is_named_in_every_mode(mode):
    expected, found = ([*steps("a"), [ToolCall("pay", {"amount": amount})]] for amount in (5, 6))
    assert diff(expected, found, match=mode) == "step 2: pay.amount is 6, expected 5"


@pytest.mark.parametrize(
    ("expected", "found", "difference"),
    [
        ({"a": 1, "b": 2}, {"b": 2.0, "a": 1}, None),
        ({"a": "wants a refund"}, {"a": "Wants a refund."}, 'pay.a is "Wants a refund.", expected "wants a refund"'),
        ({"id": "ab-12"}, {"id": "AB-12"}, 'pay.id is "AB-12", expected "ab-12"'),
        ({"a": 1}, {"a": "1"}, 'pay.a is "1", expected 1'),
        ({"a": 1}, {"a": True}, "pay.a is true, expected 1"),
        ({"a": 1}, {}, "pay.a is missing"),
        ({}, {"a": None}, "pay.a was not expected, and is null"),
        ({"a": [1, 2]}, {"a": [1]}, "pay.a.1 is missing"),
        ({"a": [{"b": 1}, {"b": 2}]}, {"a": [{"b": 1}, {"b": 3}]}, "pay.a.1.b is 3, expected 2"),
        ({}, "{broken", 'pay is "{broken", expected {}'),
    ],
)
def test_arguments_are_the_same_only_as_equal_json(expected, found, difference):
    assert diff_arguments(expected, found) == (difference and f"step 1: {difference}")


@pytest.mark.parametrize("tool", ["book", "travel.book"])
@pytest.mark.parametrize(
    ("schema", "is_enum"),
    [
        ({"properties": {"a": {"items": {"type": "string"}}}}, False),
        ({"properties": {"a": {"items": CABIN}}}, True),
        ({"additionalProperties": {"items": CABIN}}, True),
        ({"properties": {"a": {"items": {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/cabin"}]}}}}, True),
        ({"properties": {"a": {"items": {"$ref": "#/$defs/loop"}}}}, False),
    ],
)
def test_similar_prose_finds_its_recorded_result_but_an_enum_that_reads_as_prose_does_not(tool, schema, is_enum):
    schema = schema | {"$defs": {"cabin": CABIN, "loop": {"$ref": "#/$defs/loop"}}}
    expected, found = ({"a": [cabin]} for cabin in CABIN["enum"])
    assert bool(diff_arguments(expected, found, tool=tool, schema=schema, lenient=True)) == is_enum


@pytest.mark.parametrize(
    ("rules", "expected", "found", "differs"),
    [
        ({"pay.note": "exact"}, {"note": "late delivery"}, {"note": "Late delivery"}, True),
        ({"pay": "exact"}, {"a": {"note": "late delivery"}}, {"a": {"note": "Late delivery"}}, True),
        ({"pay.city": "loose"}, {"city": "paris"}, {"city": "Paris"}, False),
        ({"pay.city": "loose"}, {"city": "Rome"}, {"city": "Paris"}, True),
        ({"*.key": "ignored"}, {"key": 1}, {}, False),
        ({"*.key": "ignored"}, {"key": 1, "a": 1}, {"key": 2, "a": 2}, True),
        ({"pay.items.*.key": "ignored"}, {"items": [{"key": 1}]}, {"items": [{"key": 2}]}, False),
        ({"pay.sum": {"tolerance": 0.1}}, {"sum": 1.0}, {"sum": 1.1}, False),
        ({"pay.sum": {"tolerance": 0.1}}, {"sum": 1.0}, {"sum": 1.11}, True),
        ({"pay.sum": {"tolerance": 1}}, {"sum": 1}, {"sum": False}, True),
        ({"pay": "ignored", "pay.id": "exact"}, {"id": 1, "a": 1}, {"id": 1}, False),
        ({"pay": "ignored", "pay.id": "exact"}, {"id": 1}, {"id": 2}, True),
        ({"pay.*": "ignored", "pay.a": "exact"}, {"a": 1}, {"a": 2}, True),
        ({"*": "exact", "pay.cities": "loose"}, {"cities": ["paris"]}, {"cities": ["Paris"]}, False),
    ],
)
def test_the_most_specific_rule_for_a_path_decides(rules, expected, found, differs):
    assert bool(diff_arguments(expected, found, rules, lenient=True)) == differs


def test_an_ignored_tool_is_unseen_but_keeps_its_step_number():
    assert diff(steps("a t b"), steps("t a b t"), ignore=["t"]) is None
    assert diff(steps("a"), steps("t b"), ignore=["t*"]) == "step 2: called b, expected a"


def test_an_extra_read_only_call_is_no_difference_but_a_missing_or_wrong_one_is():
    assert diff(steps("r a"), steps("s r a r"), read_only=["r", "s"]) is None
    assert diff(steps("r a"), steps("a"), read_only=["r"]) == "step 1: called a, expected r"
    wrong = [[ToolCall("r", {"id": 2})]]
    assert diff([[ToolCall("r", {"id": 1})]], wrong, read_only=["r"]) == "step 1: r.id is 2, expected 1"


@pytest.mark.parametrize(("given", "differs"), [({"unit": "kg"}, False), ({"unit": "lb"}, True), ({"n": True}, True)])
def test_an_argument_that_is_left_out_equals_its_schemas_default(given, differs):
    schema = {"properties": {"unit": {"default": "kg"}, "n": {"default": 1}}}
    assert [bool(diff_arguments(*sides, schema=schema)) for sides in (({}, given), (given, {}))] == [differs] * 2


def test_the_distance_counts_calls_and_wording_is_less_than_any():
    def distance(found):
        return tool_distance(
            [[ToolCall("a", {"note": "late delivery"})], *steps("b")], found, CallComparer(ToolRules(), {})
        )

    reworded = [ToolCall("a", {"note": "a late delivery"})]
    assert [distance([reworded, *steps("b")]), distance([reworded]), distance(steps("c"))] == [0.5, 25, 75]


amounts = st.lists(st.integers(0, 5), max_size=5)


@given(amounts, amounts)
@example([1, 2], [1, 0])  # taking the first or the exact fit strands the second call
def test_matching_pairs_as_many_calls_as_brute_force(old, new):
    comparer = CallComparer(ToolRules(arguments={"pay": {"tolerance": 1}}), {})
    expected, found = ([ToolCall("pay", {"sum": amount}) for amount in side] for side in (old, new))
    fewer, more = sorted((old, new), key=len)
    best = max(sum(abs(a - b) <= 1 for a, b in zip(fewer, order, strict=False)) for order in permutations(more))

    pairs = match_calls(expected, found, comparer)

    assert len(set(pairs.values())) == len(pairs) == best
    assert all(abs(new[made] - old[place]) <= 1 for made, place in pairs.items())
