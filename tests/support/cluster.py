"""A project's scheduler and workers, as real processes on real Redis and Postgres."""

from tests.support.servers import wait_for
from tracepin.cluster import queues


class Cluster:
    def __init__(self, project, broker, database_url):
        self.project, self.broker = project, broker
        project.env |= {"TRACEPIN_BROKER": broker.url, "TRACEPIN_DATABASE": database_url}
        project.configure(cluster={"lease_s": 3})

    def scheduler(self, *options):
        return self._serving(self.project.start("scheduler", *options))

    def worker(self, *options, queues=1, env=None):
        return self._serving(self.project.start("worker", *options, env=env), queues)

    def refusing_worker(self, *options, without):
        """Start a worker that lacks a variable, and wait until it has refused its queue."""
        env = {name: value for name, value in self.project.env.items() if name != without}
        worker = self.project.start("worker", *options, env=env)
        wait_for(lambda: "refusing the queue" in worker.output, "the worker to refuse")
        return worker

    def up(self, workers=1):
        """Start a scheduler and workers side by side, and wait for them all."""
        started = [self.project.start("scheduler"), *(self.project.start("worker") for _ in range(workers))]
        return [self._serving(each) for each in started]

    def _serving(self, command, count=1):
        def ready():
            assert command.process.poll() is None, command.output
            return command.output.count("serving the queue") >= count

        wait_for(ready, "a process to serve its queue")
        return command

    def queue_length(self, provider="main"):
        return queues.queue_length(self.broker.client, queues.replay_queue(provider))

    def wait_for_calls(self, count):
        wait_for(lambda: self.project.provider.served.total() >= count, f"{count} calls")

    def assert_whole(self, run=1):
        """Every planned replay is stored, and so exactly once, since its key is the table's."""
        [(planned,)] = self.project.query(f"SELECT sum(size) FROM shards WHERE run_id = {run}")
        [(stored,)] = self.project.query(f"SELECT count(*) FROM replays WHERE run_id = {run}")
        assert stored == planned
