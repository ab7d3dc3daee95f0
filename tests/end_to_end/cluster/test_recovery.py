"""Each fault strikes real processes in mid-run. The run must end whole, with the right verdict."""

import signal

import pytest

from tests.support.cluster import Cluster
from tests.support.servers import PostgresServer, wait_for
from tracepin_console.demo.provider import Model, error_response
from tracepin_console.demo.rail_desk import Desk

CASES = 200


@pytest.fixture
def project(project):
    project.provider.models["hasty"] = Model(Desk(skipped_check=1))
    project.configure(main={"rpm": 30_000, "max_in_flight": 32})
    return project


def begin(cluster):
    """Start a run that must find a regression, and wait until it is well under way."""
    cluster.project.pin(1000, size=CASES)
    running = cluster.project.start("run", "desk", "--model", "hasty")
    cluster.wait_for_calls(300)
    return running


def assert_ends_well(cluster, running, cases=CASES):
    ended = running.wait()
    assert (ended.code, ended.report["cases_replayed"]) == (1, cases), ended.output
    assert ended.regressed == {"tools": {"refund"}}
    cluster.assert_whole()
    return ended


def paid_twice(cluster):
    """The calls that the provider served beyond those that the stored replays hold."""
    [(stored,)] = cluster.project.query(
        "SELECT sum(coalesce(json_array_length(evidence::json -> 'tools'), 0) + 1) FROM replays WHERE arm >= 0"
    )
    served = cluster.project.provider.served
    return served["desk"] + served["hasty"] - stored


def test_a_killed_worker(cluster):
    _, worker = cluster.up()
    running = begin(cluster)
    worker.kill()
    cluster.worker()
    assert_ends_well(cluster, running)
    assert paid_twice(cluster) < 400


def test_a_frozen_worker_that_wakes_up_again(cluster, project):
    _, frozen = cluster.up()
    running = begin(cluster)
    frozen.signal(signal.SIGSTOP)
    cluster.worker()
    wait_for(lambda: project.query("SELECT id FROM shards WHERE epoch > 1"), "another worker to take over")
    frozen.signal(signal.SIGCONT)
    assert_ends_well(cluster, running)
    assert frozen.process.poll() is None


def test_sigterm_hands_shards_back_with_nothing_paid_twice(cluster, project):
    project.configure(cluster={"lease_s": 600})  # so that no lease can run out
    _, leaving = cluster.up()
    running = begin(cluster)
    leaving.signal(signal.SIGTERM)
    assert leaving.wait().code == 0
    assert not project.query("SELECT id FROM shards WHERE state = 'running'")
    cluster.worker()
    assert_ends_well(cluster, running)
    assert paid_twice(cluster) == 0


def test_a_killed_scheduler(cluster, project):
    scheduler, _ = cluster.up()
    running = begin(cluster)
    scheduler.kill()
    wait_for(lambda: not project.query("SELECT id FROM shards WHERE state <> 'done'"), "the round to finish")
    cluster.broker.client.delete("scheduler")  # as if it had taken the chord's body with it
    cluster.scheduler()
    assert_ends_well(cluster, running)
    assert paid_twice(cluster) == 0


def test_two_schedulers(cluster, project):
    cluster.scheduler()
    cluster.up(workers=2)
    assert_ends_well(cluster, begin(cluster))
    assert paid_twice(cluster) == 0


@pytest.mark.parametrize("how", ["flushed", "restarted"])
def test_an_emptied_redis(cluster, project, how):
    cluster.up()
    project.pin(1000, size=2 * CASES)
    running = project.start("run", "desk", "--model", "hasty")
    cluster.wait_for_calls(100)
    assert cluster.queue_length() > 0
    if how == "flushed":
        cluster.broker.client.flushall()
    else:
        cluster.broker.kill()
        cluster.broker.start()
    assert_ends_well(cluster, running, 2 * CASES)
    assert paid_twice(cluster) == 0


