import pytest

from tests.support.chats import TOOLS, calls, cases_of, chat, result, says, system, trace_of, user
from tracepin.model.trace import turns_of
from tracepin.traces.traits import traits_of

LOOKED_UP = [user(), calls("find"), result("find")]


def call(history, response, **fields):
    return {"request": {"model": "desk", "tools": TOOLS, "messages": history}, "response": response} | fields


def recorded(*made):
    return {"id": "t", "calls": list(made)}


def test_each_answered_user_message_is_a_case_with_its_history():
    messages = [system(), says("Welcome."), *LOOKED_UP, says("Found."), user("Thanks"), says("Bye."), user("Wait")]
    first, second = cases_of(chat(*messages))
    assert (first.name, first.request["messages"], first.reference.answer) == ("t", messages[:3], "Found.")
    assert (second.name, second.request["messages"], second.reference.answer) == ("t#2", messages[:7], "Bye.")
    assert [len(case.reference.steps) for case in (first, second)] == [1, 0]


def test_parallel_results_are_put_in_the_order_of_their_calls():
    [case] = cases_of(chat(user(), calls("find", "pay"), result("pay"), result("find"), says()))
    assert [step.results for step in case.reference.steps] == [[result("find"), result("pay")]]


def test_a_call_id_may_be_used_again_later():
    [case] = cases_of(chat(*LOOKED_UP, calls("find"), result("find", "again"), says()))
    assert [step.results[0]["content"] for step in case.reference.steps] == ["ok", "again"]


@pytest.mark.parametrize("after", [[], [result("pay")]])
def test_a_turn_that_ends_on_a_tool_call_has_tools_and_no_answer(after):
    [case] = cases_of(chat(*LOOKED_UP, calls("pay"), *after))
    assert [[made.name for made in batch] for batch in case.reference.tool_sequence()] == [["find"], ["pay"]]
    assert case.reference.answer is None


@pytest.mark.parametrize(
    ("record", "gap", "replayable"),
    [
        (
            chat(user(), calls("ship"), result("ship"), says(), user(), says()),
            "the tool ship is called but not defined",
            ["t#2"],
        ),
        (chat(user(), says(), user(), result("find"), says()), "a tool result matches no call", ["t"]),
        (chat(user(), calls("find"), user(), says()), "a tool call has no result", ["t"]),
        (chat(user(), calls("find", "pay"), result("pay"), says()), "a tool call has no result", []),
        (recorded(call([user()], None)), "the response is missing", []),
        (recorded(call([], says())), "the history is missing", []),
    ],
)
def test_a_gap_blocks_only_the_cases_that_use_its_call(record, gap, replayable):
    assert trace_of(record).gaps == [gap]
    assert [case.name for case in cases_of(record)] == replayable


@pytest.mark.parametrize("failing", [0, 1])
def test_a_retried_call_marks_its_turn_and_adds_no_step_or_time(failing):
    made = [call([user()], calls("find"), latency_ms=10), call(LOOKED_UP, says(), latency_ms=20)]
    made.insert(failing, made[failing] | {"response": None, "error": "429", "latency_ms": 900})
    [turn] = turns_of(trace_of(recorded(*made)))
    assert (turn.had_failed_call, turn.gaps, len(turn.calls), turn.latency_ms) == (True, [], 2, 30)


def test_a_call_that_never_succeeded_is_no_case():
    assert cases_of(recorded(call([user()], None, error="500"))) == []


def test_interleaved_agents_are_chained_by_their_history():
    one, other = ([system(name), *LOOKED_UP] for name in ("one", "other"))
    made = [call(one[:2], one[2]), call(other[:2], other[2]), call(one, says("1")), call(other, says("2"))]
    cases = cases_of(recorded(*made))
    assert [(case.request["messages"], case.reference.answer) for case in cases] == [(one[:2], "1"), (other[:2], "2")]


def test_a_conversations_latency_serves_only_a_turn_that_is_all_of_it():
    assert cases_of(chat(latency_ms=50))[0].reference.latency_ms == 50
    assert cases_of(chat(user(), says(), user(), says(), latency_ms=50))[0].reference.latency_ms is None


@pytest.mark.parametrize(
    ("found", "answer", "erred", "refused"),
    [
        ("ValueError: no such seat", "Done.", True, False),
        ('{"error": "no such seat"}', "Done.", True, False),
        ('{"error": null}', "I can't wait to help.", False, False),
        ("ok", "Sorry, I can’t help with that.", False, True),
    ],
)
def test_errors_and_refusals_belong_to_their_own_turn(found, answer, erred, refused):
    record = chat(user(), calls("find"), result("find", found), says(answer), user(), says())
    traits = [traits_of(trace_of(record), turn) for turn in turns_of(trace_of(record))]
    assert [(each.erred, each.refused) for each in traits] == [(erred, refused), (False, False)]


def test_a_tool_that_is_called_with_other_punctuation_is_defined():
    assert trace_of(chat(user(), calls("fi.nd"), result("fi.nd"), says())).gaps == []
