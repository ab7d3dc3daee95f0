"""What each worker tells the cluster about its keys: whose it has, and never the keys themselves."""

from contextlib import AbstractContextManager

import redis
from msgspec import Struct

from tracepin import codec
from tracepin.cluster import queues

KEYS_PREFIX = "tracepin:keys:"


class WorkerKeys(Struct):
    worker: str
    providers: list[str]  # those that it can call
    refusal: str | None = None  # why it does not serve its queue


def announced(client: redis.Redis, queue: str, keys: WorkerKeys) -> AbstractContextManager[None]:
    return queues.announced(client, KEYS_PREFIX + queue, codec.encode_text(keys))


def of_queue(client: redis.Redis, queue: str) -> list[WorkerKeys]:
    return [codec.decode(each, WorkerKeys) for each in queues.recent(client, KEYS_PREFIX + queue)]


def refusals(client: redis.Redis, queue: str) -> list[str]:
    """Give a sentence for each worker that refuses a queue, with its reason and the remedy."""
    refusing = (each for each in of_queue(client, queue) if each.refusal)
    return [f"the worker {each.worker} refuses the queue {queue}: {each.refusal}" for each in refusing]
