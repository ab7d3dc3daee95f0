"""What the run step decides before it starts tracepin."""

import pytest

from tests.end_to_end.github.repository import Repository, git
from tests.end_to_end.github.runner import ACTION, github_env, take_outputs
from tracepin_console.github import baseline, gate, running
from tracepin_console.github.running import split_args, trigger_options
from tracepin_console.github.workflow import PullRequest


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "origin", {"prompt.txt": "First."})


@pytest.fixture
def run_step(step_env, repository, api, tmp_path, capsys):
    def run(inputs, **pull):
        clone, head = repository.propose({"README.md": "Hello."})
        given = {name: each.get("default", "desk.json") for name, each in ACTION["inputs"].items()}
        given |= {"working-directory": str(clone)} | inputs
        step_env.update({"INPUT_" + name.upper().replace("-", "_"): value for name, value in given.items()})
        step_env.update(github_env(tmp_path, api, head, **pull))
        gate.main()
        step_env["GATE"] = take_outputs(step_env)["gate"]
        running.main()
        outputs = take_outputs(step_env)
        return outputs["verdict"], outputs["exit-code"], capsys.readouterr().out

    return run


@pytest.mark.parametrize("ref", ["main", ""])
def test_a_pull_request_that_leaves_the_prompt_alone_is_skipped(run_step, ref):
    verdict, code, log = run_step({"baseline-ref": ref, "paths": "prompt.txt\n"})
    assert (verdict, code) == ("skipped", "0")
    assert "no change to prompt.txt against main" in log


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ({"suite": ""}, "suite is empty"),
        ({"args": "--append-prompt 'open"}, "check its quotes"),
        ({"args": "--dry-run"}, "checks nothing"),
        ({"args": "--trace-text"}, "use the input trace-text"),
        ({"args": "--json=mine.json"}, "take --json out"),
        ({"trace-text": "yes"}, "true or false"),
        ({"working-directory": "absent"}, "cannot enter"),
        ({"paths": "prompt.txt\npromt.txt"}, "promt.txt in the input paths matches no file"),
        ({"baseline-ref": "mian"}, "origin has no mian"),
        ({"baseline-ref": "--all"}, "give a branch"),
        ({"baseline-ref": "main", "baseline-depth": "0"}, "number of commits"),
    ],
)
def test_a_wrong_input_is_no_regression(run_step, inputs, said):
    verdict, code, log = run_step(inputs)
    assert (verdict, code) == ("misconfigured", "2")
    assert log.startswith("::error title=tracepin%3A Wrong set-up%2C not a regression::")
    assert said in log
    assert said in gate.current().markdown.read_text()


def test_a_fork_is_told_that_it_has_no_secrets(run_step):
    assert "gets no secrets" in run_step({"suite": ""}, source="someone/desk")[2]


def test_the_baseline_is_what_was_merged_into_and_has_its_history(repository, monkeypatch):
    merged_into = repository.commit({"prompt.txt": "Second."})
    clone, head = repository.propose({"README.md": "Hello."})
    tip = repository.commit({"prompt.txt": "Third."})
    monkeypatch.chdir(clone)
    assert baseline.fetch("origin/main", 500, PullRequest(12, head, "main", False)) == merged_into
    assert git(clone, "rev-list", "--count", merged_into) == "2"
    assert baseline.fetch("main", 500, None) == tip


def test_a_full_clone_needs_no_fetch(repository, tmp_path, monkeypatch):
    git(tmp_path, "clone", repository.folder, "full")
    git(tmp_path / "full", "remote", "set-url", "origin", tmp_path / "gone")
    monkeypatch.chdir(tmp_path / "full")
    assert baseline.fetch("main", 1, None) == git(repository.folder, "rev-parse", "main")


def test_args_are_split_and_not_expanded():
    assert split_args('--append-prompt "$(id) costs $5" \\\n --strict') == [
        "--append-prompt",
        "$(id) costs $5",
        "--strict",
    ]


def test_a_trigger_has_a_key_for_each_run_gate_and_request(step_env):
    pull, desk = PullRequest(12, "a" * 40, "main", False), gate.GateInputs("desk", "", ".")
    first = trigger_options(desk, ["--strict"], pull)
    assert first[2:] == ["--commit", "a" * 40, "--pull-request", "shop/desk#12"]
    others = [
        trigger_options(desk, [], pull),
        trigger_options(gate.GateInputs("desk", "large", "."), ["--strict"], pull),
    ]
    step_env["GITHUB_RUN_ID"] = "42"
    others.append(trigger_options(desk, ["--strict"], pull))
    assert len({options[1] for options in (first, *others)}) == 4
