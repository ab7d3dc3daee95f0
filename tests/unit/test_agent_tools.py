import pytest

from tests.unit.test_replay import REFUND
from tracepin.checks.tool_diff import CallComparer, diff_tools
from tracepin.model.case import Case
from tracepin.model.chat import ToolCall
from tracepin.model.tool_rules import ToolRules
from tracepin_workers.agents.tools import AgentTools

COMPARER = CallComparer(ToolRules(), {})
CASE = Case("refund", {}, REFUND)


@pytest.mark.parametrize(
    ("unrecorded", "live", "reply"),
    [("stop", [], "stop"), ("error", [], "error"), ("rejoin", [], "text"), ("stop", ["look"], "live")],
)
def test_the_user_chooses_what_a_call_with_no_recorded_result_gets(unrecorded, live, reply):
    tools = AgentTools(CASE, COMPARER, live, unrecorded)
    assert list(tools.answer(ToolCall("look", {"booking": "R2"}), {})) == [reply]
    assert list(tools.answer(ToolCall("check", {"booking": "R1"}), {})) == ["stop" if reply == "stop" else "text"]


def test_a_live_tool_is_still_answered_from_the_recording_where_it_can_be():
    assert AgentTools(CASE, COMPARER, ["look"], "stop").answer(ToolCall("look", {"booking": "R1"}), {}) == {
        "text": "from look"
    }


def test_a_default_that_the_change_alters_is_a_difference():
    def made(arguments, default):
        tools = AgentTools(CASE, COMPARER, [], "stop", baseline_defaults={"look": {"cents": 500}})
        tools.answer(ToolCall("look", {"booking": "R1"} | arguments), {"cents": default})
        return tools.sequence[0][0].arguments

    assert made({}, 50_000) == {"booking": "R1", "cents": 50_000}
    assert made({}, 500) == made({"cents": 500}, 50_000) == {"booking": "R1"}


def test_a_default_that_a_framework_fills_in_or_leaves_out_is_no_difference():
    tools = AgentTools(CASE, COMPARER, [], "stop")
    tools.answer(ToolCall("look", {"booking": "R1", "deep": False}), {"deep": False})
    tools.answer(ToolCall("check", {}), {"booking": "R1"})
    tools.answer(ToolCall("refund", {"booking": "R1", "twice": True}), {"twice": False})
    assert diff_tools(REFUND.tool_sequence(), tools.sequence, COMPARER).field == "refund.twice"
