"""Send queued shards to the workers."""

from collections.abc import Sequence
from typing import Any

from celery import Celery, chord
from celery.canvas import Signature

from tracepin.cluster import queues
from tracepin.store import shards
from tracepin.store.database import Database, drop_if_frozen
from tracepin.store.shards import Queued


def advance_task(app: Celery, run_id: int) -> "Signature[Any]":
    return app.signature(queues.ADVANCE, kwargs={"run": run_id}, queue=queues.SCHEDULER_QUEUE, immutable=True)


def publish(app: Celery, database: Database, run_id: int | None = None) -> int:
    """Send each run's unpublished shards as one chord, whose body closes the round. Give the number sent."""
    with database.write() as connection:
        drop_if_frozen(connection)
        taken = shards.take_unpublished(connection, run_id)
    # Should this process die here, the reconciler finds shards that are queued with no message.
    for each in dict.fromkeys(shard.run_id for shard in taken):
        _send(app, [shard for shard in taken if shard.run_id == each])
    return len(taken)


def _send(app: Celery, of_one_run: Sequence[Queued]) -> None:
    header = [
        app.signature(
            queues.RUN_SHARD,
            kwargs={"run": shard.run_id, "round": shard.round, "shard": shard.id},
            queue=queues.replay_queue(shard.provider),
            priority=shard.priority - (shard.epoch > 0),  # one that was begun goes ahead of its run's backlog
        )
        for shard in of_one_run
    ]
    chord(header, advance_task(app, of_one_run[0].run_id), app=app).apply_async()
