import json
import signal

from tests.support.project import KEY
from tests.support.servers import wait_for
from tracepin.cluster.worker_keys import WorkerKeys, announced
from tracepin_console.demo import rail_desk


def task_results(broker):
    return [json.loads(broker.client.get(key))["result"] for key in broker.client.scan_iter("celery-task-meta-*")]


def test_a_chord_for_each_round_ends_in_a_verdict_in_postgres(project, cluster):
    project.pin(400, size=120)
    cluster.up(workers=2)
    ended = project.tracepin("run", "desk", "--model", "hasty", expect=1)
    assert ended.regressed == {"tools": {"refund"}}
    assert sum(ended.report["calls"].values()) == project.provider.served.total()
    assert project.query("SELECT status, verdict FROM runs") == [("finished", "regression")]
    cluster.assert_whole()

    def bodies():
        return [result for result in task_results(cluster.broker) if str(result).startswith(("running", "finished"))]

    wait_for(lambda: len(bodies()) == 1 + ended.report["rounds"], "a chord body for the probe and for each round")


def test_a_run_says_what_it_waits_for_and_a_worker_without_the_key_leaves_it_to_one_with(project, cluster):
    project.pin(50, topic="luggage")
    running = project.start("run", "desk", "--model", "twin")
    wait_for(lambda: "no scheduler is running" in running.output, "word of the scheduler")
    cluster.scheduler()
    wait_for(lambda: "no worker serves the queue replay.main; start" in running.output, "word of the queue")

    keyless = cluster.refusing_worker(without="DESK_KEY")
    reason = "the queue replay.main: provider main: its key is missing; set DESK_KEY"
    assert reason in keyless.output
    assert reason in project.tracepin("status").output
    wait_for(lambda: reason in running.output, "word of the refusal")
    assert not project.provider.served

    cluster.worker()
    assert reason in project.tracepin("doctor", expect=4).output
    assert running.wait().report["verdict"] == "pass"
    keyless.signal(signal.SIGTERM)
    assert keyless.wait().code == 0


def test_a_worker_needs_the_judges_key_and_passes_on_a_run_that_needs_another(project, cluster):
    for name in ("judging", "other"):
        project.config["providers"][name] = {"base_url": project.provider.base_url, "api_key_env": f"{name}_key"}
    project.configure(judge={"model": "judging:judge"})
    project.pin(50, topic="luggage")
    project.env["judging_key"] = KEY
    unjudged = cluster.refusing_worker("--provider", "main", without="judging_key")
    assert "the judge's provider judging: its key is missing; set judging_key" in unjudged.output

    cluster.scheduler()
    lacking = cluster.worker("--provider", "main")
    run = ("run", "desk", "--model", "main:twin", "--baseline-model", "other:desk")
    assert "set other_key" in project.tracepin(*run, expect=2).output

    busy = WorkerKeys("busy", ["main", "judging", "other"])  # so that the first worker is sure to be offered a shard
    with announced(cluster.broker.client, "replay.main", busy):
        running = project.start(*run)
        wait_for(lambda: "another worker has a key" in lacking.output, "a shard to be passed on")
        cluster.worker("--provider", "main", env=project.env | {"other_key": KEY})
    assert running.wait().report["verdict"] == "pass"
    cluster.assert_whole(run=2)


def test_a_run_that_nobody_takes_gives_up_and_stays_queued(project, cluster):
    project.configure(cluster={"worker_wait_s": 1})
    project.pin(50, topic="luggage")
    assert "tracepin cancel 1" in project.tracepin("run", "desk", expect=4).output
    assert project.query("SELECT status FROM runs") == [("running",)]


def test_only_workers_need_the_key_and_it_never_reaches_redis_or_a_log(project, cluster):
    project.pin(50, topic="luggage")
    worker, key = cluster.worker(), project.env.pop("DESK_KEY")
    scheduler = cluster.scheduler()
    project.tracepin("run", "desk", "--model", "twin")
    assert "model tiwn" in project.tracepin("run", "desk", "--model", "tiwn", expect=2).output
    client = cluster.broker.client
    client.config_set("rdbcompression", "no")
    everything = b"".join(client.dump(name) or b"" for name in client.scan_iter()).decode("latin-1")
    assert "replays stored" in everything
    for text in (everything, worker.output, scheduler.output):
        assert key not in text
        assert "booking" not in text


def test_the_scheduler_refreshes_a_suite_that_is_due_and_deletes_old_traces(project, cluster):
    old = [each | {"timestamp": "2020-01-01"} for each in rail_desk.conversations(20, topic="luggage")]
    project.pin(old)
    project.tracepin(
        "import", project.write_traces(each | {"id": f"new-{each['id']}", "timestamp": None} for each in old)
    )
    project.configure(refresh_days=1e-9, retention_days=30)
    scheduler = cluster.scheduler()
    wait_for(lambda: "deleted 20 traces" in scheduler.output, "the upkeep")
    assert project.query("SELECT count(*) FROM case_facts WHERE version = 2 AND case_name LIKE 'new-%'") == [(2,)]
