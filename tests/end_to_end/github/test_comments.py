from pathlib import Path

import pytest

from tests.end_to_end.github.api import BOT, TOKEN, Api
from tests.end_to_end.github.runner import take_outputs
from tracepin_console.github import gate, publishing


@pytest.fixture
def publish(step_env, capsys):
    def run(report, suite="desk.json", matrix="null", verdict="pass", **inputs):
        step_env.update(INPUT_SUITE=suite, INPUT_MATRIX=matrix, INPUT_WORKING_DIRECTORY=".", VERDICT=verdict)
        given = {"comment": "true", "comment_author": BOT, "github_token": TOKEN} | inputs
        step_env.update({f"INPUT_{name.upper()}": value for name, value in given.items()})
        gate.main()
        step_env["GATE"] = take_outputs(step_env)["gate"]
        gate.current().markdown.write_text(report)
        publishing.main()
        assert report in Path(step_env["GITHUB_STEP_SUMMARY"]).read_text()
        return capsys.readouterr().out

    return run


def reports(api):
    return [comment["body"].splitlines()[1] for comment in api.comments]


def test_each_suite_and_matrix_entry_keeps_one_comment(api, publish):
    for turn in ("old", "new"):
        publish(f"{turn} desk")
        publish(f"{turn} shop", suite="shop.json")
        publish(f"{turn} small", matrix='{"model": "small"}')
        publish(f"{turn} large", matrix='{"model": {"name": "large --> @all"}}')
    assert reports(api) == ["new desk", "new shop", "new small", "new large"]


def test_the_comment_is_found_on_a_later_page(api, publish, step_env):
    for _ in range(230):
        api.add("reviewer", "Looks fine.")
    publish("old")
    publish("new")
    assert len(api.comments) == 231
    assert "new" in api.comments[-1]["body"]
    assert take_outputs(step_env) == {"comment-url": api.comments[-1]["html_url"]}


def test_a_marker_that_is_copied_or_quoted_is_left_alone(api, publish):
    publish("old")
    ours = api.comments.pop()["body"]
    others = [("reviewer", ours), ("other[bot]", ours), (None, ours), (BOT, f"> {ours}")]
    for login, body in others:
        api.add(login, body)
    publish("new")
    assert [comment["body"] for comment in api.comments[:-1]] == [body for _, body in others]
    assert reports(api)[-1] == "new"


def test_an_older_commit_does_not_overwrite_a_newer_one(api, publish):
    publish("stands")
    api.head = "b" * 40
    assert "newer commit" in publish("late")
    assert reports(api) == ["stands"]


def test_a_skipped_run_only_replaces_a_verdict(api, publish):
    publish("skipped", verdict="skipped")
    assert not api.comments
    publish("regression")
    publish("skipped", verdict="skipped")
    assert reports(api) == ["skipped"]


def test_a_read_only_token_warns(api, publish):
    api.is_read_only = True
    log = publish("report")
    assert log.startswith("::warning ")
    assert "fork" in log


def test_the_token_follows_no_redirect(api, publish):
    with Api() as elsewhere:
        api.moved_to = elsewhere.url
        assert "no redirect is followed" in publish("report")
        assert elsewhere.requests == []


@pytest.mark.parametrize("token", ["ghs_wrong", "ghs_wrong\nline"])
def test_a_wrong_token_warns_and_is_not_shown(publish, token):
    log = publish("report", github_token=token)
    assert log.startswith("::warning ")
    assert "ghs_wrong" not in log


def test_another_account_must_be_named(api, publish):
    api.login = "gate[bot]"
    assert "comment-author to gate[bot]" in publish("old")
    assert publish("new", comment_author="gate[bot]") == ""
    assert reports(api) == ["new"]


def test_a_report_too_long_for_a_comment_keeps_its_verdict(api, publish):
    publish("## Regression\n" + "x" * 70_000)
    assert reports(api) == ["## Regression"]


def test_comments_can_be_switched_off(api, publish):
    publish("report", comment="false")
    assert api.requests == []
