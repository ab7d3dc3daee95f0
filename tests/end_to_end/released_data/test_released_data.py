"""What version 0.1.0 stored opens whole. Commit ac6bb70 wrote the files in `released/`, from the simulated desk.

Its database has 50 traces, a suite of them, stored baseline replays (run 1), a regression under `model-migration`
(run 2), and a run that spent its budget in the screen (run 3).
"""

import gzip
import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from tests.support.changes import STEADY
from tracepin_console.demo.provider import Model
from tracepin_console.demo.rail_desk import Desk

RELEASED = Path(__file__).with_name("released")
TEST = """
from datetime import date

def test_refund(snapshot):
    snapshot.check({"due": date(2027, 1, DAY), "tags": {"a", "b"}, "raw": '{"n": [1, 2]}', "text": "It has been sent."})
"""


def released(name):
    return gzip.decompress((RELEASED / f"{name}.gz").read_bytes()).decode()


@pytest.fixture
def upgraded(project, empty_database_url):
    if empty_database_url.startswith("sqlite"):
        with closing(sqlite3.connect(empty_database_url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(released("sqlite.sql"))
    else:
        with psycopg.connect(empty_database_url) as connection:
            connection.execute(released("postgres.sql"))
    project.env["TRACEPIN_DATABASE"] = empty_database_url
    return project


def test_its_traces_and_verdicts_are_all_there(upgraded):
    assert upgraded.tracepin("traces", "export").output.count("issue_refund") >= 50
    assert upgraded.query("SELECT count(*) FROM case_facts") == [(50,)]
    shown = upgraded.tracepin("runs", "show", 2, "--html", "run.html", "--markdown", "run.md", "--json", "run.json")
    assert "REGRESSION: tools in refund" in shown.output
    assert "check_fare_rules" in (upgraded.folder / "run.html").read_text()
    [candidate] = json.loads((upgraded.folder / "run.json").read_text())["candidates"]
    assert {warning["measure"] for warning in candidate["warnings"]} == {"read_only_tools"}
    assert "tools differ" in upgraded.tracepin("runs", "show", 2, "--case", candidate["failed_cases"][0]).output
    assert "as desk@2" in upgraded.tracepin("accept", 2, "--reason", "Intended.", "--yes").output


def test_its_stored_baseline_still_stands_in_for_a_retired_model(upgraded):
    upgraded.provider.models = {"judge": upgraded.provider.models["judge"], "new": Model(STEADY)}
    upgraded.provider.models["wrong"] = Model(Desk(wrong_figure=1))
    assert (
        "stored baseline replays (50 cases)"
        in upgraded.tracepin("run", "desk", "--model", "new", "--no-baseline").output
    )
    upgraded.tracepin("run", "desk", "--model", "wrong", "--no-baseline", expect=1)


def test_its_unfinished_run_resumes(upgraded):
    assert upgraded.tracepin("resume", 3, "--max-calls", 10_000).report["cases_replayed"] == 50


def test_its_suite_file_and_trace_export_open(project):
    (project.folder / "desk.json").write_text(released("suite.json"))
    assert project.tracepin("run", "desk.json").report["cases_replayed"] == 50
    project.tracepin("import", RELEASED / "traces.jsonl.gz")
    exports = project.tracepin("traces", "export").output, released("traces.jsonl")
    now, before = ([json.loads(line) | {"redacted": None} for line in text.splitlines()] for text in exports)
    assert now == before


@pytest.mark.parametrize(("day", "code"), [(2, 0), (3, 1)])
def test_its_snapshot_is_compared(project, day, code):
    (project.folder / "test_app.py").write_text(TEST.replace("DAY", str(day)))
    (folder := project.folder / "__tracepin_snapshots__" / "test_app").mkdir(parents=True)
    shutil.copy(RELEASED / "snapshot.json", folder / "test_refund.json")
    ended = project.spawn([sys.executable, "-m", "pytest", "-q"]).wait()
    assert (ended.code, "Snapshot differs at due" in ended.output) == (code, bool(code))
