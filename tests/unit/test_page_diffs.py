from hypothesis import given
from hypothesis import strategies as st

from tracepin.model.chat import ToolCall
from tracepin.model.replay import Difference
from tracepin_console.reports.pages.diffs import aligned, word_diff

TEXTS = st.text("ab 退款.\n", max_size=30)
SEQUENCES = st.lists(st.lists(st.builds(ToolCall, st.sampled_from("abc"), st.integers(0, 1)), min_size=1, max_size=2))


def test_words_and_chinese_characters_are_compared():
    assert word_diff("You get 12 euros.", "You get 13 euros.")[1:3] == [("del", "12 "), ("ins", "13 ")]
    assert word_diff("三天内退款", "七天内退款") == [("del", "三"), ("ins", "七"), ("same", "天内退款")]


@given(TEXTS, TEXTS)
def test_a_word_diff_loses_none_of_the_new_text(old, new):
    assert "".join(text for kind, text in word_diff(old, new) if kind != "del") == new


@given(SEQUENCES, SEQUENCES, SEQUENCES)
def test_aligned_rows_hold_every_call_once(recorded, one, other):
    rows = aligned(recorded, [(one, None), None, (other, None)])
    assert [number for number, _ in rows if number is not None] == list(range(sum(map(len, recorded))))
    for column, made in ((0, one), (2, other)):
        shown = [slots[column].step for _, slots in rows if slots[column] and slots[column].kind != "missing"]
        assert shown == [step for step, batch in enumerate(made, 1) for _ in batch]


def test_the_first_difference_is_the_diffs_own_and_not_a_tolerated_rewording():
    recorded = [[ToolCall("search", "red shoes")], [ToolCall("pay", 1)]]
    made = [[ToolCall("search", "shoes, red")], [ToolCall("pay", 2)]]
    rows = aligned(recorded, [(made, Difference(2, "is 2"))])
    assert [slots[0].is_first_difference for _, slots in rows] == [False, True]
