from tests.support.servers import wait_for
from tracepin_console.demo.provider import Model, SimulatedProvider
from tracepin_console.demo.rail_desk import Desk

LONG_RUN = ("run", "nightly", "--no-baseline")


def test_a_small_run_passes_a_long_one_that_holds_every_thread(cluster, project):
    project.configure(main={"rpm": 3000, "max_in_flight": 8})
    project.pin(3100, name="nightly", topic="luggage")
    project.pin([], name="small", size=10)
    cluster.up()
    project.start(*LONG_RUN, "--model", "hasty")
    cluster.wait_for_calls(20)
    project.tracepin("run", "small", "--model", "twin", "--smoke")
    assert cluster.queue_length() > 20
    assert project.query("SELECT id FROM shards WHERE run_id = 1 AND round = 1 AND epoch > 1")  # some stepped aside


def test_a_stalled_provider_holds_up_no_other_queue(cluster, project):
    with SimulatedProvider({"stuck": Model(Desk(), latency_s=0.01)}) as stalled:
        project.config["providers"]["other"] = {"base_url": stalled.base_url, "rpm": 1, "max_in_flight": 8}
        project.configure(judge=False)
        project.pin(1000, name="nightly", topic="luggage")
        cluster.scheduler()
        cluster.worker(queues=2)
        project.start(*LONG_RUN, "--model", "other:stuck")
        wait_for(lambda: 0 < cluster.queue_length("other") < 10, "the stalled queue to take every thread")
        assert project.tracepin(*LONG_RUN, "--model", "twin").report["cases_replayed"] == 1000
        assert stalled.served["stuck"] < 5
