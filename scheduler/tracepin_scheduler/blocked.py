"""Say why a run on the cluster cannot go on: no scheduler is running, or no worker serves its queue."""

import redis

from tracepin.cluster import queues
from tracepin.store import shards
from tracepin.store.database import Connection


def blocked_reason(connection: Connection, client: redis.Redis, run_id: int) -> str | None:
    if not queues.consumers(client, queues.SCHEDULER_QUEUE):
        return "no scheduler is running; start `tracepin scheduler`, and `tracepin worker` if there is none"
    for provider, _ in shards.unfinished_by_provider(connection, run_id):
        if not queues.consumers(client, queue := queues.replay_queue(provider)):
            return f"no worker serves the queue {queue}; start `tracepin worker --provider {provider}`"
    return None
