"""Who may read the app and write through it."""

import pytest

from tests.support.servers import free_port
from tracepin.errors import UsageError
from tracepin_console.web.guard import access_at

REVIEW = {"decision": "agree", "reviewer": "tester"}


def test_on_loopback_it_answers_only_its_own_name_and_its_own_forms(desk, serve):
    desk.project.pin(2)
    desk.tracepin("run", "desk", "--no-baseline")
    site = serve()
    assert "default-src 'none'" in site.ask("/").headers["Content-Security-Policy"]
    for headers in ({"Host": "rebound.example"}, {"X-Forwarded-For": "203.0.113.1"}):
        assert site.ask("/runs/1", headers=headers).status == 403
    for headers in ({"Origin": "http://localhost:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert site.ask("/runs/1/cases/0", REVIEW, headers).status == 403
    assert not desk.project.query("SELECT * FROM reviews")
    assert site.ask("/runs/1", headers={"Sec-Fetch-Site": "cross-site"}).status == 200  # a link from a comment
    assert site.ask("/runs/1/cases/0", REVIEW, {"Origin": site.address}).status == 303
    assert site.ask("/v1/records", {"a": "b"}).status == 403


def test_each_token_opens_only_its_own_part(serve):
    site = serve("serve", "--port", free_port(), TRACEPIN_INGEST_TOKEN="write", TRACEPIN_VIEW_TOKEN="read")
    for path in ("/", "/runs/1", "/runs/1/cases.csv", "/suites"):
        assert site.ask(path, headers={"Authorization": "Bearer write"}).status == 401
    assert site.ask("/runs/1/cases/0", REVIEW).status == 401
    assert site.ask("/", headers={"Authorization": "Bearer read", "Host": "team.example"}).status == 200
    assert site.ask("/v1/records", {"a": "b"}, {"Authorization": "Bearer read"}).status == 401
    assert site.ask("/login", {"token": "write"}).status == 401

    signed_in = site.ask("/login", {"token": "read", "to": "//elsewhere.example"})
    cookie = signed_in.headers["Set-Cookie"]
    assert (signed_in.headers["Location"], "HttpOnly" in cookie, "read" in cookie) == ("/", True, False)
    session = cookie.partition(";")[0]
    assert site.ask("/suites", headers={"Cookie": session}).status == 200
    assert site.ask("/suites", headers={"Cookie": session.replace("=1", "=2")}).status == 401


def test_with_only_an_ingest_token_the_app_is_closed(serve):
    site = serve("serve", "--port", free_port(), TRACEPIN_INGEST_TOKEN="write")
    assert "TRACEPIN_VIEW_TOKEN" in site.ask("/").text
    assert site.ask("/suites", headers={"Authorization": "Bearer write"}).status == 404


def test_one_token_for_both_is_refused(monkeypatch):
    for name in ("TRACEPIN_INGEST_TOKEN", "TRACEPIN_VIEW_TOKEN"):
        monkeypatch.setenv(name, "same")
    with pytest.raises(UsageError, match="another value"):
        access_at("127.0.0.1")
