"""Sends queued shards to the workers, and restores from the database what Celery or Redis has lost.

Several reconcilers may run at once, as each step is conditional.
"""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import redis
from celery import Celery, chord
from celery.canvas import Signature

from tracepin.cluster import queues
from tracepin.errors import OperationalError
from tracepin.model.run import Status
from tracepin.store import runs, shards
from tracepin.store.database import Database, DatabaseUnavailable, drop_if_frozen
from tracepin.store.shards import Queued, ShardState
from tracepin_scheduler.lifecycle import PRIORITIES
from tracepin_scheduler.rounds import advance

MARKER = "tracepin:marker"  # gone when Redis has been emptied
LOST_AFTER_S = 5  # for a queued shard whose queue is empty
RENEWAL_GRACE_S = 4  # after an outage of the database, in which no lease could be renewed

log = logging.getLogger(__name__)


class Reconciler:
    def __init__(self, app: Celery, client: redis.Redis, database: Database) -> None:
        self._app, self._client, self._database = app, client, database
        self._database_back_at: float | None = None
        self._advancing: set[int] = set()
        self._lock = threading.Lock()
        # The allocator keeps what each thread has freed, so large runs all use one, and one at a time.
        self._large_runs = ThreadPoolExecutor(1, "large runs")

    def reconcile(self) -> None:
        emptied = not self._client.exists(MARKER)
        back_at, self._database_back_at = self._database_back_at, None
        with self._database.write() as connection:
            drop_if_frozen(connection)
            back_at = back_at or time.monotonic()
            if time.monotonic() - back_at > RENEWAL_GRACE_S:
                for shard_id in shards.requeue_expired(connection):
                    log.warning("a lease ran out, so its shard is queued again", extra={"shard": shard_id})
            if emptied:
                shards.unpublish(connection)
            for provider, state in shards.unfinished_by_provider(connection):
                if state is ShardState.QUEUED and not queues.queue_length(self._client, queues.replay_queue(provider)):
                    shards.unpublish(connection, provider, LOST_AFTER_S)
            running = [run.id for run in runs.newest(connection, statuses=[Status.RUNNING]) if run.on_cluster]
        self._database_back_at = back_at
        if emptied:
            self._client.set(MARKER, 1)
        self._publish()
        for run_id in running:
            self.advance(run_id)

    def advance(self, run_id: int) -> bool:
        """Close the run's round if it is complete, and publish the next."""
        with self._lock:
            if run_id in self._advancing:  # the result would be the same, and working it out is dear
                return False
            self._advancing.add(run_id)
        try:
            with self._database.read() as connection:
                is_large = runs.get(connection, run_id).priority == PRIORITIES[-1]
            step = partial(advance, self._database, run_id)
            moved = self._large_runs.submit(step).result() if is_large else step()
        except DatabaseUnavailable:
            raise
        except Exception as error:  # it would fail again at every tick, and hold up the other runs
            log.exception("the run cannot go on", extra={"run": run_id})
            is_explained = isinstance(error, OperationalError)
            reason = str(error) if is_explained else "the scheduler failed on it; see the scheduler's log"
            with self._database.write() as connection:
                return runs.halt(connection, run_id, Status.STOPPED, reason)
        finally:
            self._advancing.discard(run_id)
        if moved:
            self._publish(run_id)
        return moved

    def _publish(self, run_id: int | None = None) -> None:
        """Send each run's unpublished shards as one chord, whose body closes the round."""
        with self._database.write() as connection:
            drop_if_frozen(connection)
            taken = shards.take_unpublished(connection, run_id)
        # Should this process die here, a reconciler finds shards that are queued with no message.
        for run in dict.fromkeys(shard.run_id for shard in taken):
            header = [self._shard_task(shard) for shard in taken if shard.run_id == run]
            body = self._app.signature(queues.ADVANCE, (), {"run": run}, queue=queues.SCHEDULER_QUEUE, immutable=True)
            chord(header, body, app=self._app).apply_async()

    def _shard_task(self, shard: Queued) -> "Signature[Any]":
        return self._app.signature(
            queues.RUN_SHARD,
            kwargs={"run": shard.run_id, "round": shard.round, "shard": shard.id},
            queue=queues.replay_queue(shard.provider),
            priority=shard.priority - (shard.epoch > 0),  # one that was begun goes ahead of its run's backlog
        )
