"""Living with verdicts: accepting, comparing, the short loop, presets and looking back."""

import re
import subprocess

import pytest

from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model
from tracepin_console.demo.rail_desk import Desk

HASTY = ("run", "desk", "--model", "hasty")


@pytest.fixture
def project(project):
    project.provider.models["hasty"] = Model(Desk(skipped_check=1))
    project.skip_ramp()
    project.pin(400, size=60)
    return project


def test_an_accepted_change_passes_and_is_then_the_baseline(project):
    project.provider.models["old"] = project.provider.models["desk"]
    project.tracepin(*HASTY, expect=1)
    accept = ("accept", 1, "--reason", "The check moved into issue_refund.")
    assert re.search(r"check_fare_rules +\d+ +0 +coverage lost", project.tracepin(*accept, expect=2).output)
    assert "would need --yes" in project.tracepin("accept", 1, "--dry-run").output
    assert "desk@2" in project.tracepin(*accept, "--yes").output
    assert "the tool check_fare_rules" in project.tracepin("suite", "show", "desk").output
    del project.provider.models["desk"]
    report = project.tracepin(*HASTY).report
    assert (report["suite_version"], report["baseline"]["label"]) == (2, "hasty")
    project.configure(judge=False)  # A judge would find the old calls better.
    assert project.tracepin("run", "desk", "--model", "old", expect=1).regressed["tools"] == {"refund"}
    assert "REGRESSION: tools in refund" in project.tracepin("runs", "show", 1).output
    assert "The check moved into issue_refund." in project.tracepin("runs", "show", 2).output


def test_accepting_a_stratum_leaves_the_others_guarded(project):
    project.provider.models["hasty"] = Model(Desk(skipped_check=1, wrong_figure=1))
    project.tracepin(*HASTY, expect=1)
    project.tracepin("accept", 1, "--stratum", "refund", "--reason", "Intended.", "--yes")
    regressed = project.tracepin(*HASTY, expect=1).regressed
    assert "tools" not in regressed
    assert "luggage" in regressed["answer"]
    assert "refund" not in regressed["answer"]


def test_an_accepted_prompt_outranks_the_configured_baseline_and_is_not_appended_twice(project):
    (project.folder / "live.md").write_text("The live prompt.")
    project.configure(baseline={"system_prompt": "live.md"})
    change = ("run", "desk", "--append-prompt", rail_desk.HASTY_INSTRUCTION)
    project.tracepin(*change, expect=1)
    project.tracepin("accept", 1, "--reason", "Intended.", "--yes")
    prompts = set()
    project.provider.intercept = lambda request: prompts.add((request["model"], request["messages"][0]["content"]))
    project.tracepin(*change)
    expected = f"The live prompt.\n\n{rail_desk.HASTY_INSTRUCTION}"
    assert {prompt for model, prompt in prompts if model == "desk"} == {expected}


def test_an_accepted_model_is_the_one_that_is_priced_and_named(project):
    project.configure(
        baseline={"model": "desk"}, prices={name: {"input": 1, "output": 1} for name in ("desk", "judge")}
    )
    project.tracepin("run", "desk", "--model", "twin")
    project.tracepin("accept", 1, "--reason", "Intended.", "--yes")
    assert "price for twin" in project.tracepin("run", "desk", "--model", "desk", "--max-cost", 1, expect=2).output
    assert project.tracepin("run", "desk", "--model", "desk").report["baseline"]["label"] == "twin"


def test_accepting_an_older_run_does_not_undo_a_later_accept(project):
    for options in (("--model", "twin"), ("--append-prompt", "Smile.")):
        project.tracepin("run", "desk", *options)
    project.tracepin("accept", 1, "--reason", "Intended.", "--yes")
    assert "has changed since run 2" in project.tracepin("accept", 2, "--reason", "Too.", expect=2).output


