"""Edits to a templated prompt, named arms, and other tokenizers."""

import subprocess

import pytest

from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import Model
from tracepin_console.demo.rail_desk import HASTY_INSTRUCTION, Desk

FIRST, LIVE = "Help passenger {name}, on {day}.", "You are a help desk. It is {day}. Help passenger {name}."
TEMPLATE = ("run", "desk", "--template", "prompt.txt")


def pin(project, templates):
    records = list(rail_desk.conversations(len(templates), topic="refund"))
    for number, (record, template) in enumerate(zip(records, templates, strict=True)):
        record["messages"][0]["content"] = template.format(name=f"P{number}", day=f"day {number}")
    project.skip_ramp()
    project.pin(records)
    project.configure(policy={"signals": {"latency": "off", "tokens": "off"}})
    (project.folder / "old.txt").write_text(LIVE + "\n")


def prompts_sent(project):
    sent = set()
    project.provider.intercept = lambda r: sent.add(r["messages"][0]["content"]) if r["model"] == "desk" else None
    return sent


def test_both_arms_are_filled_in_from_each_recording_by_every_version_in_git(project):
    pin(project, [FIRST, LIVE] * 10)
    git = ["git", "-C", project.folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    subprocess.run([*git, "init", "-q"], check=True)
    for version in (FIRST, LIVE):
        (project.folder / "prompt.txt").write_text(version + "\n", newline="\r\n")
        subprocess.run([*git, "add", "prompt.txt"], check=True)
        subprocess.run([*git, "commit", "-q", "-m", "Edit the prompt"], check=True)
    assert "alters no request" in project.tracepin(*TEMPLATE, "--baseline-ref", "HEAD", expect=2).output

    (project.folder / "prompt.txt").write_text(new := f"{LIVE} {HASTY_INSTRUCTION}")
    sent = prompts_sent(project)
    assert project.tracepin(*TEMPLATE, "--baseline-ref", "HEAD", expect=1).regressed == {"tools": {"refund"}}
    assert sent == {each.format(name=f"P{n}", day=f"day {n}") for each in (LIVE, new) for n in range(20)}
    project.tracepin("accept", 1, "--reason", "Intended.", "--yes")
    project.tracepin(*TEMPLATE, "--baseline-ref", "HEAD")


@pytest.mark.parametrize(("others", "code"), [(2, 0), (3, 3)])
def test_cases_that_no_version_fits_are_not_counted_and_too_many_are_inconclusive(project, others, code):
    pin(project, ["You are another agent."] * others + [LIVE] * (20 - others))
    (project.folder / "prompt.txt").write_text(LIVE + " Be {tone}.")
    assert "--var tone=VALUE" in project.tracepin(*TEMPLATE, "--old-template", "old.txt", expect=2).output
    sent = prompts_sent(project)
    ended = project.tracepin(*TEMPLATE, "--old-template", "old.txt", "--var", "tone=kind", expect=code)
    assert ended.report["cases"] == 20 - others
    assert f"fits {others} of the cases" in ended.output
    assert not any("another agent" in prompt and "kind" in prompt for prompt in sent)


def test_one_prompt_cannot_replace_many_nor_leave_them_as_they_are(project):
    pin(project, [LIVE] * 5)
    assert "--template" in project.tracepin("run", "desk", "--system-prompt", "old.txt", expect=2).output
    project.pin(5, name="same", topic="luggage", seed=3)
    (project.folder / "same.txt").write_text(rail_desk.SYSTEM_PROMPT)
    project.tracepin("pin", "same", "--all", "--where", "metadata ->> 'topic' = 'luggage'")
    assert "alters no request" in project.tracepin("run", "same", "--system-prompt", "same.txt", expect=2).output


def test_candidates_and_baselines_are_named_in_the_config(project):
    project.pin(20, topic="refund")
    candidates = {"warm": {"append_prompt": "Be warm."}, "quick": {"model": "hasty"}}
    project.configure(candidates=candidates, baselines={"live": {"model": "twin"}})
    report = project.tracepin(
        "run", "desk", "--baseline", "live", "--candidate", "warm", "--candidate", "quick", expect=1
    ).report
    assert [(own["arm"]["label"], own["verdict"]) for own in report["candidates"]] == [
        ("warm", "pass"),
        ("quick", "regression"),
    ]
    assert not project.provider.served["desk"]
    assert "warm, quick" in project.tracepin("run", "desk", "--candidate", "cold", expect=2).output


@pytest.mark.parametrize(("padding", "code"), [(0, 0), (30, 1)])
def test_across_tokenizers_length_is_compared(project, padding, code):
    project.provider.models["finer"] = Model(Desk(padding_words=padding), bytes_a_token=2)
    project.pin(50, topic="luggage")
    assert "count tokens differently" in project.tracepin("run", "desk", "--model", "finer", expect=code).output
