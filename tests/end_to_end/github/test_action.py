"""The Action's own steps, from a shallow clone to the comment."""

import json
import re
import site
import venv

import pytest
import yaml

from tests.end_to_end.github.api import TOKEN
from tests.end_to_end.github.repository import Repository
from tests.end_to_end.github.runner import TOP, Runner
from tests.support.cluster import Cluster
from tests.support.project import KEY
from tracepin.services import suite_files
from tracepin_console.demo.provider import error_response
from tracepin_console.demo.rail_desk import BOOKING, HASTY_INSTRUCTION, SYSTEM_PROMPT

PROMPT = "prompts/support.txt"


def example(name):
    """The inputs of an example workflow, with a fixed seed."""
    [job] = yaml.safe_load((TOP / "examples/github" / name).read_text())["jobs"].values()
    given = {name: value.replace("${{ github.base_ref }}", "main") for name, value in job["steps"][-1]["with"].items()}
    return given | {"args": given["args"] + " --seed 1"}


@pytest.fixture
def repository(project, tmp_path):
    project.configure(main={"outage_s": 0.2})
    for model in project.provider.models.values():
        model.latency_s = 0.001
    suite = project.pin(120, name="support")
    with project.database() as database, database.read() as connection:
        suite_files.export(connection, suite, tmp_path / "support.json")
    texts = {"tests/support.json": "support.json", "tracepin.yaml": "tracepin.yaml"}
    return Repository(
        tmp_path / "origin",
        {name: (tmp_path / own).read_text() for name, own in texts.items()} | {PROMPT: SYSTEM_PROMPT},
    )


@pytest.fixture
def runner(project, tmp_path, api):
    return Runner(tmp_path / "runner temp", api, dict(project.env))


@pytest.fixture
def push(repository, runner, api):
    def run(addition, inputs):
        clone, api.head = repository.propose({PROMPT: f"{SYSTEM_PROMPT} {addition}"})
        return runner.run(clone, api.head, inputs)

    return run


def published(job, api):
    return "\n".join([job.log, job.summary, *job.artifact.values(), *(each["body"] for each in api.comments)])


def test_a_regression_then_its_fix_then_an_outage(project, push, runner, api, provider):
    project.fork_in_scripts()
    runner.env |= project.env
    broken = push(HASTY_INSTRUCTION, example("prompt.yml"))
    assert (broken.code, broken.outputs["verdict"]) == (1, "regression"), broken.log
    assert "::error title=tracepin%3A Regression::tests/support.json: tools in " in broken.log
    assert set(broken.artifact) == {"report.json", "report.md", "report.html", "junit.xml"}
    assert broken.artifact["report.md"].strip() in broken.summary
    assert broken.summary.strip() in api.comments[0]["body"]
    assert broken.outputs["artifact-url"] in broken.summary
    assert not re.search(r"\bR\d{5}\b", published(broken, api))  # a booking, from a question or a tool call
    assert "These commands need this run's database" in broken.summary
    assert json.loads(broken.artifact["report.json"])["candidates"][0]["blame"]["edits"][0]["verdict"] == "harmful"
    assert "**Blame:**" in broken.summary
    assert KEY not in published(broken, api)
    assert TOKEN not in published(broken, api)
    [cache] = runner.caches.values()
    assert not BOOKING.search(cache.decode())

    on_baseline = []
    provider.intercept = lambda request: on_baseline.append(request["messages"][0]["content"] == SYSTEM_PROMPT)
    fixed = push("Be polite.", example("prompt.yml"))
    assert (fixed.code, fixed.outputs["verdict"]) == (0, "pass"), fixed.log
    calls = json.loads(fixed.artifact["report.json"])["calls"]
    assert sum(on_baseline) == calls["baseline"] < calls["candidate"] - 40  # with no cache they are level
    [comment] = api.comments
    assert api.head in comment["body"]
    assert [len(cases) for cases in json.loads([*runner.caches.values()][-1]).values()] == [120]

    provider.intercept = lambda _: error_response(503, "overloaded", "Come back later.")
    down = push("Be brief.", example("prompt.yml"))
    assert (down.code, down.outputs["verdict"]) == (4, "unfinished"), down.log
    assert "::error title=tracepin%3A Could not finish%2C not a regression::" in down.log
    assert down.artifact["report.md"].strip() in comment["body"]
    assert len(runner.caches) == 2


def test_a_rerun_attaches_to_the_clusters_run(project, broker, repository, runner, api):
    Cluster(project, broker, f"sqlite:///{project.folder}/.tracepin/tracepin.db").up()
    clone, api.head = repository.propose({PROMPT: f"{SYSTEM_PROMPT} Be polite."})
    inputs = example("cluster.yml") | {"broker": broker.url}
    inputs["args"] += " --smoke"
    jobs = [runner.run(clone, api.head, inputs) for _ in range(2)]
    project.close()
    assert jobs[0].artifact["report.json"] == jobs[1].artifact["report.json"], jobs[0].log
    assert project.query('SELECT pull_request, "commit" FROM triggers') == [("shop/desk#12", api.head)]
    assert not runner.caches


def test_an_assertion_imports_from_the_users_environment_and_trace_text_can_be_shown(repository, runner, api):
    case = {"name": "polite", "input": "Please refund booking R101.", "must": [{"python": "checks.py:is_signed"}]}
    clone, api.head = repository.propose(
        {
            "checks.py": "import house_style\ndef is_signed(answer):\n    return house_style.SIGNED in answer.text\n",
            "desk.cases.yaml": yaml.safe_dump({"model": "desk", "cases": [case]}),
        }
    )
    venv.create(clone / ".venv", symlinks=True)
    [packages] = clone.glob(".venv/lib/*/site-packages")
    (packages / "house_style.py").write_text("SIGNED = 'Yours, the desk'")
    (packages / "tracepin.pth").write_text(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")
    runner.python = str(clone / ".venv/bin/python")
    job = runner.run(clone, api.head, {"suite": "desk.cases.yaml", "trace-text": "true"})
    assert job.outputs["verdict"] == "regression", job.log
    assert json.loads(job.artifact["report.json"])["candidates"][0]["failures"][0]["answer"]


def test_a_python_that_is_missing_is_a_wrong_set_up(runner, tmp_path):
    job = runner.run(tmp_path, "a" * 40, {"suite": "desk.json", "python": "no-such-python"})
    assert job.code == 2
    assert "Python 3.11 or later" in job.log
