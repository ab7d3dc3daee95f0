"""A cluster as a company runs it: Redis on TLS, Postgres behind PgBouncer, and a Redis that has bad days."""

import threading

from tests.support.cluster import Cluster
from tests.support.servers import behind_pgbouncer, wait_for

FULL, REPLICA = "out of memory; raise its maxmemory", "read-only replica; give the primary's address"


def wait_until_said(words, *commands):
    for command in commands:
        wait_for(lambda command=command: words in command.output, f"{words!r} in:\n{command.output}")


def test_runs_outlast_a_full_and_then_read_only_redis_on_tls_and_behind_pgbouncer(project, tls_broker, postgres):
    redis, redis_is_full = tls_broker.client, threading.Event()

    def hold(request):
        redis_is_full.wait(60)

    with behind_pgbouncer(postgres.new_database()) as database_url:
        cluster = Cluster(project, tls_broker, database_url)
        scheduler, worker = cluster.up()  # They race to migrate.
        project.pin(50, topic="luggage")

        # Each run's probe is held at the provider, so that its task ends when Redis cannot take the result.
        project.provider.intercept = hold
        waiting = [project.start(command, "desk", "--model", "twin") for command in ("run", "trigger")]
        wait_for(lambda: len(project.query("SELECT id FROM shards WHERE state = 'running'")) == 2, "both probes")
        redis.config_set("maxmemory", 1)
        redis_is_full.set()
        for words in (("run", "desk"), ("trigger", "desk"), ("status",), ("doctor",)):
            assert FULL in project.tracepin(*words, expect=4).output
        wait_until_said(FULL, scheduler, worker, *waiting)

        redis.replicaof("127.0.0.1", tls_broker.port)
        redis.config_set("maxmemory", 0)
        wait_until_said(REPLICA, scheduler, worker)
        redis.replicaof("NO", "ONE")

        ended = [command.wait() for command in waiting]
        assert [(each.code, each.report["cases_replayed"]) for each in ended] == [(0, 50)] * 2
        assert not any("no scheduler" in each.output or "no worker" in each.output for each in ended)
        assert sum(sum(each.report["calls"].values()) for each in ended) == project.provider.served.total()
        assert project.query("SELECT count(*) FROM runs") == [(2,)]
        cluster.assert_whole(1)
        cluster.assert_whole(2)
        assert "Traceback" not in scheduler.output + worker.output
        project.close()
