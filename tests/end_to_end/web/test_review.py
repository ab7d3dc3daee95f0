"""Queues, holds and labels, over HTTP."""

import csv
import re

import pytest

from tracepin_console.demo import rail_desk


def test_a_held_gate_opens_with_its_reviews_and_closes_on_an_overruled_pass(desk, serve, database_url, monkeypatch):
    monkeypatch.setenv("TRACEPIN_DATABASE", database_url)
    desk.project.env["TRACEPIN_DATABASE"] = database_url
    desk.project.pin(200, size=60)
    review = {"hold": "refund", "hold_sample": 3, "sample": 0}
    desk.project.configure(policy={"signals": {"latency": "off"}, "review": review}, app_url="https://gate.example")
    held = desk.tracepin("run", "desk", expect=3)
    assert "held for the review of 3 cases in refund" in held.output
    assert "Review it: https://gate.example/runs/1" in held.output
    site, calls = serve(), desk.provider.served.total()
    assert ">held<" in site.ask("/review").text
    first, *others = site.listed("show=waiting")
    for path in others:
        site.decide(path, "agree")
    assert "review of 1 case" in desk.tracepin("resume", "1", expect=3).output
    site.decide(first, "agree")
    desk.tracepin("resume", "1")
    site.decide(first, "overrule", note="=1+1")
    overruled = desk.tracepin("resume", "1", expect=1)
    assert f"a review found {overruled.report['candidates'][0]['hold']['worse'][0]} worse" in overruled.output
    assert desk.provider.served.total() == calls

    rows = list(csv.DictReader(site.ask("/runs/1/cases.csv?show=reviewed").text.splitlines()))
    assert sorted((row["decision"], row["note"]) for row in rows) == [
        ("agree", ""),
        ("agree", ""),
        ("overrule", "'=1+1"),
    ]
    pages = [site.listed(query) for query in ("", "after=50")]
    assert [len(each) for each in pages] == [50, 10]
    assert len({*pages[0], *pages[1]}) == 60
    assert site.listed("name=%25") == site.listed("name=%00&stratum=%00") == []
    assert all(site.ask(path).status == 200 for path in ("/", "/runs/1", first, "/suites", "/suites/desk"))

    desk.tracepin("traces", "delete", "--meta", "topic=refund", "--yes")
    assert not desk.project.query("SELECT * FROM reviews")
    assert "were erased; run it again" in desk.tracepin("resume", "1", expect=1).output
    assert site.ask(first).status == 404
    assert len(site.listed("stratum=refund")) == 0


def test_the_queue_has_the_regressions_and_some_passes_whose_reviews_calibrate_the_judge(desk, serve):
    desk.project.pin(
        [
            *rail_desk.conversations(3, topic="refund"),
            *(record | {"id": f"other-{record['id']}"} for record in rail_desk.conversations(30, topic="timetable")),
        ]
    )
    desk.project.configure(policy={"signals": {"latency": "off"}, "review": {"sample": 6}})
    desk.tracepin("run", "desk", "--model", "wrong", expect=1)
    assert "too few" in desk.tracepin("judge", "calibrate", "--reviews", expect=2).output
    site = serve()
    regressions, queue = site.listed("show=regression"), site.listed("show=queue")
    assert (len(regressions), queue[:3], len(queue)) == (3, regressions, 9)
    assert re.search(r"Judge, worse:</b> The right figure is \d+", site.ask(regressions[0]).text)
    for path, decision in zip(regressions, ("agree", "agree", "overrule"), strict=True):
        site.decide(path, decision)
    labels = desk.project.query("SELECT label FROM reviews ORDER BY id")
    assert labels == [("b_better",), ("b_better",), ("equivalent",)]
    assert (
        "Agreement with the labels  66.7%" in desk.tracepin("judge", "calibrate", "--reviews", "--suite", "desk").output
    )


def test_every_kind_of_run_has_its_pages_and_a_wrong_address_says_so(desk, serve):
    desk.project.pin(6)
    desk.write("x.cases.yaml", "model: desk\ncases: [{name: a/b, input: Please refund, must: {contains: zzz}}]")
    for words, code in (
        (("desk", "--model", "desk", "--model", "hasty", "--smoke", "--max-calls", "9"), 3),
        (("desk", "--model", "desk", "--model", "echo"), 1),
        (("x.cases.yaml",), 1),
        (("desk", "--model", "absent"), 2),
    ):
        desk.tracepin("run", *words, expect=code)
    desk.tracepin("store-baseline", "desk")
    site, seen, waiting = serve(), set(), ["/"]
    while waiting:
        response = site.ask(path := waiting.pop())
        assert response.status in (200, 303), path
        links = {link.replace("&amp;", "&") for link in re.findall(r'href="(/[^"]*)"', response.text)}
        waiting += [link for link in links - seen if "pair=" not in link and not re.search(r"cases/.*stratum", link)]
        seen |= links
    assert {"/runs/2/cases/0?arm=2", "/runs/3/cases/0", "/runs/4", "/runs/5", "/suites/x.file"} <= seen
    for path in ("/runs/9", "/runs/x", "/runs/4/cases", "/runs/2/cases/99", "/runs/2/cases/0?arm=7", "/suites/none"):
        assert site.ask(path).status == 404, path


@pytest.mark.parametrize(
    ("form", "complaint"), [({"reviewer": " "}, "enter yours"), ({"decision": "x"}, "no decision")]
)
def test_a_refused_review_keeps_its_note(desk, serve, form, complaint):
    desk.project.pin(1)
    desk.tracepin("run", "desk", "--no-baseline")
    refused = serve().ask("/runs/1/cases/0", {"decision": "agree", "reviewer": "a", "note": "Long thoughts"} | form)
    assert (refused.status, complaint in refused.text, 'value="Long thoughts"' in refused.text) == (400, True, True)


def test_a_hold_closes_on_a_warning_that_a_reviewer_confirms_and_a_mistyped_one_is_refused(desk, serve):
    desk.project.pin(2, topic="refund")
    policy = {"signals": {"latency": "off", "answer": "warn"}}
    desk.project.configure(policy=policy | {"review": {"hold": "refunds"}})
    assert "not a stratum of any suite" in desk.tracepin("run", "desk", expect=2).output
    desk.project.configure(policy=policy | {"review": {"hold": "refund"}})
    desk.tracepin("run", "desk", "--model", "wrong", expect=3)
    site = serve()
    first, second = site.listed("show=waiting")
    site.decide(first, "accept", note="A passenger's name")
    assert "review of 1 case" in desk.tracepin("resume", "1", expect=3).output
    assert "accepted as" in site.ask("/runs/1").text
    assert "passenger" not in site.ask("/suites/desk").text
    site.decide(second, "agree")
    desk.tracepin("resume", "1", expect=1)
