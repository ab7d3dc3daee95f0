"""Refreshing, incidents, drift and suite files."""

import json
import re
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tracepin_console.demo import rail_desk

START = datetime(2026, 1, 1, tzinfo=UTC)


def week(number, count=100, **options):
    for record in rail_desk.conversations(count, seed=number, **options):
        time = START + timedelta(weeks=2 * number, minutes=int(record["id"].removeprefix("chat-")))
        yield record | {"id": f"w{number}-{record['id']}", "timestamp": time.isoformat()}


def cases(project, version, suite="desk"):
    return dict(
        project.query(f"SELECT case_name, stratum FROM case_facts WHERE suite = '{suite}' AND version = {version}")
    )


@pytest.fixture
def project(project):
    project.skip_ramp()
    project.tracepin("import", project.write_traces(week(1, 300)))
    project.tracepin("pin", "desk", "--size", 80, "--by", "topic")
    return project


def test_a_refresh_replaces_the_oldest_tenth_of_each_stratum_with_new_traces(project):
    assert "is unchanged" in project.tracepin("refresh", "desk").output
    project.tracepin("import", project.write_traces(week(2)))
    project.tracepin("refresh", "desk")
    before, after = cases(project, 1), cases(project, 2)
    assert Counter(before.values()) == Counter(after.values())
    assert all(name.startswith("w2-") for name in after.keys() - before.keys())
    for stratum, size in Counter(before.values()).items():
        by_age = sorted((name for name in before if before[name] == stratum), key=lambda name: int(name.split("-")[2]))
        assert [name for name in by_age if name not in after] == by_age[: -(-size // 10)]
    assert "is unchanged" in project.tracepin("refresh", "desk").output


def test_an_incident_outlasts_refreshes_new_pins_and_its_trace(project):
    incident = next(f"w1-chat-{number}" for number in range(300) if f"w1-chat-{number}" not in cases(project, 1))
    assert "81 cases" in project.tracepin("suite", "add", "desk", incident, "--reason", "Outage.").output
    project.tracepin("traces", "prune", "--days", 1)
    project.tracepin("import", project.write_traces(week(2, 400)))
    project.tracepin("refresh", "desk", "--share", 1)
    project.tracepin("pin", "desk", "--size", 40, "--by", "topic")
    for version in (3, 4):
        assert [name for name in cases(project, version) if name.startswith("w1-")] == [incident]
    assert "traces show" in project.tracepin("suite", "add", "desk", "lost", expect=2).output


def test_show_reports_drift_and_new_and_starved_strata(project):
    assert "Drift: 0%" in project.tracepin("suite", "show", "desk").output
    later = [
        *week(2, 90, topic="refund"),
        *(each | {"id": f"p{each['id']}", "metadata": {"topic": "pets"}} for each in week(2, 10)),
    ]
    project.tracepin("import", project.write_traces(later))
    rows = {
        line.split()[0]: line.strip() for line in project.tracepin("suite", "show", "desk").output.splitlines() if line
    }
    assert [rows[name].split("%")[-1].strip() for name in ("refund", "pets", "luggage")] == [
        "starved",
        "new",
        "no traffic",
    ]
    assert int(rows["Drift:"].split()[1].rstrip("%")) > 85

    turns = project.query("SELECT count(*) FROM turns")[0][0]
    assert f"{10 / turns:.0%} of traffic is in strata that have no case" in project.tracepin("refresh", "desk").output
    shown = project.tracepin("suite", "show", "desk").output
    assert re.search(rf"\(strata with no case\) +0 +{10 / turns:.1%}", shown)
    assert re.search(r"Since version 1: Added w2-\S+( w2-\S+)* in refund. Removed w1-", shown)
    report = project.tracepin("run", "desk", "--no-baseline", "--model", "hasty", expect=1).report
    assert sum(each["traffic_share"] for each in report["strata"]) == pytest.approx(1 - 10 / turns, abs=0.001)
    assert any(f"no cases for the strata that hold 10 of the {turns} turns" in note for note in report["notes"])


def test_sampling_leans_to_the_long_tail_and_passes_over_near_duplicates(project):
    def chat(number, question, **metadata):
        messages = [{"role": "user", "content": question}, {"role": "assistant", "content": "Yes."}]
        return {"id": f"x{number}", "model": "desk", "messages": messages, "metadata": {"set": "own", **metadata}}

    def word(number):
        return "".join(chr(97 + int(digit)) for digit in str(number))

    distinct = [chat(n, f"About {word(n)}?", feedback=("bad", "good")[n % 2]) for n in range(1000)]
    alike = [chat(n, f"WHERE is order {n}?") for n in range(1000, 3000)]
    project.tracepin("import", project.write_traces(distinct + alike))
    project.tracepin("pin", "tail", "--size", 200, "--where", "metadata ->> 'set' = 'own'")
    numbers = [int(name[1:]) for name in cases(project, 1, "tail")]
    assert sum(number >= 1000 for number in numbers) == 1
    assert sum(number % 2 == 0 for number in numbers) > 115


def test_ci_runs_straight_from_a_suite_file_with_an_empty_database(project):
    assert "NOT redacted: names" in project.tracepin("suite", "export", "desk", "desk.json").output
    text = (project.folder / "desk.json").read_text()
    assert text.count(rail_desk.SYSTEM_PROMPT) == 1
    project.env["TRACEPIN_DATABASE"] = f"sqlite:///{project.folder}/ci.db"
    assert project.tracepin("run", "desk.json", "--model", "hasty", expect=1).regressed == {"tools": {"refund"}}
    assert project.tracepin("run", "./desk.json", "--smoke").report["suite_version"] == 1
    project.tracepin("suite", "export", "desk.file", "again.json")
    assert json.loads((project.folder / "again.json").read_text()) | {"judge": None} == json.loads(text)
    other_secret = project.tracepin("run", "desk.json", "--append-prompt", "Ask help@example.com.", expect=2)
    assert "TRACEPIN_REDACTION_SECRET" in other_secret.output


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda file: file.update(format=3), "newer tracepin"),
        (lambda file: file["cases"].append(file["cases"][0]), "no two of one name"),
        (lambda file: file["shared"].clear(), "not under shared"),
        (lambda file: file["cases"][0]["case"].pop("reference"), "reference"),
    ],
)
def test_a_badly_edited_suite_file_says_what_is_wrong(project, edit, named):
    project.tracepin("suite", "export", "desk", path := project.folder / "desk.json")
    edit(file := json.loads(path.read_text()))
    path.write_text(json.dumps(file))
    assert named in project.tracepin("suite", "import", path, expect=2).output


def test_a_new_pin_keeps_the_named_axes_and_the_accepted_references(project):
    project.tracepin("run", "desk", "--model", "hasty", "--stratum", "refund", "--no-baseline", expect=1)
    project.tracepin("accept", "1", "--reason", "Faster.", "--yes")
    assert "by topic" in project.tracepin("pin", "desk", "--all").output
    assert project.query(
        "SELECT count(*) > 0 FROM suite_cases JOIN cases USING (digest) WHERE suite_id = 3 AND body LIKE '%hasty%'"
    ) == [(1,)]
    assert "with an accepted change" in project.tracepin("pin", "desk", "--size", "4").output
