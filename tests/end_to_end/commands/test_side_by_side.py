"""Commands that run at once on Postgres queue, and an erasure holds whatever runs beside it."""

import time
from contextlib import contextmanager

import psycopg
import pytest

from tracepin_console.demo import rail_desk

WAITING = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"


@pytest.fixture
def desk(project, postgres):
    project.env["TRACEPIN_DATABASE"] = postgres.migrated_database()
    project.pin(30, size=12)
    return project


@contextmanager
def stalled_at(project, table):
    """Give a function that starts a command, which goes as far as it can without writing to a table until the end."""
    url, commands = project.env["TRACEPIN_DATABASE"], []
    with psycopg.connect(url) as holder, psycopg.connect(url, autocommit=True) as watcher:
        holder.execute(f"LOCK TABLE {table} IN SHARE MODE")

        def start(*words):
            commands.append(project.start(*words))
            while watcher.execute(WAITING).fetchone()[0] < sum(each.process.poll() is None for each in commands):
                time.sleep(0.01)
            return commands[-1]

        yield start


def import_more(project):
    more = (record | {"id": f"new-{number}"} for number, record in enumerate(rail_desk.conversations(30, seed=1)))
    project.tracepin("import", project.write_traces(more, "more.jsonl"))


def test_an_erasure_holds_beside_a_pin_and_a_refresh(desk):
    import_more(desk)
    with stalled_at(desk, "suite_cases") as start:
        writers = [start("pin", "other", "--all"), start("refresh", "desk", "--share", 1)]
        erasure = start("traces", "delete", "--contains", "booking", "--yes")
    assert [command.wait().code for command in (*writers, erasure)] == [0, 0, 0]
    assert desk.query("SELECT name, version FROM suites ORDER BY id") == [("desk", 1), ("other", 1), ("desk", 2)]
    for table in ("traces", "cases", "suite_cases", "shared_parts"):
        assert desk.query(f"SELECT count(*) FROM {table}") == [(0,)]


def test_an_erasure_cancels_a_run_that_was_being_planned(desk):
    desk.provider.models["twin"].latency_s = 0.3
    with stalled_at(desk, "runs") as start:
        run = start("run", "desk", "--model", "twin")
        erasure = start("traces", "delete", "--contains", "booking", "--yes")
    assert erasure.wait().code == 0
    assert "erased" in run.wait().output
    assert desk.query("SELECT status, (SELECT count(*) FROM replays) FROM runs") == [("cancelled", 0)]


def test_accept_refresh_and_pin_queue_and_each_builds_on_the_last(desk):
    desk.tracepin("run", "desk", "--model", "twin", "--no-baseline")
    import_more(desk)
    with stalled_at(desk, "suite_cases") as start:
        accept = start("accept", 1, "--reason", "It is cheaper.", "--yes")
        others = [start("refresh", "desk"), start("pin", "desk", "--size", 12)]
    assert [command.wait().code for command in (accept, *others)] == [0, 0, 0]
    assert desk.query("SELECT version FROM suites ORDER BY id") == [(1,), (2,), (3,), (4,)]
    latest = "SELECT body FROM cases JOIN suite_cases USING (digest) WHERE suite_id = (SELECT max(id) FROM suites)"
    assert all('"model":"twin"' in body for (body,) in desk.query(latest))
