"""A held gate opens only when people have looked, and no objection is lost."""

import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest

from tracepin.services.pin import pin
from tracepin_console.api import Project
from tracepin_console.demo import rail_desk
from tracepin_console.demo.provider import error_response
from tracepin_console.web.run_pages import RUNS_A_PAGE

STALE = "reviewed after you opened it"


def hold(desk, names="refund"):
    review = {"hold": names, "hold_sample": 2, "sample": 20}
    desk.project.configure(policy={"signals": {"latency": "off"}, "review": review})


def conversations(**topics):
    for topic, count in topics.items():
        for record in rail_desk.conversations(count, topic=topic):
            yield record | {"id": f"{topic}-{record['id']}"}


@pytest.fixture
def on_both_databases(desk, database_url, monkeypatch):
    monkeypatch.setenv("TRACEPIN_DATABASE", database_url)
    desk.project.env["TRACEPIN_DATABASE"] = database_url


@pytest.fixture
def held(desk, serve):
    """The app, on a run of a harmless change that two of its queued cases hold."""
    desk.project.pin(conversations(refund=2, timetable=3))
    hold(desk)
    desk.tracepin("run", "desk", "--model", "twin", expect=3)
    return serve()


@pytest.fixture
def desk(desk):
    desk.model("twin", rail_desk.Desk(0, 0))
    return desk


def test_no_decision_replaces_one_that_its_reviewer_has_not_seen(on_both_databases, desk, held):
    first, second = held.listed("show=waiting&stratum=refund")
    held.decide(second, "agree")
    opened_earlier = held.form(first)
    held.decide(first, "overrule", note="The fee is wrong.")
    refused = opened_earlier(decision="agree", reviewer="second reviewer", note="Looks right.")
    assert refused.status == 400
    assert all(text in refused.text for text in (STALE, "The fee is wrong.", 'value="Looks right."'))
    assert STALE in held.ask(first, {"decision": "agree", "reviewer": "a script", "note": "It saw nothing."}).text
    assert "say in the note why" in held.form(first)(decision="agree").text
    [name] = desk.tracepin("resume", "1", expect=1).report["candidates"][0]["hold"]["worse"]
    shown = desk.tracepin("runs", "show", "1", "--case", name).output
    assert re.search(r"by first reviewer: overrule\s+The fee is wrong", shown)
    held.decide(first, "agree", reviewer="second reviewer", note="The fee changed in May.")
    assert f"cleared by a later one: {name}" in desk.tracepin("resume", "1").output

    def at_once(*forms):
        send = held.form(second)
        before = len(desk.project.query("SELECT id FROM reviews"))
        with ThreadPoolExecutor(len(forms)) as pool:
            statuses = [response.status for response in pool.map(lambda form: send(**form), forms)]
        assert len(desk.project.query("SELECT id FROM reviews")) == before + 1
        return statuses

    decisions = ["agree", "overrule"] * 3
    statuses = at_once(*({"decision": each, "reviewer": f"reviewer {n}"} for n, each in enumerate(decisions)))
    assert sorted(statuses) == [303, 400, 400, 400, 400, 400]
    assert Project().resume(1).verdict == {"agree": "pass", "overrule": "regression"}[decisions[statuses.index(303)]]
    assert at_once(*[{"decision": "accept", "note": "It is intended."}] * 2) == [303, 303]
    assert desk.project.query("SELECT max(version) FROM suites") == [(2,)]


def test_accepting_withdraws_no_objection_and_is_final_until_it_is_taken_back(on_both_databases, desk, held):
    first, second = held.listed("show=waiting&stratum=refund")
    held.decide(second, "agree")
    held.decide(first, "overrule")
    held.decide(first, "accept", note="It is intended.")
    desk.tracepin("resume", "1", expect=1)
    for decision in ("agree", "overrule"):
        changed_mind = {"decision": decision, "reviewer": "first reviewer", "note": "No.", "reviews_seen": 2}
        assert "this change was already accepted" in held.ask(first, changed_mind).text

    take_back = held.form(first)
    assert [take_back().status, take_back().status] == [303, 303]
    assert "which was undone" in held.ask(first).text
    assert "was accepted as" not in held.ask("/runs/1").text
    assert ",accept," not in held.ask("/runs/1/cases.csv").text
    assert desk.project.query("SELECT max(version) FROM suites") == [(3,)]
    assert "is not accepted" in desk.tracepin("accept", "1", "--undo", expect=2).output
    desk.tracepin("resume", "1", expect=1)
    held.decide(first, "agree", note="I misread it.")
    desk.tracepin("resume", "1")


