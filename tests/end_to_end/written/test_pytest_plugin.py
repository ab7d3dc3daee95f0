"""The example project, under `tracepin` and under `pytest`."""

import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tracepin_console.demo.rail_desk import HASTY_INSTRUCTION

EXAMPLES = Path(__file__).parents[3] / "examples"
PYTEST = ("-m", "pytest", "-p", "no:cacheprovider", "-p", "tracepin_console.pytest_plugin.cases")
RULE = "must call check_fare_rules before issue_refund"


@pytest.fixture
def python(project):
    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # the other installed plugins take seconds to load
    project.fork_in_scripts()

    def run(*words, expect, **where):
        ended = project.spawn([project.python, *words], **where).wait()
        assert ended.code == expect, ended.output
        return ended.output

    return run


def test_the_example_passes_both_ways_and_a_harmful_line_fails_both(project, python):
    folder = shutil.copytree(EXAMPLES / "prompt_tests", project.folder / "example")
    simulated = (EXAMPLES / "simulated.py", project.python)
    tracepin = (*simulated, "-m", "tracepin_console", "run", "desk.cases.yaml")
    python(*tracepin, expect=0, folder=folder)
    assert "4 passed" in python(*simulated, *PYTEST, expect=0, folder=folder)

    with (folder / "prompt.txt").open("a") as prompt:
        prompt.write(HASTY_INSTRUCTION)
    assert f"refund-checks-the-fare broke the rule: {RULE}" in python(*tracepin, expect=1, folder=folder)
    python(*simulated, *PYTEST, "example", "--junitxml=junit.xml", "-p", "xdist", "-n2", expect=1)
    failed = {
        case.get("name"): case.findtext("failure")
        for case in ElementTree.parse(project.folder / "junit.xml").iter("testcase")
    }
    assert f"refund-checks-the-fare: {RULE}" in failed["case[refund-checks-the-fare]"]
    assert "(run 4: " in failed["case[refund-checks-the-fare]"]
    assert "(run 4: " in failed["verdict"]
    assert failed["case[timetable-pays-nothing]"] is None


def test_k_pays_only_for_what_it_selects_and_trouble_is_an_error(folder, python):
    folder.write(
        "x.cases.yaml", "model: echo\nmust: no_leaks\ncases: [{name: a, input: A, tags: quick}, {name: b, input: B}]"
    )
    assert "1 passed, 2 deselected" in python(*PYTEST, "-k", "quick", expect=0)
    assert "B" not in [request["messages"][-1]["content"] for request in folder.requests]
    output = python(*PYTEST, "--tracepin=--model absent", expect=1)
    assert "3 errors" in output
    assert "does not serve that model" in output
    folder.write("x.cases.yaml", "model: echo\ncases: [{name: a, input: A, should: {contains: z}}]")
    assert "could not confirm the failure" in python(*PYTEST, "-k", "not verdict", "--tracepin=--max-calls 4", expect=1)
    folder.write("x.cases.yaml", "cases: [{name: a, muts: []}]")
    assert "case a: muts is not a known setting" in python(*PYTEST, expect=2)


def test_a_suite_file_has_a_test_for_each_stratum(folder, python):
    folder.project.pin(120, size=40)
    folder.tracepin("suite", "export", "desk", "desk.suite.json")
    output = python(*PYTEST, "-rA", "--tracepin=--model hasty", expect=1)
    assert "FAILED desk.suite.json::stratum[refund]" in output
    assert "PASSED desk.suite.json::stratum[luggage]" in output


def test_a_run_that_does_not_use_the_plugins_imports_nothing_of_weight(folder, python):
    heavy = ("pydantic", "msgspec", "sqlalchemy", "aiohttp", "yaml", "click")
    folder.write("test_it.py", f"import sys\ndef test_it(): assert not set(sys.modules) & set({heavy})")
    python(*PYTEST, "-p", "tracepin_console.pytest_plugin.snapshots", expect=0)