def test_several_models_share_the_baseline_and_end_in_a_table(project):
    ended = project.tracepin("run", "desk", "--model", "twin", "--model", "hasty", expect=1)
    assert [(own["arm"]["label"], own["verdict"]) for own in ended.report["candidates"]] == [
        ("twin", "pass"),
        ("hasty", "regression"),
    ]
    by_arm = project.query("SELECT arm, count(*) FROM replays WHERE purpose = 'screen' GROUP BY arm ORDER BY arm")
    assert by_arm == [(0, 60), (1, 60), (2, 60)]
    assert all(column in ended.output for column in ("quality", "p95 ms", "a case"))
    assert "--model: twin, hasty" in project.tracepin("accept", 1, "--reason", "Intended.", expect=2).output
    project.tracepin("accept", 1, "--reason", "Intended.", "--model", "hasty", "--yes")


def test_the_short_loop_runs_part_of_the_suite_and_says_that_it_is_no_gate(project):
    failed = project.tracepin(*HASTY, expect=1).report["candidates"][0]["failed_cases"]
    refunds = project.query("SELECT count(*) FROM suite_cases WHERE stratum = 'refund'")[0][0]
    for options, cases, code in [
        (("--failed", "--model", "twin"), len(failed), 0),
        (("--smoke", "--model", "twin"), 5, 0),
        (("--stratum", "refund", "--model", "hasty"), refunds, 1),
        (("--case", failed[0], "--model", "hasty"), 1, 1),
    ]:
        ended = project.tracepin("run", "desk", *options, "--seed", 1, expect=code)
        assert (ended.report["cases"], ended.report["is_gate"]) == (cases, False)
        assert "This run should not decide a merge" in ended.output


def test_stored_baselines_outlive_their_model(project):
    project.provider.models["desk"] = project.provider.models["heir"] = Model(Desk(skipped_check=1, extra_lookup=0))
    assert "stored the baseline" in project.tracepin("store-baseline", "desk").output
    assert project.query("SELECT count(*) FROM replays WHERE purpose = 'store'") == [(3 * 60,)]
    del project.provider.models["desk"]
    ended = project.tracepin("run", "desk", "--model", "heir", "--no-baseline")
    assert "stored baseline replays (60 cases)" in ended.output
    assert ended.report["candidates"][0]["arm"]["tool_accuracy"] < 0.95  # against the recording it would have failed


def test_storing_a_baseline_needs_a_judge_that_will_remain(project):
    project.configure(judge=True)
    assert "judge.model" in project.tracepin("store-baseline", "desk", expect=2).output


def test_an_extra_read_only_lookup_is_no_difference_except_under_prompt_edit(project):
    project.provider.models["curious"] = Model(Desk(wrong_figure=0, extra_lookup=1))
    project.provider.models["desk"] = Model(Desk(wrong_figure=0, extra_lookup=0))
    signals = dict.fromkeys(("latency", "tokens", "answer"), "off")
    project.configure(judge=False, tools={"read_only": ["get_*"]}, policy={"signals": signals})
    project.tracepin("run", "desk", "--model", "curious", "--preset", "prompt-edit", expect=1)
    project.tracepin("run", "desk", "--model", "curious")
    assert project.tracepin(*HASTY, "--preset", "model-migration", expect=1).regressed == {"tools": {"refund"}}


def test_a_verdict_records_what_it_was_reached_with(project):
    git = ["git", "-C", project.folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    commit = subprocess.run([*git, "rev-parse", "HEAD"], check=True, capture_output=True, text=True).stdout.strip()
    report = project.tracepin(*HASTY, "--seed", 41, expect=1).report
    assert (report["commit"], report["seed"], report["policy"]["preset"]) == (commit, 41, None)
    assert (report["judge"]["model"], report["judge"]["rubric"]) == ("main:judge", "default@1")
    assert report["baseline"]["fingerprint"] != report["candidates"][0]["arm"]["fingerprint"]

    assert all(
        part in project.tracepin("runs", "list").output for part in ("desk@1", "hasty", "regression", commit[:8])
    )
    assert commit in project.tracepin("runs", "show", 1).output
    case = project.tracepin("runs", "show", 1, "--case", report["candidates"][0]["examples"][0]["case"]).output
    assert all(part in case for part in ("user: Please refund", "calls check_fare_rules", "Baseline, ", "differ"))
