"""A suite whose production has moved on from its recordings."""

import pytest

from tracepin_console.demo import rail_desk


@pytest.fixture
def desk(folder):
    for name in ("desk", "mini"):
        folder.model(name, rail_desk.Desk(0, 0))
    folder.project.configure(judge=False)
    folder.project.pin(40, size=4, topic="luggage")
    folder.write("p.txt", rail_desk.SYSTEM_PROMPT)
    folder.commit()
    return folder


def asked(desk):
    cases = (request for request in desk.requests if "booking" in request["messages"][-1]["content"])
    return {
        (request["model"], request["messages"][0]["content"].removeprefix(rail_desk.SYSTEM_PROMPT)) for request in cases
    }


def test_an_accepted_model_and_template_reach_cases_that_are_drawn_later(desk):
    desk.write("p.txt", rail_desk.SYSTEM_PROMPT + " Be kind.")
    desk.tracepin("run", "desk", "--model", "mini", "--template", "p.txt", "--baseline-ref", "HEAD")
    desk.tracepin("accept", "1", "--reason", "Cheaper.", "--yes")
    desk.tracepin("suite", "export", "desk", "desk.json")
    assert "holds accepted changes" in desk.tracepin("suite", "export", "desk@1", "desk.json", expect=2).output
    later = [each | {"id": f"later-{each['id']}"} for each in rail_desk.conversations(9, topic="luggage", seed=5)]
    desk.tracepin("import", desk.project.write_traces(later).name)
    for words in (("refresh", "desk", "--share", "1"), ("pin", "desk", "--size", "20", "--seed", "5")):
        desk.tracepin(*words)
        desk.requests.clear()
        desk.tracepin("run", "desk", "--no-baseline")
        assert asked(desk) == {("mini", " Be kind.")}


@pytest.mark.parametrize("configured", [False, True])
def test_a_migration_runs_on_the_prompt_that_was_merged_since(desk, configured):
    desk.write("p.txt", rail_desk.SYSTEM_PROMPT + " Tier: {tier}.")
    desk.commit()
    desk.project.configure(baseline={"template": "p.txt"} if configured else {})
    words = (
        "run",
        "desk",
        "--model",
        "mini",
        *(() if configured else ("--template", "p.txt", "--baseline-ref", "HEAD")),
    )
    assert "give --var tier=VALUE" in desk.tracepin(*words, expect=2).output
    assert "the model changed, and the prompt did not" in desk.tracepin(*words, "--var", "tier=gold").output
    assert asked(desk) == {("desk", " Tier: gold."), ("mini", " Tier: gold.")}
