from copy import deepcopy

import pytest

from tests.support.chats import TOOLS, says, system, user
from tracepin import codec
from tracepin.model.arm import Arm, Change
from tracepin.model.case import Case, Reference
from tracepin.model.suite import RecordedModel


def case(*messages, **request):
    return Case("t", {"model": "old", "messages": list(messages or [user()])} | request, Reference([], "Done."))


def arm(production=None, label="candidate", **change):
    return Arm(label, "main", production or Change(), Change(**change))


def test_an_unchanged_arm_sends_the_recording_without_its_delivery_options():
    recorded = case(temperature=0, tools=TOOLS, stream=True, n=3, store=True)
    assert arm().render(recorded) == ("main", {"model": "old", "messages": [user()], "temperature": 0, "tools": TOOLS})


def test_the_change_goes_on_top_of_production_and_leaves_the_case_alone():
    recorded = case(system("Old."), user(), seed=1, top_p=1)
    before = deepcopy(recorded)
    production = Change(model="live", system_prompt="Live.", parameters={"top_p": 0.5})
    candidate = arm(production, provider="other", model="new", append_prompt="More.", parameters={"seed": None})

    request = {"model": "new", "messages": [system("Live.\n\nMore."), user()], "top_p": 0.5}
    assert candidate.render(recorded) == ("other", request)
    old = RecordedModel(None, "old", None, 1, 0)
    assert (candidate.target(old), arm(production).target(old)) == (("other", "new"), ("main", "live"))
    assert recorded == before


@pytest.mark.parametrize(
    ("recorded", "change", "sent"),
    [
        ([], {"system_prompt": "New."}, [system("New.")]),
        ([], {"append_prompt": "More."}, [system("More.")]),
        ([system("Old.\n\nMore.")], {"append_prompt": "More."}, [system("Old.\n\nMore.")]),
        ([system([{"type": "text", "text": "Old."}])], {"append_prompt": "More."}, [system("Old.\n\nMore.")]),
        ([{"role": "developer", "content": "Old."}], {"system_prompt": ""}, [{"role": "developer", "content": ""}]),
        ([system(), says(), system()], {"system_prompt": "New."}, [system("New."), says(), system()]),
    ],
)
def test_a_prompt_change_touches_only_the_first_instructions(recorded, change, sent):
    assert arm(**change).render(case(*recorded, user()))[1]["messages"] == [*sent, user()]


def test_options_for_tools_go_with_the_last_tool():
    recorded = case(tools=TOOLS, tool_choice="auto", parallel_tool_calls=False)
    assert arm(tools=[]).render(recorded)[1].keys() == {"model", "messages"}


def test_an_accepted_case_outranks_only_the_baseline_that_it_replaced():
    accepted, replaced = case(), Change(model="live")
    accepted.supersedes = codec.fingerprint(replaced)
    assert arm(replaced).render(accepted)[1]["model"] == "old"
    assert arm(Change(model="later")).render(accepted)[1]["model"] == "later"


def test_the_fingerprint_follows_what_is_sent_and_not_the_label():
    arms = [arm(), arm(model="new"), arm(system_prompt=""), arm(tools=[]), arm(Change(model="live"))]
    assert len({each.fingerprint for each in arms}) == len(arms)
    assert arm(label="baseline").fingerprint == arm().fingerprint
