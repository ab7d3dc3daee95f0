"""The app and the HTML file in a real Chromium."""

import re
import threading

from playwright.sync_api import expect

from tests.support.servers import free_port
from tracepin_console.demo import rail_desk

NASTY = '<img src=x onerror=alert(1)>"></div><script>alert(2)</script>{{7*7}}'
expect.set_options(timeout=30_000)


def test_from_a_run_to_a_failing_case_which_is_reviewed_and_accepted(desk, serve, page):
    desk.project.pin(200, size=24)
    failed = desk.tracepin("run", "desk", "--model", "hasty", expect=1).report["candidates"][0]["failed_cases"]
    page.goto(serve().address)
    page.get_by_role("link", name="hasty").click()
    expect(page.locator("h1")).to_have_text("Regression tools in refund")
    page.locator(".grid tr", has_text="refund").get_by_role("link", name="regression").click()
    expect(page).to_have_url(re.compile(r"/runs/1/cases\?stratum=refund&signal=tools"))
    page.wait_for_load_state()
    for key in ("j", "j", "k", "Enter"):
        page.keyboard.press(key)

    expect(page.locator("h1")).to_contain_text(failed[0])
    difference = page.locator(".candidate .step.first")
    expect(difference).to_contain_text("step 2: called issue_refund, expected check_fare_rules")
    beside = page.locator(".recording .step", has_text="check_fare_rules")
    assert difference.bounding_box()["y"] == beside.bounding_box()["y"]
    for key, name in (("j", failed[1]), ("k", failed[0])):
        page.wait_for_load_state()
        page.keyboard.press(key)
        expect(page.locator("h1")).to_contain_text(name)

    page.get_by_label("Your name").press_sequentially("jk 审核员")  # typing moves nowhere
    page.keyboard.press("Enter")  # and Enter decides nothing
    page.get_by_role("button", name="Overrule").click()
    expect(page.locator("h1")).to_contain_text(failed[1])
    expect(page.get_by_label("Your name")).to_have_value("jk 审核员")
    page.get_by_role("button", name="Accept the change").click()
    expect(page.get_by_role("alert")).to_contain_text("say in the note why")
    page.get_by_label("Note").fill("The check moved.")
    page.get_by_role("button", name="Accept the change").click()
    page.get_by_role("link", name="cases", exact=True).click()
    page.get_by_label("Show").select_option("reviewed")
    expect(page.locator("tbody tr td:last-child")).to_have_text(["overruled", "accepted the change"])
    assert desk.project.query("SELECT decision, reviewer FROM reviews") == [
        ("overrule", "jk 审核员"),
        ("accept", "jk 审核员"),
    ]

    page.get_by_role("link", name="run 1").click()
    page.get_by_label("Why it is intended").fill("It moved everywhere.")
    page.get_by_role("button", name="Accept").click()
    expect(page.get_by_role("alert")).to_contain_text("the tool check_fare_rules from")
    page.get_by_role("button", name="Accept, and lose that coverage").click()
    expect(page.locator("h1")).to_contain_text("desk@3")
    expect(page.locator("main")).to_contain_text("Accepted from run 1: It moved everywhere. (jk 审核员)")
    expect(page.locator("main")).to_contain_text("the tool check_fare_rules")
    desk.tracepin("run", "desk", "--model", "hasty")


def test_behind_its_token_a_page_follows_a_run_to_its_verdict(desk, serve, page):
    desk.project.pin(4, topic="luggage")
    site = serve("serve", "--port", free_port(), TRACEPIN_VIEW_TOKEN="sesame")
    reached, released = threading.Event(), threading.Event()

    def hold_the_cases(request):
        if "booking" in str(request["messages"]):
            reached.set()
            released.wait(60)

    desk.provider.intercept = hold_the_cases
    running = desk.project.start("run", "desk", "--no-baseline")
    try:
        assert reached.wait(60)
        page.goto(f"{site.address}/runs/1")
        page.get_by_label("TRACEPIN_VIEW_TOKEN").fill("sesame")
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("Running screening")
        expect(page.locator("main")).to_contain_text("0 of 4 replays")
    finally:
        released.set()
    expect(page.locator("h1")).to_contain_text("Pass")
    assert running.wait().code == 0


def test_trace_text_stays_text_and_no_page_is_wider_than_a_phone(desk, serve, page):
    records = list(rail_desk.conversations(3, topic="refund"))
    for record in records:
        record |= {"id": record["id"] + NASTY, "metadata": {"topic": NASTY + "退款" * 30}}
        record["messages"][1]["content"] += NASTY + "x" * 300 + "\ud83d"
    desk.project.pin(records)
    desk.model(NASTY, lambda *_: f"金额是 1 欧元{NASTY}")
    desk.tracepin("run", "desk", "--model", NASTY, "--html", "report.html", expect=1)
    site = serve()
    site.ask("/runs/1/cases/0", {"decision": "agree", "reviewer": NASTY, "note": NASTY})
    page.set_viewport_size({"width": 360, "height": 700})
    paths = (
        "/",
        "/review",
        "/runs/1",
        "/runs/1/cases",
        "/runs/1/cases/0",
        "/suites/desk",
        f"/suites/{NASTY.replace('/', '')}",
    )
    for address in (*(site.address + path for path in paths), (desk.path / "report.html").as_uri()):
        page.goto(address)
        assert "<img src=x onerror=alert(1)>" in page.locator("main").text_content(), address
        assert page.locator("main img, main script").count() == 0, address
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address
    assert page.locator(".banner").evaluate("banner => getComputedStyle(banner).borderLeftWidth") == "5px"
    assert page.locator("a[href^='/'], link, script").count() == 0
