import re
import shutil
import subprocess

import pytest

from tests.end_to_end.github.repository import git
from tests.end_to_end.github.runner import ACTION, TOP

EXAMPLES = sorted((TOP / "examples/github").glob("*.yml"))


def actionlint(folder, workflow):
    """Its complaints about a workflow that uses this checkout's action."""
    git(folder, "init")
    shutil.copy(TOP / "action.yml", folder)
    (folder / ".github/workflows").mkdir(parents=True)
    assert "OWNER/tracepin@COMMIT" in workflow
    (folder / ".github/workflows/gate.yml").write_text(workflow.replace("OWNER/tracepin@COMMIT", "./"))
    ended = subprocess.run(["actionlint", "-oneline"], cwd=folder, capture_output=True, text=True)
    assert bool(ended.returncode) == bool(ended.stdout), ended.stderr
    return ended.stdout


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_actionlint_accepts_each_example(tmp_path, example):
    assert actionlint(tmp_path, example.read_text()) == ""


def test_actionlint_catches_a_wrong_input(tmp_path):
    said = actionlint(tmp_path, (TOP / "examples/github/prompt.yml").read_text().replace("suite:", "suit:"))
    assert 'input "suit" is not defined' in said
    assert 'missing input "suite"' in said


def test_no_script_holds_an_expression_and_only_one_step_gets_the_token():
    steps = ACTION["runs"]["steps"]
    assert not [step for step in steps if "${{" in step.get("run", "")]
    assert [step["id"] for step in steps if "github-token" in str(step)] == ["publish"]


def test_the_guide_lists_every_input_and_output():
    rows = re.findall(r"^\| (`.+?) \|", (TOP / "docs/ci.md").read_text(), re.MULTILINE)
    assert {*ACTION["inputs"], *ACTION["outputs"]} <= set(re.findall("`(.+?)`", " ".join(rows)))
