"""Prometheus metrics of the whole cluster. Every scheduler serves the same ones."""

from collections.abc import Iterator

import redis
from prometheus_client.metrics_core import Metric

from tracepin.cluster.metrics import family
from tracepin.config.project import Config
from tracepin.errors import OperationalError
from tracepin.store import runs
from tracepin.store.database import Database
from tracepin_scheduler.status import lane_states, queue_states


def gather(config: Config, database: Database, client: redis.Redis) -> Iterator[Metric]:
    try:
        figures = list(_figures(config, database, client))
    except (OperationalError, redis.RedisError):
        figures = []
    yield family("servers_reachable", "1 if the database and the broker both answer.", [], {(): bool(figures)})
    yield from figures


def _figures(config: Config, database: Database, client: redis.Redis) -> Iterator[Metric]:
    with database.read() as connection:
        counts, queues = runs.count_by_status(connection), queue_states(connection, client, config.providers)
    yield family(
        "runs", "Runs.", ["status", "verdict"], {(status, verdict or ""): n for (status, verdict), n in counts.items()}
    )
    yield family("workers", "Workers on a queue.", ["provider"], {(q.provider,): len(q.workers) for q in queues})
    queued = {(q.provider, "queued"): q.queued_shards for q in queues}
    running = {(q.provider, "running"): q.running_shards for q in queues}
    yield family("shards", "Unfinished shards.", ["provider", "state"], queued | running)

    lanes = lane_states(client).items()
    limits = {
        (name, unit): limit for name, lane in lanes for unit, limit in (("requests", lane.rpm), ("tokens", lane.tpm))
    }
    used = {
        (name, unit): n for name, lane in lanes for unit, n in (("requests", lane.sent), ("tokens", lane.sent_tokens))
    }
    yield family("limit_per_minute", "A rate limit in force; 0 if unknown.", ["lane", "unit"], limits)
    yield family("limit_used", "What has been booked against a limit since it was last idle.", ["lane", "unit"], used)
