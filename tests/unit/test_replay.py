import asyncio
import json

import pytest

from tracepin.checks.tool_diff import CallComparer, diff_tools
from tracepin.model.case import Case, Reference, Step
from tracepin.model.chat import Reply, Usage
from tracepin.model.tool_rules import ToolRules
from tracepin_workers.replay.model_replay import replay

REQUEST = {"model": "m", "messages": [{"role": "user", "content": "Refund R1."}], "tools": [{"type": "function"}]}


def calls(*names, booking="R1"):
    function = {"arguments": json.dumps({"booking": booking})}
    made = [{"id": f"{name}-{booking}", "type": "function", "function": function | {"name": name}} for name in names]
    return {"role": "assistant", "content": None, "tool_calls": made}


def says(text):
    return {"role": "assistant", "content": text}


def step(*names, **more):
    return Step(calls(*names), [{"role": "tool", "tool_call_id": "old", "content": f"from {n}"} for n in names], **more)


REFUND = Reference([step("look"), step("check"), step("refund")], "Done.")


class Script:
    """An arm that says these things in turn, and keeps what it was asked."""

    def __init__(self, *said, reference=REFUND, request=REQUEST, unrecorded="rejoin", **rules):
        self.requests, self._said = [], iter(said)
        comparer = CallComparer(ToolRules(**rules), {})
        self.transcript = asyncio.run(replay(request, Case("one", request, reference), comparer, self._ask, unrecorded))
        self.difference = diff_tools(reference.tool_sequence(), self.transcript.tools, comparer)

    async def _ask(self, request):
        self.requests.append(request)
        said = next(self._said)
        return said if isinstance(said, Reply) else Reply(said, usage=Usage(10, 2))

    @property
    def results(self):
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]


def test_a_faithful_arm_gets_the_recorded_results_under_its_own_ids():
    script = Script(calls("look"), calls("check"), calls("refund"), says("Sent."))
    assert script.results == ["from look", "from check", "from refund"]
    assert script.requests[1]["messages"][-1]["tool_call_id"] == "look-R1"
    assert (script.transcript.answer, script.transcript.rejoined, script.difference) == ("Sent.", False, None)
    assert script.transcript.usage == Usage(40, 8)


def test_calls_in_another_order_are_answered_without_rejoining_and_still_differ():
    script = Script(calls("check"), calls("look"), calls("refund"), says("Sent."))
    assert script.results == ["from check", "from look", "from refund"]
    assert not script.transcript.rejoined
    assert str(script.difference) == "step 1: called check, expected look"


def test_the_next_recorded_step_takes_the_place_of_an_unknown_call():
    script = Script(calls("look", booking="R2"), calls("check"), calls("refund"), says("Sent."))
    assert script.results == ["from look", "from check", "from refund"]
    assert "R2" not in json.dumps(script.requests[-1])
    assert script.transcript.rejoined
    assert script.difference.field == "look.booking"


def test_only_the_unknown_call_of_a_batch_is_replaced():
    script = Script(calls("look", "browse"), calls("refund"), calls("refund"), says("Sent."))
    assert [call["function"]["name"] for call in script.requests[-1]["messages"][1]["tool_calls"]] == ["look", "check"]


def test_an_added_step_does_not_hide_the_recorded_step_that_follows_it():
    script = Script(calls("look"), calls("check"), calls("back_up"), calls("refund"), says("Sent."))
    assert [call.name for [call] in script.transcript.tools] == ["look", "check", "back_up", "refund"]
    assert script.results[-2:] == ["No result is available for this call. Carry on without it.", "from refund"]
    assert (script.transcript.rejoined, len(script.requests)) == (False, 5)


def test_a_call_in_place_of_the_recorded_step_is_rejoined_and_the_trial_reply_is_not_counted():
    script = Script(calls("look"), calls("check"), calls("cancel"), says("Failed."), says("Sent."))
    assert script.results == ["from look", "from check", "from refund"]
    assert (script.transcript.answer, script.transcript.rejoined) == ("Sent.", True)
    assert script.transcript.usage == Usage(40, 8)


def test_with_no_step_left_the_arm_is_asked_for_its_answer():
    script = Script(calls("look"), calls("browse"), says("Sent."), reference=Reference([step("look")], "Done."))
    assert [request.get("tool_choice") for request in script.requests] == [None, None, "none"]
    assert script.requests[2]["messages"] == script.requests[1]["messages"]
    assert script.transcript.answer == "Sent."


def test_an_early_answer_ends_the_replay():
    script = Script(calls("look"), says("No."))
    assert (script.transcript.answer, str(script.difference)) == ("No.", "step 2: never called check")


def test_a_turn_recorded_as_ending_on_a_tool_call_ends_there():
    reference = Reference([step("look"), Step(calls("hand_over", "log"), [])], None)
    script = Script(calls("look"), calls("log"), calls("hand_over"), reference=reference)
    assert (script.transcript.answer, script.transcript.error, script.difference) == (None, None, None)


def test_a_forced_tool_choice_holds_only_where_it_was_recorded():
    reference = Reference([step("look", next_tool_choice="required"), step("check")], "Done.")
    request = REQUEST | {"tool_choice": "required"}
    script = Script(calls("look"), calls("check"), says("Sent."), reference=reference, request=request)
    assert [each.get("tool_choice") for each in script.requests] == ["required", "required", None]


@pytest.mark.parametrize("rules", [{"ignore": ["browse"]}, {"read_only": ["browse"]}, {"match": "superset"}])
def test_an_allowed_extra_call_does_not_use_up_a_step(rules):
    script = Script(calls("look"), calls("check"), calls("browse"), calls("refund"), says("Sent."), **rules)
    assert script.results[-1] == "from refund"
    assert script.difference is None


BROKEN = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "look", "arguments": '{"booking": '}}]}


@pytest.mark.parametrize(
    ("said", "error"),
    [
        ([BROKEN], "arguments of look"),
        ([Reply(says("Your refund is"), finish_reason="length")], "cut off"),
        ([Reply(says(""), error="the context overflowed")], "overflowed"),
        ([calls("look")] * 20, "never answered"),
        ([calls("browse")] * 20, "never answered"),
    ],
)
def test_what_the_arm_itself_causes_is_an_error(said, error):
    assert error in Script(*said).transcript.error


def test_a_cut_off_answer_is_no_error_where_the_recording_was_cut_off_too():
    script = Script(Reply(says("Your"), finish_reason="length"), reference=Reference([], "Your", cut_off=True))
    assert script.transcript.error is None


def test_an_unknown_call_can_stop_the_replay_or_get_an_error():
    stopped = Script(calls("look"), calls("browse"), unrecorded="stop").transcript
    assert (stopped.stopped, stopped.answer, stopped.error) == (True, None, None)
    told = Script(calls("browse"), calls("look"), says("Sent."), unrecorded="error")
    assert told.results == ["No result is available for this call. Carry on without it.", "from look"]
