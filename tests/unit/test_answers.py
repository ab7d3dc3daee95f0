import pytest

from tracepin.checks.answers import FRACTION, STRUCTURE, WHOLE, WORDING, answer_distance, labels_of
from tracepin.model.chat import Usage, read_usage


@pytest.mark.parametrize(
    ("expected", "found", "distance"),
    [
        ("Seat 12.", " Seat 12.\n", 0),
        ("Your seat is 12.", "It is seat 12.", WORDING),
        ('{"a": 1, "b": [true]}', '{"b":[true],"a":1.0}', 0),
        ('{"a": "billing", "n": 1}', '{"a": "Billing", "n": 2}', 2),
        ('{"a": true}', '{"a": 1}', STRUCTURE),
        ('{"a": 0.8, "b": 1.5}', '{"a": 0.9, "b": 2}', FRACTION),
        ('{"a": 0.8, "b": 1}', '{"a": 0.9, "b": 2}', 1),
        ('{"tags": ["a", "b"]}', '{"tags": ["b", "a"]}', WORDING),
        ('{"why": "It is late."}', '{"why": "The train is late."}', WORDING),
        ('{"why": ["It is late."]}', '{"why": ["It is late.", "It is full."]}', WORDING),
        ('{"why": "It is late."}', "{}", STRUCTURE),
        ('{"a": 1}', '```json\n{"a": 1}\n```', WHOLE),
        ('```json\n{"a": 1}\n```', '```\n{"a":1}\n```', 0),
        ('{"a": 1}', "I cannot say.", WHOLE),
        ("billing", "fraud", 1),
        ("Yes", "yes", WORDING),
        ("Paris", "It is Paris.", WORDING),
        ("42", "43", 1),
    ],
)
def test_only_prose_is_left_to_the_judge(expected, found, distance):
    assert answer_distance(expected, found) == answer_distance(found, expected) == distance


def test_an_enum_is_no_prose_though_it_has_several_words():
    sides, schema = ('{"a": "late train"}', '{"a": "lost bag"}'), {"properties": {"a": {"enum": ["late train"]}}}
    assert (answer_distance(*sides), answer_distance(*sides, schema)) == (WORDING, 1)


def test_labels_are_the_short_values_of_an_answer_whatever_their_place_in_a_list():
    answer = '{"tags": ["vip", "late"], "urgent": true, "score": 0.9, "why": "The passenger has lost a bag."}'
    assert labels_of(answer) == {("tags", "vip"), ("tags", "late"), ("urgent", "true")}
    assert (labels_of("fraud"), labels_of("It is fraud.")) == ({("", "fraud")}, set())


@pytest.mark.parametrize(
    ("more", "usage"),
    [
        ({"total_tokens": 110}, Usage(100, 10)),
        ({"total_tokens": 610}, Usage(100, 510, 0, 500)),
        ({"total_tokens": 610, "completion_tokens_details": {"reasoning_tokens": 500}}, Usage(100, 510, 0, 500)),
        ({"total_tokens": 190, "prompt_tokens_details": {"cached_tokens": 80}}, Usage(100, 10, 80)),
    ],
)
def test_thinking_that_shows_only_in_the_total_counts_as_output(more, usage):
    assert read_usage({"prompt_tokens": 100, "completion_tokens": 10} | more) == usage
