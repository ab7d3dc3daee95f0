"""A local run shows as running for as long as its process lives, and then as stopped."""

import threading
import time

from tests.support.chats import chat, says, user
from tests.support.servers import wait_for
from tracepin.store.database import Database
from tracepin_console.web import run_pages
from tracepin_console.web.page_request import PageRequest

LEASE_S = 2


def test_a_killed_run_shows_as_stopped_and_one_in_a_long_call_does_not(folder, project, database_url, monkeypatch):
    monkeypatch.setenv("TRACEPIN_DATABASE", database_url)
    project.env["TRACEPIN_DATABASE"] = database_url
    project.configure(judge=False, cluster={"lease_s": LEASE_S})
    project.pin([chat(user(f"Order {n}?"), says("Sent."), id=f"t{n}", metadata={"topic": "a"}) for n in range(3)])
    is_called = threading.Event()
    folder.model("slow", lambda *_: "Sent.")
    project.provider.models["slow"].latency_s = 5 * LEASE_S
    project.provider.intercept = lambda _: is_called.set()

    def shown():
        with Database(database_url) as database:
            page = run_pages.verdict(PageRequest(database, {"run": "1"}, {}, {})).text
        commands = ("status",), ("runs", "list"), ("runs", "show", "1")
        return [page, *(folder.tracepin(*words).output for words in commands)]

    running = project.start("run", "desk", "--model", "slow", "--no-baseline")
    wait_for(is_called.is_set, "the first call")
    time.sleep(LEASE_S + 0.2)
    assert not any("stopped" in text or "tracepin resume" in text for text in shown())

    running.kill()
    time.sleep(LEASE_S)  # The shard's lease must run out too, before the run can go on.
    assert all("stopped" in text and "tracepin resume 1" in text for text in shown())

    project.provider.models["slow"].latency_s = 0.001
    assert folder.tracepin("resume", "1").report["cases_replayed"] == 3
    assert not list(project.folder.glob("*-run-*"))
