"""The README and the walkthroughs, followed from top to bottom. `Reader` checks each exit code and each line shown."""

import json
import shutil
from pathlib import Path

import pytest

from tests.end_to_end.docs.reader import Reader


def test_the_readme_gets_a_newcomer_to_a_verdict(newcomer):
    Reader(newcomer).follow("README.md")
    verdicts = newcomer.query("SELECT suite, verdict FROM run_facts ORDER BY run")
    assert verdicts == [("support", "regression"), ("example.file", "pass"), ("example.file", "pass")]


def test_the_ci_guide_stops_a_harmful_prompt_and_lets_an_intended_one_through(newcomer):
    Reader(newcomer).follow("docs/ci.md")
    assert newcomer.query("SELECT verdict FROM run_facts ORDER BY run") == [("regression",), ("pass",), ("pass",)]
    assert all((newcomer.folder / name).stat().st_size for name in ("junit.xml", "report.md", "report.html"))
    cases = json.loads((newcomer.folder / "tests/support.json").read_text())["cases"]
    assert all(each["case"]["is_accepted"] for each in cases)


def test_the_models_guide_ends_with_the_sound_model_as_the_baseline(newcomer):
    Reader(newcomer).follow("docs/models.md", "Walkthrough")
    cases = json.loads((newcomer.folder / "support.json").read_text())["cases"]
    assert {each["case"]["request"]["model"] for each in cases} == {"gpt-6.1-terra"}


def test_the_agents_guide_catches_a_bug_and_refunds_only_while_recording(newcomer):
    shutil.copy(Path(__file__).with_name("bookings_server.py"), newcomer.folder)
    Reader(newcomer).follow("docs/agents.md", "Walkthrough")
    assert newcomer.query("SELECT verdict FROM run_facts") == [("regression",)]
    assert (newcomer.folder / "refunds.log").read_text() == "R100\n"


def test_the_cluster_guide_covers_a_new_topic_and_gets_a_verdict_from_a_worker(newcomer, postgres, broker):
    reader = Reader(newcomer, {"postgresql": postgres.new_database(), "redis": broker.url})
    reader.follow("docs/cluster.md", "Walkthrough")
    assert newcomer.query("SELECT version, verdict FROM run_facts") == [(3, "pass")]
    assert newcomer.query("SELECT DISTINCT version FROM case_facts WHERE stratum = 'bicycles'") == [(3,)]
    assert "bicycles" in (newcomer.folder / "weekly.md").read_text()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\nfalse\n```", "exited with 1"),
        ("```sh\ntrue  # exits 1\n```", "exited with 0"),
        ("```sh\necho PASS\n```\n\n```text\nREGRESSION\n```", "but its commands printed"),
    ],
)
def test_a_page_that_is_wrong_fails(project, text, complaint):
    (page := project.folder / "page.md").write_text(text)
    with pytest.raises(AssertionError, match=complaint):
        Reader(project).follow(page)
