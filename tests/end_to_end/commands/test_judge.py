import json
import re
import signal

import pytest
from click.testing import CliRunner

from tests.support.project import KEY
from tracepin_console.cli import main
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model

TWIN = ("--model", "twin", "--smoke", "--json", "report.json")


@pytest.fixture
def tracepin(project, monkeypatch):
    """In this process, since these tests run many short commands."""
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("DESK_KEY", KEY)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def run(*words, expect=(0, 3)):
        ended = CliRunner().invoke(main, words, catch_exceptions=False)
        assert ended.exit_code in (expect if isinstance(expect, tuple) else (expect,)), ended.output
        return ended.output

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def notes(project, tracepin):
    """Of a run of the pinned suite."""
    project.pin(6)
    project.provider.models["other"] = Model(rail_desk.judge)

    def run(suite="desk", *words):
        tracepin("run", suite, *(words or TWIN[:2]), *TWIN[2:])
        return " ".join(json.loads((project.folder / "report.json").read_text())["notes"])

    return run


def test_another_judge_is_refused_until_it_is_accepted(project, tracepin, notes, database_url, monkeypatch):
    monkeypatch.setenv("TRACEPIN_DATABASE", project.env.setdefault("TRACEPIN_DATABASE", database_url))
    project.pin(6)
    notes()
    project.pin(6)  # the next version is held to it too
    project.configure(judge={"model": "other", "parameters": {"temperature": 0}})
    calls = project.provider.served.total()
    refusal = tracepin("run", "desk", *TWIN, expect=2)
    assert "the model was judge and is other; temperature was unset and is 0" in refusal
    assert "tracepin judge accept desk --reason" in refusal
    assert project.provider.served.total() == calls
    assert "desk refuses the configured judge" in tracepin("judge", "show")
    tracepin("judge", "accept", "desk", "--reason", "...", expect=2)
    tracepin("judge", "accept", "desk", "--reason", "cheaper")
    notes()
    assert "already" in tracepin("judge", "accept", "desk", "--reason", "again")
    history = tracepin("judge", "show", "desk")
    assert history.index("cheaper") < history.index("first used in run 1")
    assert "again" not in history


def test_what_is_no_change_of_judge(project, notes):
    project.configure(judge={"model": "judge", "parameters": {"temperature": 0, "seed": 1}})
    notes()
    project.config["providers"]["spare"] = dict(project.config["providers"]["main"])
    project.configure(judge={"model": "spare:judge", "parameters": {"seed": 1, "temperature": 0.0}})
    notes()
    project.configure(judge=False)
    assert "The judge is off" in notes()
    assert project.query("SELECT count(*) FROM judge_pins") == [(1,)]


def test_a_judge_that_follows_the_baseline_may_change_with_it_and_is_noted_when_under_test(project, notes):
    def both(request, rng):
        return (rail_desk.judge if "response_format" in request else rail_desk.Desk())(request, rng)

    project.provider.models |= {"desk": Model(both), "heir": Model(both), "alias": Model(both, served_as="heir")}
    project.configure(judge=True)
    assert "under test" not in notes()
    assert "also the model under test" in notes("desk", "--append-prompt", "Be kind.")
    project.configure(baseline={"model": "heir"})
    said = notes("desk", "--model", "alias")
    assert "also the model under test" in said
    assert "changed the judge" not in said


def test_a_silent_change_of_the_served_model_is_noted_until_it_is_accepted(project, tracepin, notes):
    assert "changed the judge" not in notes()
    project.provider.models["judge"].served_as = "judge-2"
    for _ in range(2):
        assert "judge was served by judge, and now by judge-2" in notes()
    assert "is served by judge-2" in tracepin("judge", "accept", "desk", "--reason", "calibrated")
    assert "changed the judge" not in notes()


def test_an_edited_rubric_needs_a_new_version(project, tracepin, notes):
    def write(version, criteria):
        (project.folder / "rubric.yaml").write_text(f"name: house\nversion: {version}\ncriteria: {criteria}\n")

    write(1, "Figures alone.")
    project.configure(judge={"model": "judge", "rubric": "rubric.yaml"})
    notes()
    write(1, "Tone too.")
    assert "raise the version" in tracepin("run", "desk", *TWIN, expect=2)
    assert "raise the version" in tracepin("judge", "accept", "desk", "--reason", "tone", expect=2)
    write(2, "Tone too.")
    assert "was house@1 and is house@2" in tracepin("run", "desk", *TWIN, expect=2)


