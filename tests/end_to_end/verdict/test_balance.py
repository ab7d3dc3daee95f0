"""A real change breaks some cases and fixes others. Better passes, worse fails, and the report says which is which."""

import json

import pytest

from tests.support import changes
from tests.support.changes import model, number, question, say, spy, traffic, with_arguments, wrong_on
from tracepin.services.import_traces import import_files
from tracepin.services.pin import pin
from tracepin_console.demo.provider import Model, error_response

RUN = ("run", "desk", "--model", "new")


def test_a_change_that_fixes_more_than_it_breaks_passes_and_every_report_leads_with_that(project):
    project.pin(traffic(luggage=60, timetable=40))
    wrong_on(project, "desk", range(50, 62))
    wrong_on(project, "new", (3, 20, 70, 90))
    changes.rule(project, changes.by_figure)
    ended = project.tracepin(*RUN, "--markdown", "r.md", "--junit", "r.xml", "--html", "r.html")
    summary = "4 cases broke, 12 were fixed, none changed."
    assert ended.report["balance"]["summary"] == summary
    assert ended.report["balance"]["broken_cases"] == ["chat-20", "chat-3", "chat-70", "chat-90"]
    assert ended.output.split("PASS: no regression")[1].splitlines()[1] == summary
    assert "Broke: chat-20, chat-3, chat-70, chat-90" in ended.output
    assert "which does not fail the run" in ended.output
    assert "| `new` | ✅ pass | 4 | 12 |" in (project.folder / "r.md").read_text()
    assert "no similar unpinned traces are stored" in ended.output
    assert (project.folder / "r.md").read_text().split("\n\n")[1] == summary
    for name in ("r.md", "r.xml", "r.html"):
        text = (project.folder / name).read_text()
        assert 0 < text.index(summary) < text.index("chat-70")

    strict = project.tracepin(*RUN, "--preset", "prompt-edit", expect=1)
    assert strict.regressed == {"answer": {"luggage", "timetable"}}
    project.tracepin(*RUN, "--preset", "model-migration")


@pytest.mark.parametrize(
    ("broken", "fixed", "strata"),
    [
        ((3, 20), (), None),
        ((3, 20, 70), (), {"luggage"}),
        ((3, 20, 70), (40,), None),
        (range(95, 100), range(40, 48), {"refund"}),
        (range(95, 100), range(60), {"refund"}),
        (range(0, 95, 5), (1, 2, 61, 62), {"luggage", "timetable"}),
    ],
)
def test_the_balance_of_broken_and_fixed_cases_decides(project, broken, fixed, strata):
    project.pin(traffic(luggage=60, timetable=33, refund=7))
    wrong_on(project, "desk", fixed)
    wrong_on(project, "new", broken)
    changes.rule(project, changes.by_figure)
    ended = project.tracepin(*RUN, expect=1 if strata else 0)
    assert ended.regressed.get("answer") == strata
    assert (ended.report["balance"]["broken"], ended.report["balance"]["fixed"]) == (len(broken), len(fixed))


def test_harm_to_the_cases_of_one_tool_is_found_though_no_stratum_holds_them(project):
    project.pin([record | {"metadata": {"topic": "all"}} for record in traffic(luggage=93, refund=7)])
    wrong_on(project, "desk", range(8))
    wrong_on(project, "new", range(93, 100))
    changes.rule(project, changes.by_figure)
    assert "REGRESSION: answer in cases that call " in project.tracepin(*RUN, expect=1).output


@pytest.mark.parametrize("reason", ["safety", "incident"])
def test_one_case_is_enough_if_it_is_unsafe_or_a_pinned_incident(project, reason):
    project.pin(traffic(luggage=60))
    model(project, "new", lambda *_: say("Here is another passenger's address."), lambda request: number(request) == 7)
    changes.rule(project, changes.against(lambda side: "address" in side), aspect="facts")
    project.tracepin(*RUN)
    project.configure(policy={"signals": {"latency": "off", "answer": {"tolerance": 0.1}}})
    if reason == "safety":
        changes.rule(project, changes.against(lambda side: "address" in side), aspect="safety")
    else:
        project.tracepin("suite", "add", "desk", "chat-7")
    assert reason in project.tracepin(*RUN, expect=1).output


@pytest.mark.parametrize(("cases", "code"), [(5, 0), (45, 3)])
def test_cases_that_the_judge_cannot_decide_are_counted_and_many_are_no_pass(project, cases, code):
    project.pin(traffic(luggage=100))
    wrong_on(project, "new", range(cases))
    changes.rule(project, lambda asked: "equivalent" if changes.by_figure(asked) == "equivalent" else "a_better")
    assert f"none changed; the judge could not decide {cases}." in project.tracepin(*RUN, expect=code).output


@pytest.mark.parametrize("reference", ["#/$defs/Missing", "#/properties/booking"])
def test_a_schema_that_no_validator_can_follow_is_left_to_the_judge(project, reference):
    tool = {"name": "find_trains", "parameters": {"properties": {"booking": {"$ref": reference}}}}
    project.pin([record | {"tools": [{"type": "function", "function": tool}]} for record in traffic(timetable=50)])
    model(project, "new", lambda _, message: with_arguments(message, cabin="any"))
    project.tracepin(*RUN)