def test_accepting_many_cases_opens_no_gate_and_an_undo_holds_it_again(desk, held):
    first, second = held.listed("show=waiting&stratum=refund")
    for words in (("--reason", "x"), ("--dry-run",)):
        assert "held for the review of 2 cases" in desk.tracepin("accept", "1", *words, expect=2).output
    desk.tracepin("accept", "1", "--stratum", "timetable", "--reason", "x")
    assert held.listed("show=waiting") == [first, second]
    for path in (first, second):
        held.decide(path, "accept", note="It is intended.")
    desk.tracepin("resume", "1")
    desk.tracepin("accept", "1", "--undo")
    assert "held for the review of 2 cases" in desk.tracepin("resume", "1", expect=3).output
    assert len(held.listed("show=waiting")) == 5

    held.decide(first, "overrule")
    opened_earlier = held.form("/runs/1")
    held.decide(second, "overrule")
    assert "worse after you opened this page" in opened_earlier(note="It is intended.").text
    accept = held.form("/runs/1")
    assert [accept(note="It is intended.").status for _ in range(2)] == [303, 303]
    assert "has this change already" in accept(note="Another reason.").text
    assert not held.listed("show=waiting")
    desk.tracepin("resume", "1", expect=1)

    desk.tracepin("runs", "prune", "--days", "1e-9")
    assert held.listed("") == [first, second]
    desk.tracepin("accept", "1", "--undo")
    desk.tracepin("resume", "1", expect=1)


def test_an_upgrade_finds_the_held_cases_and_the_acceptances_that_stand(on_both_databases, desk, held):
    first, second = held.listed("show=held")
    held.decide(first, "accept", note="It is intended.")
    desk.tracepin("accept", "1", "--undo")
    held.decide(second, "accept", note="It is intended.")
    results = "SELECT * FROM case_results ORDER BY place"
    expected = desk.project.query(results)
    with desk.project.database() as database, database.write() as connection:
        # Earlier versions kept an acceptance that was undone, and let a later decision hide one that stood.
        for path, decision in ((first, "accept"), (second, "agree")):
            position = path.rpartition("/")[2]
            connection.exec_driver_sql(f"UPDATE case_results SET decision = '{decision}' WHERE position = {position}")
        connection.exec_driver_sql("ALTER TABLE case_results DROP COLUMN is_held")
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0008'")
    assert desk.project.query(results) == expected
    assert held.listed("show=held") == [first]


def test_every_format_shows_where_a_review_made_the_regression(desk, held):
    assert "Review the 2 held cases" in held.ask("/runs/1").text
    first, _ = held.listed("show=held")
    held.decide(first, "overrule")
    files = ("--markdown", "r.md", "--junit", "r.xml", "--html", "r.html")
    ended = desk.tracepin("resume", "1", *files, expect=1)
    assert re.search(r"refund .* REGRESSION", ended.output)
    assert "If it is intended: tracepin accept 1" in ended.output
    assert "Review it" not in ended.output
    assert ended.report["candidates"][0]["hold"]["by_stratum"] == {"refund": "regression"}
    assert re.search(r"refund.*\*\*regression\*\* \|", (desk.path / "r.md").read_text())
    failed = [test.get("name") for test in ElementTree.parse(desk.path / "r.xml").findall(".//testcase[failure]")]
    assert failed == ["verdict", "review in the suite", "review in stratum refund"]
    for page in ((desk.path / "r.html").read_text(), held.ask("/runs/1").text):
        assert page.partition('class="grid"')[2].partition("</table>")[0].count("badge regression") == 2
    assert ">held<" not in held.ask("/review").text
    assert "The run stays a regression" in desk.tracepin("accept", "1", "--reason", "x").output
    assert Project().report(1).verdict == "regression"


def test_after_an_erasure_an_objection_still_closes_a_gate_that_had_opened(desk, held):
    first, second = held.listed("show=waiting&stratum=refund")
    for path in (first, second):
        held.decide(path, "agree")
    desk.tracepin("traces", "delete", "--meta", "topic=timetable", "--yes")
    desk.tracepin("resume", "1")
    held.decide(first, "overrule")
    desk.tracepin("resume", "1", expect=1)
    desk.tracepin("traces", "delete", "--meta", "topic=refund", "--yes")
    assert "refund" not in str(desk.tracepin("resume", "1", expect=1).report["candidates"][0]["hold"])


