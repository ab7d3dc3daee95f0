"""The state of the cluster at one moment, for `status`, for Prometheus, and to say what holds a run up."""

from collections.abc import Iterable

import msgspec
import redis
from msgspec import Struct

from tracepin.cluster import queues, worker_keys
from tracepin.cluster.lanes import LANE_PREFIX, LaneState
from tracepin.model.run import RESUMABLE, Progress, Status
from tracepin.store import replays, runs, shards, suites
from tracepin.store.database import Connection
from tracepin.store.shards import ShardState

MAX_RUNS = 20


class RunStatus(Struct):
    run: int
    suite: str
    status: Status
    progress: Progress | None
    calls: int
    reason: str | None


class QueueStatus(Struct):
    provider: str
    messages: int
    queued_shards: int
    running_shards: int
    workers: list[str]


def unfinished_runs(connection: Connection) -> list[RunStatus]:
    return [
        RunStatus(
            run.id,
            suites.get(connection, run.suite_id).name,
            run.status,
            None if run.round is None else shards.progress(connection, run.id, run.round),
            sum(each.calls for each in replays.spent(connection, run.id).values()),
            run.reason,
        )
        for run in runs.newest(connection, statuses=RESUMABLE, limit=MAX_RUNS)
    ]


def queue_states(connection: Connection, client: redis.Redis, providers: Iterable[str]) -> list[QueueStatus]:
    unfinished = shards.unfinished_by_provider(connection)
    return [
        QueueStatus(
            provider,
            queues.queue_length(client, queues.replay_queue(provider)),
            unfinished[provider, ShardState.QUEUED],
            unfinished[provider, ShardState.RUNNING],
            queues.consumers(client, queues.replay_queue(provider)),
        )
        for provider in dict.fromkeys([*providers, *(provider for provider, _ in unfinished)])
    ]


def lane_states(client: redis.Redis) -> dict[str, LaneState]:
    stored = {key: client.get(key) for key in sorted(client.scan_iter(f"{LANE_PREFIX}*", count=1000))}
    return {
        key.decode().removeprefix(LANE_PREFIX): msgspec.msgpack.decode(state, type=LaneState)
        for key, state in stored.items()
        if isinstance(state, bytes)
    }


def blocked_reason(connection: Connection, client: redis.Redis, run_id: int) -> str | None:
    """Say which process a run lacks. Raise Redis's error if it is unusable, since then none can announce itself."""
    queues.check_usable(client)
    if not queues.consumers(client, queues.SCHEDULER_QUEUE):
        return "no scheduler is running; start `tracepin scheduler`, and `tracepin worker` if there is none"
    for provider, _ in shards.unfinished_by_provider(connection, run_id):
        if not queues.consumers(client, queue := queues.replay_queue(provider)):
            remedy = next(iter(worker_keys.refusals(client, queue)), f"start `tracepin worker --provider {provider}`")
            return f"no worker serves the queue {queue}; {remedy}"
    return None
