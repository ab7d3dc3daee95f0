"""A team's setup: CI triggers a cluster, and reviewers sign in through a TLS proxy, in a real Chromium."""

from playwright.sync_api import expect

from tests.support.cluster import Cluster
from tests.support.servers import free_port
from tests.support.tls_proxy import tls_proxy

TOKEN = "sesame-0123"


def sign_in(page, token=TOKEN):
    page.get_by_label("TRACEPIN_VIEW_TOKEN").fill(token)
    page.keyboard.press("Enter")


def test_reviewers_behind_a_tls_proxy_decide_a_gate_that_ci_triggered(desk, broker, postgres, serve, new_page):
    project = desk.project
    cluster = Cluster(project, broker, postgres.migrated_database())
    project.pin(4, topic="refund")
    site = serve("serve", "--port", free_port(), TRACEPIN_VIEW_TOKEN=TOKEN)

    def job(code):
        words = "trigger", "desk", "--key", "job-1"
        return project.tracepin(*words, expect=code, env={"TRACEPIN_BROKER": broker.url}).output

    with tls_proxy(site.address, desk.path) as address:
        review = {"hold": "refund", "hold_sample": 2, "sample": 0}
        project.configure(policy={"signals": {"latency": "off"}, "review": review}, app_url=address)
        cluster.up()
        assert f"Review it: {address}/runs/1" in job(3)
        calls = desk.provider.served.total()

        first, second = (new_page(ignore_https_errors=True, java_script_enabled=each) for each in (True, False))
        first.goto(f"{address}/runs/1")
        sign_in(first, "wrong")
        expect(first.get_by_role("alert")).to_have_text("That token is wrong.")
        first.goto(first.url)  # as by Enter in the address bar
        sign_in(first)
        first.get_by_role("link", name="Review the 2 held cases").click()
        [cookie] = first.context.cookies()
        assert (cookie["secure"], cookie["httpOnly"]) == (True, True)
        first.locator("[data-row]").first.click()
        first.get_by_label("Your name").fill("first reviewer")
        second.goto(first.url)
        sign_in(second)
        second.get_by_label("Your name").fill("second reviewer")

        first.get_by_label("Note").fill('The "fee" is <b>wrong</b>.')
        first.context.clear_cookies()  # A browser drops the cookie when the sign-in expires.
        first.get_by_role("button", name="Overrule").click()
        expect(first.get_by_role("status")).to_contain_text("not saved yet")
        sign_in(first, "wrong")
        expect(first.get_by_role("alert")).to_be_visible()
        sign_in(first)
        expect(first.get_by_role("button", name="Sign out")).to_be_visible()

        second.get_by_role("button", name="Agree").click()
        expect(second.get_by_role("alert")).to_contain_text("reviewed after you opened it")
        expect(second.locator(".past")).to_contain_text("first reviewer overruled: it is worse")
        expect(second.locator(".past")).to_contain_text('The "fee" is <b>wrong</b>.')
        assert "REGRESSION: a review found" in job(1)
        second.get_by_label("Note").fill("The fee changed in May.")
        second.get_by_role("button", name="Agree").click()
        expect(second.locator(".past")).to_have_count(0)

        # The second half of a double click may land on the next page. Its first moment is held still here.
        button = first.get_by_role("button", name="Agree")
        first.add_init_script("addEventListener('animationstart', () => document.getAnimations().map(a => a.pause()))")
        first.reload()
        expect(button).to_have_css("pointer-events", "none")

        second.get_by_role("button", name="Agree").click()
        expect(second.locator("h1")).to_contain_text("Pass")
        assert "cleared by a later one" in job(0)
        assert desk.provider.served.total() == calls

        second.get_by_role("button", name="Sign out").click()
        expect(second.locator("h1")).to_have_text("Sign in")
        assert second.context.cookies() == []
        assert second.goto(f"{address}/runs/1").status == 401
    assert TOKEN not in site.server.output + str(project.query("SELECT * FROM reviews"))
    project.close()  # before its Redis goes
