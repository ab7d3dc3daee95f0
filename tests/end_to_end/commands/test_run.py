"""The main job in one process: is the verdict right, and does it say where and why?"""

import json
from collections import Counter

import pytest

from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model
from tracepin_console.demo.rail_desk import Desk


def spy(project):
    """The requests that the provider gets from now on, probes aside."""
    seen = []
    project.provider.intercept = lambda request: None if "connection test" in str(request) else seen.append(request)
    return seen


def test_an_unchanged_model_passes_and_every_call_is_counted(project):
    project.pin(80)
    ended = project.tracepin("run", "desk", "--model", "twin")
    served = project.provider.served
    assert ended.report["calls"] == {"candidate": served["twin"], "baseline": served["desk"], "judge": served["judge"]}
    assert (ended.report["verdict"], ended.report["cases"], ended.report["cases_replayed"]) == ("pass", 80, 80)
    assert set(ended.report["signals"]) == {"answer", "tools", "errors", "tokens"}
    assert "PASS: no regression" in ended.output


def test_a_skipped_check_is_blamed_on_tools_in_its_stratum_on_one_screen(project):
    project.pin(400, size=80)
    ended = project.tracepin("run", "desk", "--model", "hasty", expect=1)
    assert ended.regressed == {"tools": {"refund"}}
    screen = ended.output[ended.output.index("REGRESSION: tools in refund") :]
    assert "step 2: called issue_refund, expected check_fare_rules" in screen
    assert len(screen.splitlines()) <= 45


def test_wrong_facts_are_blamed_on_the_answer_with_the_judges_reason(project):
    project.provider.models["sloppy"] = Model(Desk(wrong_figure=0.9, only="luggage"))
    project.pin(80)
    ended = project.tracepin("run", "desk", "--model", "sloppy", expect=1)
    assert ended.regressed == {"answer": {"luggage"}}
    assert "The right figure is" in ended.output


def test_an_improvement_is_listed_beside_a_regression(project):
    project.provider.models["desk"] = Model(Desk(wrong_figure=0.6))
    project.provider.models["wordy"] = Model(Desk(wrong_figure=0, padding_words=60))
    project.pin(60, topic="luggage")
    ended = project.tracepin("run", "desk", "--model", "wordy", expect=1)
    assert set(ended.regressed) == {"tokens"}
    assert ended.report["signals"]["tokens"]["measures"]["output_tokens"]["candidate"] > 100
    assert "Better in the suite: answer improved in about" in ended.output


def test_a_slower_model_regresses_on_latency(project):
    project.provider.models["slow"] = Model(Desk(), latency_s=0.4)
    project.configure(policy={}, judge=False)
    project.pin(50, topic="luggage")
    ended = project.tracepin("run", "desk", "--model", "slow", expect=1)
    assert set(ended.regressed) == {"latency"}
    assert "answer" not in ended.report["signals"]


def test_cut_off_answers_regress_on_errors_alone(project):
    def terse(request, rng):
        return Desk()(request, rng) | ({"finish_reason": "length"} if rng.random() < 0.4 else {})

    project.provider.models["terse"] = Model(terse)
    project.pin(60, topic="luggage")
    ended = project.tracepin("run", "desk", "--model", "terse", expect=1)
    assert set(ended.regressed) == {"errors"}
    assert "cut off" in ended.output


def test_each_kind_of_change_reaches_the_candidate_and_not_the_baseline(project):
    project.configure(judge=False, policy={"signals": {"latency": "off", "tokens": "off"}})
    project.pin([each | {"temperature": 0.7, "top_p": 0.9} for each in rail_desk.conversations(50, topic="luggage")])
    (project.folder / "prompt.md").write_text("Be kind.", encoding="utf-8-sig")
    (project.folder / "tools.json").write_text(json.dumps(rail_desk.TOOLS[:1]))
    seen = spy(project)
    changes = ("--system-prompt", "prompt.md", "--append-prompt", "Be brief.", "--tools", "tools.json")
    project.tracepin("run", "desk", "--model", "twin", *changes, "--param", "temperature=0", "--param", "top_p=null")
    sent = {(r["model"], r["messages"][0]["content"], len(r["tools"]), r["temperature"], r.get("top_p")) for r in seen}
    assert sent == {("twin", "Be kind.\n\nBe brief.", 1, 0, None), ("desk", rail_desk.SYSTEM_PROMPT, 6, 0.7, 0.9)}


