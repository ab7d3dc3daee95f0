import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracepin.checks.call_outlines import outlines
from tracepin.checks.tool_diff import CallComparer, diff_tools
from tracepin.model.chat import ToolCall
from tracepin.model.tool_rules import ToolRules
from tracepin_console.reports.pages.call_rows import Turn, aligned

BATCHES = st.lists(st.builds(ToolCall, st.sampled_from("abc"), st.integers(0, 1)), min_size=1, max_size=3)
SEQUENCES = st.lists(BATCHES, max_size=5)
STRICT = CallComparer(ToolRules(), {})
PAY = ToolCall("pay", {})


def weather(*cities):
    return [ToolCall("weather", {"city": city}) for city in cities]


def turn(recorded, made, comparer=STRICT, **more):
    return Turn(made, comparer, diff_tools(recorded, made, comparer), **more)


def marked(recorded, made, comparer=STRICT, **more):
    """Give the row, the kind and the call of each slot that is marked, with ! on the first difference."""
    slots = [slot for [slot] in aligned(recorded, [turn(recorded, made, comparer, **more)])]
    return [
        (row, slot.kind + "!" * slot.is_first_difference, slot.call)
        for row, slot in enumerate(slots)
        if slot.is_first_difference or not (slot.kind == "same" or slot.is_allowed)
    ]


@given(SEQUENCES, SEQUENCES, st.sampled_from(["strict", "unordered", "subset", "superset"]))
def test_rows_hold_every_call_once_and_mark_any_difference_once(recorded, made, match):
    comparer = CallComparer(ToolRules(match=match), {})
    replayed = turn(recorded, made, comparer)
    first, second = zip(*aligned(recorded, [Turn(recorded, comparer), replayed]) or [(None, None)], strict=True)
    assert [slot.call for slot in first if slot] == [call for batch in recorded for call in batch]
    shown = sorted((slot.step, id(slot.call)) for slot in second if slot.kind != "missing") if any(second) else []
    assert shown == sorted((step, id(call)) for step, batch in enumerate(made, 1) for call in batch)
    assert sum(slot.is_first_difference for slot in second if slot) == (replayed.difference is not None)


def test_of_parallel_calls_in_any_order_only_the_changed_one_is_marked():
    recorded, made = [weather("Paris", "Rome", "Oslo")], [weather("Oslo", "Roma", "Paris")]
    assert marked(recorded, made) == [(1, "changed!", *weather("Roma"))]


@pytest.mark.parametrize("dropped", range(3))
@pytest.mark.parametrize("later", [[], [[PAY]]])
def test_the_parallel_call_that_was_dropped_is_the_missing_one(dropped, later):
    batch = weather("Paris", "Rome", "Oslo")
    recorded, made = [batch, *later], [batch[:dropped] + batch[dropped + 1 :], *later]
    assert marked(recorded, made) == [(dropped, "missing!", batch[dropped])]
    assert batch[dropped].arguments["city"] in str(diff_tools(recorded, made, STRICT))


def test_a_changed_call_is_paired_with_the_nearest_when_another_was_dropped():
    recorded, made = [weather("Paris", "Rome")], [weather("Roma")]
    assert marked(recorded, made) == [(0, "missing", *weather("Paris")), (1, "changed!", *weather("Roma"))]
    assert str(diff_tools(recorded, made, STRICT)) == 'step 1: weather.city is "Roma", expected "Rome"'


def test_of_two_equal_calls_the_one_that_was_skipped_is_missing():
    recorded = [weather("Rome"), [PAY], weather("Rome")]
    assert marked(recorded, recorded[1:]) == [(0, "missing!", *weather("Rome"))]


def test_a_call_that_came_too_early_is_the_first_difference():
    assert marked([weather("Rome"), [PAY]], [[PAY], weather("Rome")]) == [(1, "same!", PAY)]


def test_what_the_rules_allow_is_not_marked():
    comparer = CallComparer(ToolRules(read_only=("weather",), arguments={"find.text": "loose"}), {})
    recorded = [[ToolCall("find", {"text": "red shoes"})], [PAY]]
    made = [[ToolCall("find", {"text": "shoes, red"})], weather("Rome"), [ToolCall("pay", {"tip": 2})]]
    assert marked(recorded, made, comparer) == [(2, "changed!", made[2][0])]


def test_a_turn_that_broke_off_did_not_skip_the_later_calls():
    assert marked([weather("Rome"), [PAY]], [weather("Rome")], broke_off=True) == []


def test_text_beside_a_step_comes_before_its_first_row():
    recorded, made = [weather("Paris", "Rome"), [PAY]], [weather("Rome", "Paris"), [PAY]]
    rows = aligned(recorded, [turn(recorded, made, interim_text=["Looking.", "Paying."])])
    assert [slot.said for [slot] in rows] == ["Looking.", "", "Paying."]


@pytest.mark.parametrize(
    ("made", "before", "after"),
    [
        ([weather("Paris", "Rome")], "weather + weather → pay", "weather + weather"),
        (
            [weather("Paris", "Roma"), [PAY]],
            'weather + weather(city: "Rome") → pay',
            'weather + weather(city: "Roma") → pay',
        ),
        ([weather("Rome"), [PAY]], 'weather({"city":"Paris"}) + weather → pay', "weather → pay"),
    ],
)
def test_an_outline_has_just_the_arguments_that_tell_two_turns_apart(made, before, after):
    assert outlines([weather("Paris", "Rome"), [PAY]], made, STRICT) == (before, after)


def test_an_outline_gives_a_list_whole_if_several_of_its_items_changed():
    old, new = ([[ToolCall("rate", {"ids": ids, "top": 1})]] for ids in ([1, 2], [0, 1, 2]))
    assert outlines(old, new, STRICT) == ("rate(ids: [1,2])", "rate(ids: [0,1,2])")
