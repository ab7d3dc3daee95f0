"""A run's causes in its report, its list of cases, the CSV, the SQL views and `runs show`."""

import csv
import re

from tracepin_console.demo import rail_desk


def test_a_cause_can_be_followed_from_the_report_to_its_cases(desk, serve):
    desk.project.pin(40, desk=rail_desk.Desk(0, 0))
    ended = desk.tracepin("run", "desk", "--model", "hasty", "--preset", "prompt-edit", expect=1)
    [cause] = ended.report["causes"]
    assert (cause["summary"], cause["cases"]) == ("skips check_fare_rules", ended.report["balance"]["broken_cases"])
    [refunds] = (each for each in ended.report["strata"] if each["name"] == "refund")
    assert cause["traffic_share"] == refunds["traffic_share"]
    assert "tracepin blame" not in ended.output  # The model is the only edit.

    site = serve()
    assert 'href="/runs/1/cases?cause=1"' in site.ask("/runs/1").text
    for query in ("cause=1", "tool=check_fare_rules"):
        assert f"<h1>{cause['count']} cases" in site.ask(f"/runs/1/cases?{query}").text
    for query in ("cause=2", "argument=amount", "reason=%25"):
        assert "<h1>0 cases" in site.ask(f"/runs/1/cases?{query}").text
    rows = csv.DictReader(site.ask("/runs/1/cases.csv?cause=1").text.splitlines())
    assert {(row["cause"], row["tool"]) for row in rows} == {("skips check_fare_rules", "check_fare_rules")}
    by_cause = "SELECT cause, tool, count(*) FROM result_facts WHERE cause_number = 1 GROUP BY 1, 2"
    assert desk.project.query(by_cause) == [("skips check_fare_rules", "check_fare_rules", cause["count"])]

    shown = desk.tracepin("runs", "show", "1", "--case", cause["cases"][0], "--all").output
    groups = re.findall(r"^Candidate, (\d+) of (\d+) replays", shown, re.MULTILINE)
    of_case = f"SELECT count(*) FROM replay_facts WHERE arm = 1 AND case_name = '{cause['cases'][0]}'"
    assert [(sum(int(size) for size, _ in groups),)] == desk.project.query(of_case)
