import html
import re
import shutil
import urllib.request
from urllib.parse import urlencode

import pytest
from playwright.sync_api import sync_playwright

from tests.support.servers import wait_for
from tracepin_console.demo import rail_desk

OWN_ADDRESSES = ("http://127.0.0.1:", "https://127.0.0.1:", "file:")
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")  # the lightest first


class _Stay(urllib.request.HTTPErrorProcessor):
    def http_response(self, request, response):
        return response


class Site:
    def __init__(self, project, words, tokens):
        self.server = project.start(*words, env=project.env | tokens)
        self.address = wait_for(lambda: re.search(r"http://127[\d.:]+", self.server.output), "the server")[0]

    def ask(self, path, form=None, headers=()):
        """It follows no redirect, and raises for no status."""
        request = urllib.request.Request(self.address + path, form and urlencode(form).encode(), dict(headers))
        with urllib.request.build_opener(_Stay, urllib.request.ProxyHandler({})).open(request) as response:
            response.text = response.read().decode()
        assert response.status < 500, self.server.output
        return response

    def listed(self, query, run=1):
        """Give the addresses of a run's cases under some filters."""
        found = re.findall(r'data-row href="([^"?]+)', self.ask(f"/runs/{run}/cases?{query}").text)
        return [path + "".join(f"?{arm}" for arm in re.findall(r"arm=\d+", query)) for path in found]

    def form(self, path):
        """Open a page now, and give a function that sends its form as it then was."""
        form = self.ask(path).text.partition('<form class="card review"')[2]
        action = html.unescape(re.search(r'action="([^"#]+)', form)[1])
        hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form)
        fields = {name: html.unescape(value) for name, value in hidden} | {"reviewer": "first reviewer"}
        return lambda **typed: self.ask(action, fields | typed)

    def decide(self, path, decision, **typed):
        response = self.form(path)(decision=decision, **typed)
        assert response.status == 303, response.text


@pytest.fixture
def serve(project):
    return lambda *words, **tokens: Site(project, words or ("view", "--no-browser"), tokens)


@pytest.fixture
def desk(folder):
    """A steady desk, one that skips the check in refunds, and one that gets their figures wrong."""
    folder.model("desk", rail_desk.Desk(0, 0))
    folder.model("hasty", rail_desk.Desk(0, 0, skipped_check=1))
    folder.model(
        "wrong", lambda request, rng: rail_desk.Desk(float("refund" in str(request["messages"][1])), 0)(request, rng)
    )
    folder.model("judge", lambda request, _: rail_desk.judge(request, _Careful()))
    return folder


class _Careful:
    def random(self):
        return 1


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def new_page():
    """Opens pages that share no cookies. Fails on any script error, blocked content, dialog or request to elsewhere."""
    program = next(filter(None, map(shutil.which, BROWSERS)), None)
    assert program, "Chromium is not installed; scripts/test installs it"
    faults = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)

        def open_page(**options):
            opened = browser.new_page(**options)
            opened.on("pageerror", faults.append)
            opened.on("dialog", faults.append)
            opened.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
            opened.on("request", lambda sent: sent.url.startswith(OWN_ADDRESSES) or faults.append(sent.url))
            return opened

        yield open_page
        browser.close()
    assert not faults