def test_a_postgres_restart(project, broker):
    postgres = PostgresServer()
    postgres.start()
    try:
        cluster = Cluster(project, broker, postgres.url())
        cluster.worker()
        scheduler, _ = cluster.up()
        running = begin(cluster)
        postgres.stop()
        wait_for(lambda: scheduler.output.count("cannot use the database") > 16, "every lease to run out")
        postgres.start()
        ended = assert_ends_well(cluster, running)
        assert sum(ended.report["calls"].values()) == project.provider.served.total()
        assert paid_twice(cluster) == 0
    finally:
        project.close()
        postgres.remove()


def test_a_case_that_always_fails_at_the_provider(cluster, project):
    project.configure(main={"outage_s": 0.5})
    project.pin(300, size=100)
    [(name,)] = project.query("SELECT min(name) FROM suite_cases WHERE stratum = 'luggage'")
    booking = f"R{10_000 + int(name.removeprefix('chat-'))}"
    project.provider.intercept = lambda request: error_response(500, "", "Oops.") if booking in str(request) else None
    cluster.up()
    ended = assert_ends_well(cluster, project.start("run", "desk", "--model", "hasty"), cases=99)
    assert f"--case {name}" in ended.output


def test_a_case_that_breaks_the_workers_own_code(cluster, project):
    project.pin(300, size=100)
    with project.database() as database, database.write() as connection:
        connection.exec_driver_sql(
            """UPDATE cases SET body = replace(body, '"tool_calls"', '"lost"') WHERE digest = (
                   SELECT max(digest) FROM suite_cases WHERE stratum = 'timetable' AND position > 0)"""
        )
    cluster.up()
    assert_ends_well(cluster, project.start("run", "desk", "--model", "hasty"), cases=99)
    assert project.query("SELECT 1 FROM replays WHERE outcome LIKE '%tracepin failed on this case%'")


def test_a_shard_that_kills_worker_after_worker_is_given_up_and_the_run_does_not_pass(cluster, project):
    project.configure(cluster={"lease_s": 2})
    project.pin(40, topic="luggage")
    cluster.scheduler()
    running, workers = project.start("run", "desk", "--model", "twin", "--no-baseline"), []

    def kill_the_caller(request):
        if "booking R" in str(request) and workers[-1].process.poll() is None:
            workers[-1].signal(signal.SIGKILL)

    project.provider.intercept = kill_the_caller
    for _ in range(3):
        workers.append(project.start("worker"))
        workers[-1].process.wait(60)
    project.provider.intercept = None
    cluster.worker()
    ended = running.wait()
    assert (ended.code, "40 of 40 cases in luggage could not be checked" in ended.output) == (3, True)
    cluster.assert_whole()


def test_an_exhausted_quota_stops_every_worker_and_the_run_resumes(cluster, project):
    cluster.up(workers=2)
    running = begin(cluster)
    project.provider.intercept = lambda _: error_response(429, "insufficient_quota", "No credit.")
    stopped = running.wait()
    assert (stopped.code, "quota is exhausted" in stopped.output) == (4, True)
    wait_for(lambda: not project.query("SELECT id FROM shards WHERE state = 'running'"), "every worker to stop")
    project.provider.intercept = None
    assert_ends_well(cluster, project.start("resume"))
    assert paid_twice(cluster) == 0


def test_cancel_ends_a_run_for_good(cluster, project):
    project.configure(main={"rpm": 9000})
    cluster.up()
    running = begin(cluster)
    project.tracepin("cancel", 1)
    ended = running.wait()
    assert (ended.code, "cancelled" in ended.output) == (4, True)
    wait_for(lambda: not project.query("SELECT id FROM shards WHERE state = 'running'"), "the shards to stop")
    assert project.provider.served.total() < 1200
    project.tracepin("resume", 1, expect=2)


def test_a_call_cap_holds_across_workers(cluster, project):
    project.pin(1000, size=2 * CASES)
    workers = cluster.up(workers=2)[1:]
    project.tracepin("run", "desk", "--model", "twin", "--max-calls", 500, expect=3)
    assert project.provider.served.total() == 500
    assert all("parked" in worker.output for worker in workers)