def test_a_suite_file_holds_an_empty_database_to_its_judge(project, tracepin, notes):
    notes()
    tracepin("suite", "export", "desk", "desk.json")
    project.configure(database="sqlite:///ci.db", judge={"model": "other"})
    assert "tracepin judge accept desk.json --reason" in tracepin("run", "desk.json", *TWIN, expect=2)
    tracepin("suite", "import", "desk.json")
    tracepin("run", "desk", *TWIN, expect=2)
    tracepin("judge", "accept", "desk.json", "--reason", "cheaper")
    assert "pinned in its file" in tracepin("judge", "accept", "desk.file", "--reason", "cheaper", expect=2)
    project.configure(database="sqlite:///next-ci.db")
    notes("desk.json")
    project.configure(judge={"model": "judge"})
    tracepin("run", "desk.json", *TWIN, expect=2)


def test_a_file_with_no_judge_is_pinned_in_the_database(project, tracepin, notes):
    tracepin("suite", "export", "desk", "desk.json")
    notes("desk.json")
    project.configure(judge={"model": "other"})
    assert "tracepin judge accept desk.file --reason" in tracepin("run", "desk.json", *TWIN, expect=2)
    tracepin("judge", "accept", "desk.file", "--reason", "cheaper")
    notes("desk.json")


def ruling(choose):
    def reply(request, _):
        asked = json.loads(request["messages"][-1]["content"])
        return {"role": "assistant", "content": json.dumps({"verdict": choose(asked["answer_a"])})}

    return Model(reply, latency_s=0)


def test_calibrating_measures_a_judge_and_compares_it_with_the_last(project, tracepin, database_url, monkeypatch):
    monkeypatch.setenv("TRACEPIN_DATABASE", project.env.setdefault("TRACEPIN_DATABASE", database_url))
    project.provider.models["judge"] = ruling(lambda first: "a_better" if first == "Seat 12." else "b_better")
    project.provider.models["lazy"] = ruling(lambda _: "a_better")
    answers = ("Seat 12.", "Seat 13.")
    rows = [
        {"input": f"Booking {n}?", "output_1": answers[n % 2], "output_2": answers[1 - n % 2], "label": 1 + n % 2}
        for n in range(20)
    ]
    project.write_traces(rows, "pairs.jsonl")
    project.write_traces(reversed(rows), "reversed.jsonl")
    said = tracepin("judge", "calibrate", "pairs.jsonl", "--min-agreement", "0.9", expect=0)
    assert "100.0% (83.9% to 100.0%)" in said
    assert project.provider.served["judge"] == 40

    words = ("--model", "lazy", "--min-agreement", "0.9", "--json", "out.json")
    assert "worse" in tracepin("judge", "calibrate", "reversed.jsonl", *words, expect=1)
    result = json.loads((project.folder / "out.json").read_text())
    assert [result[name]["value"] for name in ("agreement", "kappa", "consistency")] == [0.5, 0, 0]
    assert (result["change"]["judge"]["model"], result["change"]["agreement"]["value"]) == ("judge", -0.5)
    assert "Seat" not in str(project.query("SELECT * FROM calibrations"))
    assert "reversed.jsonl" in tracepin("judge", "show")


def test_calibrating_redacts_what_it_sends(project, tracepin):
    asked = []
    judge = ruling(lambda _: "equivalent")
    project.provider.models["judge"] = Model(
        lambda *given: asked.append(str(given)) or judge.reply(*given), latency_s=0
    )
    pair = {
        "input": "I am someone@example.com",
        "output_1": "Sent to someone@example.com",
        "output_2": "No",
        "label": 1,
    }
    project.write_traces([pair], "pairs.jsonl")
    tracepin("judge", "calibrate", "pairs.jsonl", expect=0)
    [(in_question, in_answer)] = {tuple(re.findall(r"\w{7}@\w{7}\.com", question)) for question in asked}
    assert in_question == in_answer != "someone@example.com"


def test_recorded_verdicts_need_no_judge_and_others_do(project, tracepin):
    project.configure(judge=False)
    (project.folder / "p.csv").write_text("input,output_1,output_2,label,old winner,old winner_swapped\nq,x,y,1,1,2\n")
    assert "50.0%" in tracepin("judge", "calibrate", "p.csv", "--recorded", "old", expect=0)
    assert "give --model" in tracepin("judge", "calibrate", "p.csv", expect=2)
    assert "overwrite" in tracepin("judge", "calibrate", "p.csv", "--json", "./p.csv", expect=2)
    assert not project.provider.served
