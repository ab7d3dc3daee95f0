"""Flower, status, doctor, metrics and logs."""

import base64
import json
import urllib.error
import urllib.request

import pytest

from tests.support.servers import free_port, wait_for


def get(port, path, login=None, data=None):
    headers = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"} if login else {}
    with urllib.request.urlopen(urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, headers)) as response:
        return response.read().decode()


def test_flower_shows_a_runs_tasks_without_trace_text_and_changes_nothing(cluster, project):
    project.pin(50)
    port, login = free_port(), "operator:secret"
    project.start("flower", "--port", port, env=project.env | {"FLOWER_BASIC_AUTH": login})
    cluster.up()
    wait_for(lambda: get(port, "/healthcheck") and "replay.main" in get(port, "/api/workers?status=1", login), "Flower")
    project.tracepin("run", "desk", "--model", "twin")

    def shown():
        tasks = list(json.loads(get(port, "/api/tasks", login)).values())
        return any("verdict pass" in str(task["result"]) for task in tasks) and tasks

    tasks = wait_for(shown, "the verdict in Flower")
    assert {task["name"] for task in tasks} == {"tracepin.run_shard", "tracepin.advance"}
    assert any("'round': 1" in task["kwargs"] and "100 replays stored" in str(task["result"]) for task in tasks)
    assert "booking" not in json.dumps(tasks)
    with pytest.raises(urllib.error.HTTPError, match="401"):
        get(port, "/api/tasks")
    with pytest.raises(urllib.error.HTTPError, match="403"):
        get(port, f"/api/task/revoke/{tasks[0]['uuid']}", login, data=b"")


def test_flower_leaves_loopback_only_with_a_password(cluster, project):
    assert "FLOWER_BASIC_AUTH" in project.tracepin("flower", "--host", "0.0.0.0", expect=2).output
    project.start("flower", "--port", port := free_port())
    assert wait_for(lambda: get(port, "/api/tasks"), "Flower") == "{}"


def test_status_metrics_and_logs_show_a_run_at_work(cluster, project):
    project.configure(main={"rpm": 3000})
    project.pin(1000)
    scheduler_port, worker_port = free_port(), free_port()
    cluster.scheduler("--metrics-port", scheduler_port)
    worker = cluster.worker("--metrics-port", worker_port)
    project.start("run", "desk", "--model", "twin")
    cluster.wait_for_calls(60)

    status = " ".join(project.tracepin("status").output.split())
    assert all(part in status for part in ("1 desk running 1", "of 2,000", "1 scheduler", "replay.main 1", "of 3,000"))
    cluster_metrics = get(scheduler_port, "/metrics")
    assert 'tracepin_runs{status="running",verdict=""} 1.0' in cluster_metrics
    assert 'tracepin_shards{provider="main",state="running"} 6.0' in cluster_metrics
    assert 'tracepin_limit_per_minute{lane="main",unit="requests"} 3000.0' in cluster_metrics
    assert 'tracepin_attempts_total{outcome="answered",provider="main"}' in get(worker_port, "/metrics")
    entries = [json.loads(line) for line in worker.output.splitlines()]
    assert any((entry.get("run"), entry.get("shard")) == (1, 1) for entry in entries)


def test_doctor_names_each_missing_part_and_spends_nothing(cluster, project):
    sick = project.tracepin("doctor", expect=4).output
    assert "FAIL  scheduler" in sick
    assert "start `tracepin worker --provider main`" in sick
    cluster.up()
    wait_for(lambda: project.start("doctor").wait().code == 0, "a clean bill")

    cluster.broker.client.config_set("maxmemory-policy", "allkeys-lru")
    project.provider.key = "another"
    sick = project.tracepin("doctor", expect=2).output
    assert all(part in sick for part in ("noeviction", "does not accept the key"))
    assert not project.provider.served
