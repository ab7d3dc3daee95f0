import json

import pytest

from tests.chats import calls, cases_of, chat, result, says, system, user
from tracepin.checks.rubric import DEFAULT_RUBRIC, Judge, read_judgement


def ask(found="seat 12", **parameters):
    [case] = cases_of(chat(system(), user("My seat?"), calls("find"), result("find", found), says("RECORDED")))
    judge = Judge("main", "judge", parameters, DEFAULT_RUBRIC)
    return judge.comparison(case, "one", "other", judge.room_bytes).request


def question(request):
    return json.loads(request["messages"][-1]["content"])


def test_the_judge_sees_the_tool_results_and_both_answers_but_not_which_was_recorded():
    asked = question(ask())
    assert [entry["text"] for entry in asked["conversation"]] == ["Be brief.", "My seat?", "", "seat 12"]
    assert asked["conversation"][2]["tool_calls"][0]["name"] == "find"
    assert list(asked.items())[1:] == [("answer_a", "one"), ("answer_b", "other")]
    assert "RECORDED" not in json.dumps(ask())


def test_a_huge_result_loses_its_middle_and_the_rest_stays_whole():
    _, asked, _, found = (entry["text"] for entry in question(ask(f"head{'x' * 10**6}tail"))["conversation"])
    assert (asked, found[:4], found[-4:]) == ("My seat?", "head", "tail")
    assert len(found) < 120_000


def test_a_judge_parameter_is_sent_and_a_null_removes_one():
    assert ask().keys() == {"model", "messages", "response_format"}
    assert ask(temperature=0, response_format=None).keys() == {"model", "messages", "temperature"}


@pytest.mark.parametrize(
    ("verdict", "shown_as", "outcome", "rank"),
    [
        ("a_better", "A", "better", -1),
        ("a_better", "B", "worse", 1),
        ("b_better", "A", "worse", 1),
        ("b_better", "B", "better", -1),
        ("equivalent", "A", "equivalent", 0),
        ("different", "B", "different", 1),
    ],
)
def test_a_verdict_is_read_from_the_side_of_the_replay(verdict, shown_as, outcome, rank):
    judgement = read_judgement(json.dumps({"verdict": verdict, "reason": "why"}), "", shown_as)
    assert (judgement.outcome, judgement.rank, judgement.reason) == (outcome, rank, "why")


@pytest.mark.parametrize(
    "reply", ['Sure:\n```json\n{"verdict": "different"}\n```', '{"reason": "cut \ud83d", "verdict": "different"}']
)
def test_a_judgement_is_found_in_an_untidy_reply(reply):
    assert read_judgement(reply, "", "A").outcome == "different"


@pytest.mark.parametrize("reply", ["", "A is better", "{}", '{"verdict": "maybe"}', '{"verdict": "equival'])
def test_an_unreadable_reply_is_no_judgement(reply):
    assert read_judgement(reply, "", "A") is None
