"""The examples, run as their README says."""

import json
import tomllib
from pathlib import Path

import pytest
import redis

from tests.support.project import Ended

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.parametrize("example", sorted(path.stem for path in EXAMPLES.glob("changes/*.toml")))
def test_the_refactor_passes_the_bug_is_caught_and_no_replay_touches_the_world(project, broker, example):
    folder, bug = project.folder / "example", tomllib.loads((EXAMPLES / f"changes/{example}.toml").read_text())["bug"]
    project.fork_in_scripts()
    command = [project.python, EXAMPLES / "try.py", example, "--quick", "--keep", folder]
    ended = project.spawn(command, env=project.env | {"RAILWAY_REDIS_URL": broker.url}).wait(300)
    assert ended.code == 0, ended.output
    assert ended.output.startswith("SIMULATED")
    assert json.loads((folder / "refactor.json").read_text())["verdict"] == "pass"
    regressed = Ended(1, "", json.loads((folder / "bug.json").read_text())).regressed
    assert regressed == {signal: set(strata) for signal, strata in bug["caught_as"].items()}
    assert bug["shown_as"] in ended.output
    # Each stand-in holds only the three refunds of the recorded traffic.
    assert "in production: 6. In replays: 0." in ended.output
    with redis.Redis.from_url(broker.url, decode_responses=True) as client:
        assert (
            client.lrange("refunds", 0, -1) == (folder / "refunds.log").read_text().split() == ["R102", "R105", "R108"]
        )
