"""CI holds the broker's address and nothing else."""

import json
import subprocess

import pytest

from tests.support.servers import program, wait_for
from tracepin.cluster.triggers import REQUESTS, replies
from tracepin_console.demo.provider import Model, error_response
from tracepin_console.demo.rail_desk import HASTY_INSTRUCTION, Desk


@pytest.fixture
def ci(project, cluster):
    project.provider.models["hasty"] = Model(Desk(skipped_check=1))
    project.skip_ramp()
    project.pin(400, size=60)
    (folder := project.folder / "ci").mkdir()
    (folder / "prompt.md").write_text(HASTY_INSTRUCTION)
    return lambda *words: project.start("trigger", *words, folder=folder, env={"TRACEPIN_BROKER": cluster.broker.url})


def ending(cluster, key):
    def last():
        entries = cluster.broker.client.xrevrange(replies(key), count=1)
        return entries and json.loads(entries[0][1][b"reply"]).get("ending")

    return wait_for(last, f"the last reply to {key}")


def test_ci_gets_the_verdict_and_exit_code_of_a_run_without_trace_text(ci, cluster):
    cluster.up()
    ended = ci("desk", "--system-prompt", "prompt.md", "--key", "job-1").wait()
    assert (ended.code, ended.regressed) == (1, {"tools": {"refund"}})
    assert "REGRESSION: tools in refund" in ended.output
    assert ended.report["candidates"][0]["examples"]
    assert "booking R" not in str(cluster.broker.client.xrange(replies("job-1")))
    assert ci("desk", "--model", "twin").wait().code == 0
    missing = ci("desk", "--model", "tiwn").wait()
    assert (missing.code, "model tiwn" in missing.output, "There is no model" in missing.output) == (2, True, False)


def test_redis_cli_can_send_a_request_and_the_schedulers_config_can_allow_trace_text(ci, cluster, project):
    project.configure(cluster={"trace_text_in_replies": True})
    cluster.up()
    request = '{"suite": "desk", "models": ["hasty"]}'
    command = [
        program("redis-cli"),
        "-u",
        cluster.broker.url,
        "XADD",
        REQUESTS,
        "*",
        "key",
        "by-hand",
        "request",
        request,
    ]
    subprocess.run(command, check=True, capture_output=True)
    assert ending(cluster, "by-hand")["exit_code"] == 1
    assert "Please refund booking" in ci("desk", "--model", "hasty", "--key", "by-hand").wait().output


def test_a_retried_job_attaches_to_its_run_after_a_timeout_or_trouble(ci, cluster, project):
    job = ("desk", "--model", "hasty", "--key", "job-7")
    cluster.scheduler()
    timed_out = ci(*job, "--timeout", 3).wait()
    assert (timed_out.code, "--key job-7" in timed_out.output) == (4, True)

    project.provider.intercept = lambda _: error_response(429, "insufficient_quota", "No credit.")
    cluster.worker()
    assert "quota" in ci(*job).wait().output
    project.provider.intercept = None
    assert ci(*job).wait().code == 1

    paid = project.provider.served.total()
    assert ci(*job).wait().report["run"] == 1
    assert project.provider.served.total() == paid
    other = ci("desk", "--model", "twin", "--key", "job-7").wait()
    assert (other.code, "belongs to run 1" in other.output) == (2, True)


def test_a_newer_commit_cancels_the_older_run_and_never_the_reverse(ci, cluster, project):
    def push(commit, pull_request="shop#12"):
        count = len(project.query("SELECT id FROM runs"))
        job = ci("desk", "--model", "twin", "--pull-request", pull_request, "--commit", commit)
        wait_for(lambda: len(project.query("SELECT id FROM runs")) > count, "the run to be stored")
        return job

    cluster.scheduler()
    older, _, _, _ = push("aaa"), push("aaa", "shop#13"), push("bbb"), push("aaa")
    cancelled = older.wait()
    assert (cancelled.code, "newer commit bbb" in cancelled.output) == (4, True)
    assert [status for (status,) in project.query("SELECT status FROM runs ORDER BY id")] == ["cancelled"] + [
        "running"
    ] * 3


def test_a_request_that_nobody_took_is_withdrawn(ci, cluster):
    ended = ci("desk", "--timeout", 6).wait()
    assert (ended.code, "no scheduler is running" in ended.output) == (4, True)
    assert not cluster.broker.client.xlen(REQUESTS)


def test_a_request_that_redis_lost_is_sent_again(ci, cluster, project):
    job = ci("desk", "--model", "hasty")
    wait_for(lambda: cluster.broker.client.xlen(REQUESTS), "the request")
    cluster.broker.kill()
    cluster.broker.start()
    cluster.up()
    assert job.wait().code == 1
    assert project.query("SELECT count(*) FROM runs") == [(1,)]


BAD_REQUESTS = {
    "not-json": (b"\x80\x04pickle", "malformed"),
    "a-list": ("[]", "malformed"),
    "deep": ("[" * 100_000, "malformed"),
    "huge": (json.dumps({"suite": "desk", "system_prompt": "x" * 2**21}), "1 MiB"),
    "unknown-suite": ('{"suite": "x\'; DROP TABLE runs; --\\u0000"}', "no suite"),
    "an-address": ('{"suite": "desk", "base_url": "http://127.0.0.1:1"}', "base_url is not a known"),
    "a-hidden-address": ('{"suite": "desk", "parameters": {"api_base": "http://127.0.0.1:1"}}', "cannot set"),
    "a-remote-tool": ('{"suite": "desk", "tools": [{"type": "mcp", "server_url": "http://127.0.0.1:1"}]}', "function"),
    "no-commit": ('{"suite": "desk", "pull_request": "1"}', "needs a commit"),
}


def test_a_bad_request_gets_an_error_and_harms_nothing(ci, cluster, project):
    project.configure(budget={"max_calls": 5000})
    scheduler, _ = cluster.up()
    client = cluster.broker.client
    keyless = client.xadd(REQUESTS, {"other": "field"}).decode()
    for key, (body, _) in BAD_REQUESTS.items():
        client.xadd(REQUESTS, {"key": key, "request": body})
    for key, (_, named) in (BAD_REQUESTS | {keyless: (None, "the field key")}).items():
        assert (ending(cluster, key)["exit_code"], named in ending(cluster, key)["message"]) == (2, True), key
    assert ci("desk", "--model", "twin", "--max-calls", 10**6).wait().code == 0
    assert project.query("SELECT max_calls FROM runs") == [(5000,)]
    assert "exception" not in scheduler.output
