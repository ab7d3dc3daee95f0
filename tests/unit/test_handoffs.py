import asyncio

import pytest

from tests.support.chats import TOOLS, calls, cases_of, result, says, system, user
from tracepin.checks.tool_diff import CallComparer
from tracepin.model.arm import Arm, Change
from tracepin.model.chat import Reply
from tracepin.model.tool_rules import ToolRules
from tracepin.model.trace import turns_of
from tracepin.traces.formats import read_trace
from tracepin_workers.replay.model_replay import replay

DESCRIPTION = "Handoff to the Billing agent to handle the request. "
HANDED = [user(), calls("escalate"), result("escalate", '{"assistant": "Billing"}')]


def record(history=HANDED, description="Escalates.", name="escalate"):
    """A triage agent calls a tool, and then a billing agent with this history pays and answers."""
    handoff = {"type": "function", "function": {"name": name, "description": description, "parameters": {}}}
    triage = {"model": "small", "tools": [handoff], "messages": [system("Triage."), user()]}
    billing = {"model": "large", "tools": TOOLS, "messages": [system("Billing."), *history]}
    paid = billing | {"messages": [*billing["messages"], calls("pay"), result("pay")]}
    made = [(triage, calls(name)), (billing, calls("pay")), (paid, says())]
    return {"id": "t", "calls": [{"request": request, "response": response} for request, response in made]}


@pytest.mark.parametrize(
    "trace", [record(), record([user()], DESCRIPTION), record([says("So far: Hello")], DESCRIPTION)]
)
def test_a_handoff_is_a_step_of_one_case_even_with_a_filtered_history(trace):
    [case] = cases_of(trace)
    assert [call.name for [call] in case.reference.tool_sequence()] == ["escalate", "pay"]
    assert (case.reference.answer, case.inner, case.framework_tools) == ("Done.", False, {"escalate"})


def test_a_tool_that_is_only_named_like_a_handoff_is_none():
    name = "transfer_to_account"
    cases = cases_of(record([user(), calls(name), result(name)], name=name))
    assert [case.framework_tools for case in cases] == [set(), set()]


def test_another_question_is_not_joined_to_a_handoff_that_led_nowhere():
    assert len(cases_of(record([user("Something else")], DESCRIPTION))) == 2


def test_a_trace_that_was_stored_as_two_turns_keeps_them():
    assert len(turns_of(read_trace(record()))) == 2


def test_a_failed_call_after_a_handoff_is_retried_within_the_turn():
    trace = record()
    trace["calls"].insert(1, trace["calls"][1] | {"response": None, "error": "429"})
    assert len(cases_of(trace)) == 1


@pytest.mark.parametrize("first", ["escalate", "elsewhere"])
def test_a_model_goes_on_after_a_handoff_with_the_next_agents_request(first):
    [case], sent, said = cases_of(record()), [], iter([calls(first), calls("pay"), says()])
    arm = Arm("new", "main", Change(), Change(model="new", system_prompt="Sort."))

    async def ask(request):
        sent.append(request)
        return Reply(next(said))

    comparer = CallComparer(ToolRules(), {})
    transcript = asyncio.run(replay(arm.render(case)[1], arm.render_handoffs(case), comparer, ask))
    assert (transcript.answer, transcript.rejoined) == ("Done.", first != "escalate")
    assert sent[0]["messages"][0] == system("Sort.")
    assert sent[1:] == [call["request"] | {"model": "new"} for call in record()["calls"][1:]]
