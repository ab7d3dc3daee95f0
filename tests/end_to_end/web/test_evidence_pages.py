"""One run with faults that are hard to see, in every report and in a real Chromium."""

import re
from xml.etree import ElementTree

from playwright.sync_api import expect

from tests.support import travel_desk

COPIES = 2  # of each topic, so that more strata fail than a report has room for by default


def test_every_report_and_page_leads_to_the_true_difference(folder, serve, page):
    travel_desk.install(folder)
    records = list(travel_desk.conversations(8))
    for number, record in enumerate(records):
        record["metadata"]["topic"] += str(number % COPIES)
    folder.project.pin(records)
    folder.project.configure(policy={"preset": "prompt-edit", "signals": {"latency": "off", "tokens": "off"}})
    files = ("--html", "report.html", "--markdown", "report.md", "--junit", "report.xml", "--trace-text")
    ended = folder.tracepin("run", "desk", "--model", "faulty", *files, expect=1)
    [candidate] = ended.report["candidates"]
    failing = set().union(*ended.regressed.values())
    assert len(failing) == COPIES * len(travel_desk.TOPICS)

    check_examples(candidate["examples"], failing)
    check_text_reports(folder)
    site = serve()
    for address in ((folder.path / "report.html").as_uri(), f"{site.address}/runs/1"):
        page.goto(address)
        check_cards(page, failing, candidate["failed_cases"])
    check_case_pages(page, lambda name: page.goto(f"{site.address}/runs/1/cases?open={name}"))


def check_examples(examples, failing):
    assert {example["stratum"] for example in examples} == failing
    by_topic = {example["stratum"][:-1]: example for example in examples}
    beaten = by_topic["beaten"]
    assert (beaten["expected"], beaten["on_baseline"]) == ("The office is in Nowhere.", "The office is in Rome.")
    for topic in ("changed", "mail", "terms", "order"):
        assert ("Rome" in by_topic[topic]["expected"], "Nowhere" in by_topic[topic]["found"]) == (True, True), topic
    assert by_topic["order"]["problem"] == 'legs.40.to is "Nowhere", expected "Rome"'
    assert "Paris" in by_topic["dropped"]["problem"]


def check_text_reports(folder):
    junit = "".join(ElementTree.parse(folder.path / "report.xml").getroot().itertext())
    for text in (folder.tracepin("runs", "show", "1").output, junit):
        assert re.search(r"terms-\d \(answer.*\n.*\n *recorded.* Rome\..*\n *replayed.* Nowhere\.", text)
        assert "Not shown: " in text
    assert "Not shown: " in (folder.path / "report.md").read_text()
    case = folder.tracepin("runs", "show", "1", "--case", "mail-1").output
    assert f"says: {travel_desk.SAID_FIRST}" in case
    assert re.search(r"What differs.*\n *recorded: send_mail\(body: ….* Rome\.", case)


def check_cards(page, failing, failed_cases):
    cards = page.locator("article").all()
    assert {card.locator("h3 span bdi").inner_text() for card in cards} == failing
    for card in cards:
        assert len(set(card.locator(".text").all_inner_texts())) == 2
        assert card.locator("mark").count()
    assert set(page.locator("article h3 bdi, .left-out bdi").all_text_contents()) >= set(failed_cases)


def check_case_pages(page, open_case):
    marked = page.locator(".candidate .step:is(.changed, .missing, .extra)")
    open_case("changed-1")
    expect(marked).to_have_class(["step changed first"])
    expect(marked.locator("mark")).to_have_text(["Nowhere"])
    expect(page.locator(".side .said")).to_have_text([travel_desk.SAID_FIRST] * 3)

    open_case("dropped-1")
    expect(marked).to_have_class(["step missing first"])
    assert marked.bounding_box()["y"] == page.locator(".recording .step", has_text="Paris").bounding_box()["y"]

    open_case("dropped-0")
    expect(page.locator(".candidate")).to_contain_text("The request was filtered.")
    expect(marked).to_have_count(0)

    open_case("beaten-1")
    expect(page.locator(".side mark")).to_have_text(["Nowhere", "Rome", "Nowhere"])

    page.set_viewport_size({"width": 390, "height": 800})
    open_case("terms-1")
    expect(page.locator(".difference mark", has_text="Nowhere")).to_be_in_viewport()
    answer = page.locator(".candidate .answer")
    assert "Clause 30" not in answer.inner_text()
    answer.locator("summary").first.click()
    assert "Clause 30" in answer.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
