"""Lists keep their filters and their place, and a page says what is happening to its run."""

import re

from aiohttp import web
from playwright.sync_api import expect

from tests.support.servers import wait_for


def press(page, *keys):
    page.wait_for_load_state()
    for key in keys:
        page.keyboard.press(key)


def test_back_keeps_the_filters_and_the_place_and_the_keys_cross_pages(desk, serve, page):
    desk.project.pin(200, size=52)
    desk.tracepin("run", "desk", "--model", "desk", "--no-baseline", expect=None)
    cases = f"{serve().address}/runs/1/cases"
    rows, stratum = page.locator("[data-row]"), page.get_by_label("Stratum")
    page.goto(cases)
    stratum.select_option("refund")
    expect(page.get_by_role("link", name="CSV")).to_have_attribute("href", re.compile("stratum=refund"))
    page.go_back()
    expect(page.locator("h1")).to_contain_text("52 cases")
    expect(stratum).to_have_value("")

    press(page, "j", "j", "j", "Enter")
    expect(page.locator(".sides")).to_be_visible()
    page.go_back()
    expect(rows.nth(2)).to_be_focused()
    rows.last.focus()
    press(page, "j")
    expect(rows).to_have_count(2)
    expect(rows.first).to_be_focused()
    press(page, "k")
    expect(rows).to_have_count(50)
    expect(rows.last).to_be_focused()

    press(page, "Enter")
    expect(page.locator(".sides")).to_be_visible()
    with page.expect_navigation():
        press(page, "j")
    page.get_by_role("link", name="cases", exact=True).click()
    expect(rows).to_have_count(2)
    expect(rows.first).to_be_focused()

    page.goto(f"{cases}?tool=gone")
    expect(page.locator("[name=tool]")).to_have_value("gone")


def test_a_live_page_shows_an_outage_then_the_cancelling_and_says_when_it_is_stale(desk, serve, page):
    desk.project.pin(4, topic="luggage")
    site = serve()

    def fail_after_the_probe(_):
        return web.Response(status=503) if desk.project.query("SELECT 1 FROM runs WHERE round > 0") else None

    desk.provider.intercept = fail_after_the_probe
    running = desk.project.start("run", "desk", "--no-baseline")
    wait_for(lambda: "Waiting: provider main, model desk is failing (HTTP 503" in running.output, "the outage")
    page.goto(f"{site.address}/runs/1")
    expect(page.get_by_role("status")).to_contain_text("model desk is failing (HTTP 503")

    desk.tracepin("cancel", "1")
    expect(page.locator("h1")).to_have_text("Cancelled with no verdict")
    expect(page.locator("main")).to_contain_text("To start again, run tracepin run desk@1 --no-baseline")

    page.goto(site.address)
    site.server.kill()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