def test_each_candidate_is_held_by_itself_however_old_its_run(desk, serve):
    desk.project.pin(conversations(refund=3, timetable=1))
    hold(desk)
    desk.tracepin("run", "desk", "--model", "twin", "--model", "wrong", expect=1)
    with desk.project.database() as database, database.write() as connection:
        columns = "suite_id, status, priority, on_cluster, max_calls, created_at, spec"
        for _ in range(RUNS_A_PAGE + 1):
            connection.exec_driver_sql(f"INSERT INTO runs ({columns}) SELECT {columns} FROM runs WHERE id = 1")
    site = serve()
    queues = re.findall(r'data-row href="([^"]+)', site.ask("/review").text)
    assert queues == ["/runs/1/cases?show=held", "/runs/1/cases?arm=2&amp;show=waiting"]

    desk.tracepin("accept", "1", "--model", "wrong", "--stratum", "refund", "--reason", "x")
    assert not site.listed("arm=2&show=waiting&stratum=refund")
    assert [each.verdict for each in Project().report(1).candidates] == ["inconclusive", "regression"]
    for path in site.listed("show=held"):
        site.decide(path, "agree")
    assert [each.verdict for each in Project().resume(1).candidates] == ["pass", "regression"]


def test_a_hold_finds_its_stratum_under_a_longer_or_a_merged_name(desk):
    desk.project.pin(conversations(refund=3, timetable=3, luggage=1), name="plain")
    with desk.project.database() as database:
        pin(database, "desk", size=None, axes=["topic", "tool_depth"])
    for name, stratum in (("refund", r"refund/2-3-tools.*"), ("luggage", r".*\+other")):
        hold(desk, name)
        report = desk.tracepin("run", "desk", "--no-baseline", expect=3).report
        [found] = report["candidates"][0]["hold"]["strata"]
        assert re.fullmatch(stratum, found)
        assert "lacks" not in str(report["notes"])
    with desk.project.database() as database:
        pin(database, "desk", size=4, axes=["topic", "tool_depth"])
    hold(desk, ["refund", "timetable"])
    report = desk.tracepin("run", "desk", "--no-baseline", expect=3).report
    assert "other" in report["candidates"][0]["hold"]["strata"]
    hold(desk, "fund")
    assert "not a stratum of any suite" in desk.tracepin("run", "desk", expect=2).output


@pytest.mark.parametrize("pair_by", [None, "task"])
def test_a_comparison_of_recordings_is_held_too(desk, serve, pair_by):
    records = [
        record | {"id": f"{release}-{task}", "metadata": record["metadata"] | {"release": release, "task": task}}
        for release in ("old", "new")
        for task, record in enumerate(conversations(refund=30))
    ]
    hold(desk)
    Project().import_traces(desk.project.write_traces(records))
    assert Project().compare("release", "old", "new", pair_by=pair_by, by="topic").candidates[0].awaits_review
    site = serve()
    for path in site.listed("show=held"):
        site.decide(path, "agree")
    assert Project().report(1).verdict == "pass"


def test_a_held_stratum_of_which_no_case_was_replayed_is_a_doubt(desk):
    records = list(conversations(timetable=3, refund=1))
    for record in records:
        record["messages"][0] = {"role": "system", "content": f"You know about {record['metadata']['topic']}."}
    desk.project.pin(records)
    desk.write("old.txt", "You know about timetable.")
    desk.write("new.txt", "You know all about the timetable.")
    hold(desk)
    ended = desk.tracepin("run", "desk", "--template", "new.txt", "--old-template", "old.txt", expect=3)
    assert "refund is on hold, but none of its cases was replayed" in ended.output


def test_a_held_stratum_whose_cases_are_all_unchecked_is_queued_and_agreeing_does_not_pass_it(desk, serve):
    def refuse_refunds(request):
        is_refused = request["model"] == "judge" and "refund" in request["messages"][-1]["content"]
        return error_response(400, "bad", "Cannot read this.") if is_refused else None

    desk.project.pin(conversations(refund=3, timetable=3))
    desk.model("judge", lambda *_: '{"reason": "Alike.", "aspect": "none", "verdict": "equivalent"}')
    desk.provider.intercept = refuse_refunds
    hold(desk)
    desk.tracepin("run", "desk", "--model", "wrong", expect=3)
    site = serve()
    waiting = site.listed("show=waiting&stratum=refund")
    assert len(waiting) == 2
    for path in waiting:
        site.decide(path, "agree")
    assert site.listed("show=waiting&stratum=refund") == []
    desk.tracepin("resume", "1", expect=3)