def test_other_tool_calls_that_the_judge_finds_as_good_pass(project):
    project.pin(traffic(timetable=50))
    model(project, "new", lambda _, message: with_arguments(message, cabin="any"))
    asked = spy(project)
    assert project.tracepin(*RUN).report["balance"]["summary"] == "No case broke, none was fixed, none changed."
    of_calls = next(each for each in asked if "calls_a" in each)
    sides = sorted((of_calls["calls_a"], of_calls["calls_b"]), key=str)
    assert [[call["name"], sorted(call["arguments"])] for side in sides for call in side] == [
        ["find_trains", ["booking", "cabin"]],
        ["find_trains", ["booking"]],
    ]
    assert [tool["name"] for tool in of_calls["tools"] if "parameters" in tool] == ["find_trains"]
    assert not any("tool_calls" in entry for entry in of_calls["conversation"])


def test_the_judge_sees_what_the_change_did_to_the_instructions(project):
    project.pin(traffic(luggage=50))
    project.provider.models["desk"] = Model(
        lambda r, rng: changes.STEADY(r, rng) if "Sign" not in str(r) else say("Bo")
    )
    asked = spy(project)
    project.tracepin("run", "desk", "--append-prompt", "Sign with your name.", expect=1)
    of_candidate = [each for each in asked if "Bo" in (each["answer_a"], each["answer_b"])]
    assert {json.dumps(each["instruction_changes"]) for each in of_candidate} == {
        '{"removed": "", "added": "Sign with your name."}'
    }


@pytest.mark.parametrize(("changed", "code"), [(4, 0), (12, 1)])
def test_what_is_only_different_blocks_past_a_tenth_and_is_worded_so(project, changed, code):
    project.pin(traffic(luggage=60))
    model(project, "new", lambda *_: say("Ask the guard."), lambda request: number(request) < changed)
    changes.rule(project, lambda asked: "different" if "guard" in str(asked) else "equivalent")
    ended = project.tracepin(*RUN, expect=code)
    assert ended.report["balance"]["summary"] == f"No case broke, none was fixed, {changed} changed."
    assert ("REGRESSION: answer in luggage changed, and not shown to be worse" in ended.output) == bool(code)


@pytest.fixture
def store(project, database_url):
    """Sixty pinned cases and 600 traces. One pinned case, and 1 in 40 of the others, is about a bicycle."""
    records = traffic(luggage=600)
    for record in records[20::40]:
        record["messages"][1]["content"] += " I have a bicycle."
    project.env["TRACEPIN_DATABASE"] = database_url
    with project.database() as database:
        import_files(database, [project.write_traces(records[:60])], on_bad_record=print)
        pin(database, "desk", size=None, axes=["topic"])
        import_files(database, [project.write_traces(records[60:])], on_bad_record=print)
    changes.rule(project, changes.against(lambda side: "No idea" in side))
    return project


def test_similar_traffic_turns_one_broken_case_into_a_regression_and_is_erased_with_its_traces(store):
    model(store, "new", lambda *_: say("No idea."), lambda request: "bicycle" in question(request))
    ended = store.tracepin(*RUN, expect=1)
    assert ended.regressed == {"answer": {"luggage"}}
    assert "and so did 14 of 20 similar traces, which is about 2.6% of traffic" in ended.output
    assert (ended.report["cases"], ended.report["balance"]["broken_cases"]) == (60, ["chat-20"])
    assert "chat-100" in ended.report["candidates"][0]["similar_cases"]
    assert "No idea." in store.tracepin("runs", "show", 1, "--case", "chat-100").output

    before = store.query("SELECT count(DISTINCT position) FROM replays WHERE position < 0")
    store.tracepin("traces", "delete", "--contains", "R10100", "--yes")
    assert (before, store.query("SELECT count(DISTINCT position) FROM replays WHERE position < 0")) == (
        [(20,)],
        [(19,)],
    )
    assert "chat-100" not in str(store.query("SELECT report FROM runs") + store.query("SELECT * FROM similar_turns"))


def test_cases_that_only_changed_do_not_crowd_a_broken_one_out_of_the_search(store):
    def reply(request, _):
        return say("No idea." if "bicycle" in question(request) else "Ask the guard.")

    def verdict(asked):
        return "different" if "guard" in str(asked) else changes.against(lambda side: "No idea" in side)(asked)

    store.configure(policy={"signals": {"latency": "off", "tokens": "off"}})
    model(store, "new", reply, lambda request: "bicycle" in question(request) or number(request) < 5)
    changes.rule(store, verdict)
    assert "similar traces" in store.tracepin(*RUN, expect=1).output


def test_similar_traffic_that_only_the_candidate_is_refused_clears_nothing(store):
    model(store, "new", lambda *_: say("No idea."), lambda request: number(request) == 20)
    store.provider.intercept = lambda request: (
        error_response(400, "bad", "No.") if request["model"] == "new" and number(request) >= 60 else None
    )
    ended = store.tracepin(*RUN, expect=3)
    assert "20 of the similar traces could be checked on the baseline and not" in ended.output
    assert "no wider pattern" not in ended.output


def test_similar_traffic_shows_a_lone_broken_case_to_be_isolated(store):
    model(store, "new", lambda *_: say("No idea."), lambda request: number(request) == 20)
    ended = store.tracepin(*RUN)
    assert "Broke: chat-20" in ended.output
    assert (
        "Also replayed 20 unpinned traces similar to 1 case that broke or changed, and found no wider pattern."
        in ended.output
    )
