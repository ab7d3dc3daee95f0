import json
import socket

import pytest

from tests.support.sample_reports import MARKUP, candidate, ending, everywhere, huge
from tracepin.config.project import WebhookSettings
from tracepin_console.reports import webhook
from tracepin_console.reports.slack import slack_message
from tracepin_console.reports.view import ResultView

REGRESSED = ResultView(ending(candidate()))


def post(**settings):
    return webhook.post(WebhookSettings(**settings), REGRESSED)


def texts(message):
    return [block["text"] for block in message["blocks"] if "text" in block]


@pytest.mark.parametrize(
    ("url", "settings", "key"),
    [
        ("https://hooks.slack.com/services/x", {}, "blocks"),
        ("https://hooks.slack.com/services/x", {"format": "json"}, "outcome"),
        ("https://example.com/hooks.slack.com", {}, "outcome"),
        ("https://example.com/x", {"format": "slack"}, "blocks"),
    ],
)
def test_the_format_follows_the_host_unless_it_is_set(url, settings, key):
    assert key in json.loads(webhook.body(WebhookSettings(**settings), url, REGRESSED))


def test_only_the_chosen_outcomes_are_posted(channel):
    assert (post(on=["pass", "error"]), channel.posts) == (None, [])
    assert post(on="regression") is None
    assert [(each["outcome"], each["exit_code"], each["report"]["run"]) for each in channel.posts] == [
        ("regression", 1, 7)
    ]


@pytest.mark.parametrize(
    ("statuses", "attempts", "problem"),
    [([503, 429], 3, None), ([500] * 9, 3, "HTTP 500"), ([404], 1, "HTTP 404"), ([307], 1, "no redirect")],
)
def test_passing_faults_are_retried_and_redirects_are_not_followed(channel, statuses, attempts, problem):
    channel.statuses = list(statuses)
    said = post()
    assert len(channel.posts) == attempts
    assert problem in said if problem else said is None


def test_a_silent_or_closed_server_is_given_up_without_naming_it(channel, monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT_S", 0.05)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        monkeypatch.setenv("TRACEPIN_WEBHOOK_URL", f"http://127.0.0.1:{silent.getsockname()[1]}/s3cret")
        assert post() == "it could not be reached (ClientConnectorError), in 3 attempts"
        silent.listen()
        assert post() == "it did not answer in 0.05 s, in 3 attempts"


@pytest.mark.parametrize("url", ["s3cret", "ftp://127.0.0.1/s3cret", "http://[s3cret", "http://127.0.0.1:s3cret/"])
def test_a_wrong_address_is_not_repeated(monkeypatch, url):
    monkeypatch.setenv("HOOK", url)
    assert post(url_env="HOOK") == "HOOK holds no http or https address; set it again"


def test_a_missing_address_is_remarked_on_only_if_a_webhook_is_configured(monkeypatch):
    monkeypatch.delenv("TRACEPIN_WEBHOOK_URL", raising=False)
    assert post() is None
    assert post(format="slack") == "TRACEPIN_WEBHOOK_URL is not set"


@pytest.mark.parametrize("text", MARKUP, ids=range(len(MARKUP)))
def test_slack_gets_users_text_only_as_plain_text(text):
    for marked, plain in zip(everywhere(text), everywhere("plain"), strict=True):
        message = slack_message(ResultView(marked))
        assert message["text"] == slack_message(ResultView(plain))["text"]
        assert {(each["type"], each["emoji"], "<" in each["text"]) for each in texts(message)} == {
            ("plain_text", False, False)
        }


@pytest.mark.parametrize("text", ["退款" * 1000, "😀" * 2000, "&" * 2000], ids=range(3))
def test_slack_limits_hold(text):
    for ended in (huge(text), *everywhere(text)):
        message = slack_message(ResultView(ended))
        header, *sections = (len(each["text"].encode("utf-16-le")) // 2 for each in texts(message))
        assert len(message["blocks"]) <= 50
        assert 0 < header <= 150
        assert all(0 < size <= 3000 for size in sections)
