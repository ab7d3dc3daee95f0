"""The examples, run as their README says."""

import json
from pathlib import Path

import pytest

from tests.support.project import Ended

RUNNER = Path(__file__).parents[3] / "examples" / "try.py"


@pytest.mark.parametrize(
    ("example", "regressed", "reason"),
    [
        ("openai", {"tools": {"refund"}}, "issue_refund → issue_refund"),
        ("pydantic_ai", {"errors": {"refund"}}, "UsageLimitExceeded"),
        ("langgraph", {"tools": {"luggage", "timetable"}}, "search_handbook.query is"),
    ],
)
def test_the_planted_bug_is_caught_in_its_stratum_and_no_replay_pays_a_refund(project, example, regressed, reason):
    folder = project.folder / "example"
    ended = project.spawn([project.python, RUNNER, example, "--keep", folder]).wait()
    assert ended.code == 0, ended.output
    assert ended.output.startswith("SIMULATED")
    assert Ended(1, "", json.loads((folder / "report.json").read_text())).regressed == regressed
    assert reason in ended.output
    # Only the three of the recorded traffic, also counting the baseline's own checkout.
    assert [ledger.read_text().split() for ledger in folder.rglob("refunds.log")] == [["R102", "R105", "R108"]]
