import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracepin.checks.causes.answers import answer_symptoms
from tracepin.checks.json_diff import differences
from tracepin.checks.text_diff import WORDS_AT_ONCE, differing_parts, segments
from tracepin_console.reports.pages.diffs import MAX_TEXT_LENGTH, pieces

TEXTS = st.text("ab 退款.\n", max_size=120)
FILLER = " ".join(f"word{number}" for number in range(300))


def changed(text, other):
    return [piece.text.strip() for piece in pieces(text, other) if piece.kind == "changed"]


def test_words_amounts_and_chinese_characters_are_marked_whole():
    assert changed("You get 12.50 euros by 2027-01-05.", "You get 12.75 euros by 2027-01-04.") == [
        "12.50",
        "2027-01-05",
    ]
    assert changed("七天内退款", "三天内退款") == ["七"]


@given(TEXTS, TEXTS)
def test_segments_and_pieces_lose_no_text(old, new):
    found = segments(old, new)
    assert ("".join(each.old for each in found), "".join(each.new for each in found)) == (old, new)
    assert "".join(piece.text for piece in pieces(new, old)) == new


@given(TEXTS, TEXTS, TEXTS, st.integers(12, 80))
def test_texts_that_differ_still_differ_once_they_are_cut(shared, old, new, max_chars):
    parts = differing_parts(shared + old, shared + new, max_chars)
    assert max(map(len, parts)) <= max_chars
    assert (parts[0] == parts[1]) == (old == new)


def test_a_harmless_first_difference_does_not_hide_a_later_one():
    old, new = differing_parts(f"Hello. {FILLER} You get 12. {FILLER}", f"Hi. {FILLER} You get 13. {FILLER}", 200)
    assert (old[:6], new[:3], "You get 12." in old, "You get 13." in new) == ("Hello.", "Hi.", True, True)


def test_differences_are_found_all_through_a_very_long_text():
    words = [f"w{number}" for number in range(10 * WORDS_AT_ONCE)]
    edited = ["first", *words[:20_000], *words[20_050:], "last"]
    shown = pieces(" ".join(edited), " ".join(words))
    assert [(each.kind, each.text.strip()) for each in shown if each.kind in ("changed", "gap")] == [
        ("changed", "first"),
        ("gap", ""),
        ("changed", "last"),
    ]
    assert sum(len(each.text) for each in shown) <= MAX_TEXT_LENGTH


def test_what_is_equal_is_folded_around_the_difference():
    shown = pieces(f"{FILLER} new {FILLER}", f"{FILLER} old {FILLER}")
    assert [piece.kind for piece in shown] == ["folded", "same", "changed", "same", "folded"]


def test_texts_with_little_in_common_have_no_marks():
    assert changed("I cannot help you with that.", "Your refund of 12 euros is on its way.") == []


def test_json_is_indented_as_written_and_the_order_of_its_keys_is_no_difference():
    text = '{"total": 1.10, "customer": "Emma Johnson", "lines": [{"id": 1, "count": 2}]}'
    other = json.dumps({"lines": [{"count": 3, "id": 1}], "customer": "Emma Johnson", "total": 1.5})
    assert "".join(piece.text for piece in pieces(text)).startswith('{\n  "total": 1.10,\n  "customer"')
    assert changed(text, other) == ["1.10", "2"]


@pytest.mark.parametrize("start", [FILLER + " ", "x" * 300])
def test_a_long_value_is_named_by_the_part_that_changed(start):
    [field] = differences({"body": start + "Rome"}, {"body": start + "Oslo"})
    found, expected = field.in_words().split(", expected ")
    assert ("Oslo" in found, "Rome" in expected) == (True, True)


def test_long_answers_that_only_open_alike_are_not_one_answer():
    one, other = (answer_symptoms("It is in Rome.", f"{FILLER} {end}", None)[0] for end in ("Oslo", "Paris"))
    assert one.family == other.family == "gives one answer to different questions"
    assert one.key != other.key
