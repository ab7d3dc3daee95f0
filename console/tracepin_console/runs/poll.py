"""Wait for a run on the cluster, and say what holds it up."""

import time
from contextlib import suppress

from tracepin.cluster import queues
from tracepin.config.project import Config
from tracepin.errors import OperationalError
from tracepin.model.run import Status
from tracepin.store import runs, shards
from tracepin.store.database import Database
from tracepin_console.reports.progress import ProgressDisplay
from tracepin_scheduler.status import blocked_reason

CHECK_EVERY_S = 2
SHORTEST_POLL_S, MAX_POLL_S, POLL_SHARE = 0.1, 0.5, 0.05  # a share of the wait so far


def follow(config: Config, database: Database, run_id: int, display: ProgressDisplay) -> None:
    """Poll a run until it ends. This only reads, since the scheduler picks up a new or reopened run by itself."""
    broker = config.require_broker()
    began = checked_at = unhindered_at = time.monotonic()
    settled_at = 0.0
    ways_on = f"follow it with `tracepin resume {run_id}`, or end it with `tracepin cancel {run_id}`"
    with queues.connect(broker) as client, suppress(KeyboardInterrupt):
        while True:
            time.sleep(min(MAX_POLL_S, max(SHORTEST_POLL_S, POLL_SHARE * (time.monotonic() - began))))
            due, problem, outage = time.monotonic() - checked_at >= CHECK_EVERY_S, None, None
            try:
                with database.read() as connection, queues.explained(broker):
                    run = runs.get(connection, run_id)
                    if run.status is not Status.RUNNING:
                        return
                    if run.round is not None:
                        display.show(run_id, shards.progress(connection, run_id, run.round))
                    outage = run.outage
                    problem = blocked_reason(connection, client, run_id) if due else None
                    if time.monotonic() < settled_at:
                        problem = None
            except OperationalError as error:
                problem, settled_at = str(error), time.monotonic() + queues.SETTLING_S
            if due:
                checked_at = time.monotonic()
                display.show_waiting(problem or outage)
                unhindered_at = unhindered_at if problem else checked_at
                if checked_at - unhindered_at > config.cluster.worker_wait_s:
                    raise OperationalError(f"gave up waiting: {problem}. Run {run_id} stays queued; {ways_on}")
    raise OperationalError(f"run {run_id} continues on the cluster; {ways_on}")