def test_a_pair_shares_a_fresh_seed_and_goes_in_either_order(project):
    project.configure(policy={"signals": dict.fromkeys(("answer", "latency", "tokens"), "off")}, judge=False)
    project.pin([each | {"seed": 7} for each in rail_desk.conversations(60, topic="luggage")])
    seen = spy(project)
    project.tracepin("run", "desk", "--model", "twin")
    by_seed = {}
    for request in seen:
        by_seed.setdefault(request["seed"], []).append(request["model"])
    assert set(map(tuple, by_seed.values())) == {("desk", "twin"), ("twin", "desk")}
    assert len(by_seed) == 60


def test_the_judge_sees_the_new_answer_first_or_second_and_never_equal_text(project):
    records = list(rail_desk.conversations(60, topic="luggage"))
    recorded = {each["messages"][1]["content"]: each["messages"][2] for each in records}
    new = {"role": "assistant", "content": "New."}
    project.provider.models["desk"] = Model(lambda request, _: recorded.get(request["messages"][1]["content"], new))
    project.provider.models["new"] = Model(lambda *_: new)
    project.provider.models["judge"] = Model(lambda *_: new | {"content": '{"verdict": "equivalent"}'})
    project.pin(records)
    seen = spy(project)
    project.tracepin("run", "desk", "--model", "new")
    asked = [json.loads(request["messages"][1]["content"]) for request in seen if request["model"] == "judge"]
    places = Counter((question["answer_a"] == "New.", question["answer_b"] == "New.") for question in asked)
    assert set(places) == {(True, False), (False, True)}
    assert places.total() == 60


def test_a_judge_that_slips_in_one_order_does_not_convict_a_rewording_of_a_verbatim_baseline(project):
    records = list(rail_desk.conversations(60, topic="luggage"))
    recorded = {each["messages"][1]["content"]: each["messages"][2] for each in records}
    new = {"role": "assistant", "content": "New."}

    def biased(request, _):
        is_second = json.loads(request["messages"][1]["content"])["answer_b"] == "New."
        return new | {"content": json.dumps({"verdict": "a_better" if is_second else "equivalent"})}

    project.provider.models["desk"] = Model(lambda request, _: recorded.get(request["messages"][1]["content"], new))
    project.provider.models |= {"new": Model(lambda *_: new), "judge": Model(biased)}
    project.pin(records)
    assert project.tracepin("run", "desk", "--model", "new").report["rounds"] > 1


def test_every_turn_of_a_long_conversation_replays(project):
    project.pin(10, turns=6)
    report = project.tracepin("run", "desk", "--model", "twin").report
    assert report["cases_replayed"] == 60


@pytest.mark.parametrize(("model", "code"), [("steady", 0), ("hasty", 1)])
def test_no_baseline_replays_once_and_disclaims_the_guarantee(project, model, code):
    project.provider.models["steady"] = Model(Desk(wrong_figure=0, extra_lookup=0))
    faithful = [each for each in rail_desk.conversations(60, topic="refund") if len(each["messages"]) == 9]
    project.pin(faithful)
    ended = project.tracepin("run", "desk", "--model", model, "--no-baseline", expect=code)
    assert (ended.report["calls"]["baseline"], ended.report["rounds"], ended.report["guaranteed"]) == (0, 1, False)
    assert "random variation can cause a false alarm" in ended.output
    measures = ended.report["signals"]["tokens"]["measures"]  # These traces have no usage, so only lengths compare.
    assert measures.keys() == {"output_tokens", "total_output_tokens"}


def test_with_no_config_the_usual_openai_variables_serve_and_the_baseline_judges(project):
    def desk_and_judge(request, rng):
        return (rail_desk.judge if "response_format" in request else Desk())(request, rng)

    project.provider.models["desk"] = Model(desk_and_judge)
    project.pin(50, topic="luggage")
    (project.folder / "tracepin.yaml").write_text("policy: {signals: {latency: off}}")
    project.env |= {"OPENAI_API_KEY": project.provider.key, "OPENAI_BASE_URL": project.provider.base_url}
    assert "The judge is the baseline's model, desk" in project.tracepin("run", "desk", "--model", "twin").output


def test_trace_text_cannot_steer_the_terminal(project):
    hostile = {"role": "assistant", "content": "\x1b[2J[bold red]你好 \ud83d\x00"}
    project.provider.models["odd"] = Model(lambda *_: hostile)
    project.pin(50, topic="luggage")
    ended = project.tracepin("run", "desk", "--model", "odd", expect=1)
    assert r"\x1b[2J[bold red]你好 \ud83d\x00" in ended.output
    assert ended.report["candidates"][0]["examples"][0]["found"] == hostile["content"]


def test_json_on_standard_output_is_one_document(project):
    project.pin(50, topic="luggage")
    command = project.spawn(["sh", "-c", '"$0" -m tracepin_console run desk --json - 2>/dev/null', project.python])
    assert json.loads(command.wait().output)["verdict"] == "pass"
