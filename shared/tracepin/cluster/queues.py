"""Where the scheduler and the workers meet: the Celery app, its queues and task names, and who is alive."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import redis
from celery import Celery, signals
from kombu import Queue
from kombu.exceptions import OperationalError as KombuError

from tracepin.errors import OperationalError, UsageError

RUN_SHARD = "tracepin.run_shard"
ADVANCE = "tracepin.advance"
SCHEDULER_QUEUE = "scheduler"
PRIORITY_STEPS = list(range(6))  # kombu keeps a Redis list for each, and serves the lowest first
PRIORITY_SEPARATOR = ":"

PRESENCE_PREFIX = "tracepin:alive:"
PRESENCE_EVERY_S, PRESENCE_LASTS_S = 1, 6
CONNECT_TIMEOUT_S, SOCKET_TIMEOUT_S = 3, 10
WEEK_S = 7 * 86400

log = logging.getLogger(__name__)


class BrokerUnavailable(OperationalError):
    pass


def replay_queue(provider: str) -> str:
    return f"replay.{provider}"


def celery_app(broker: str) -> Celery:
    """Build the Celery app. Its own recovery is off, since database leases recover the work that a chord loses."""
    app = Celery("tracepin", broker=broker, backend=broker)
    app.conf.update(
        accept_content=["json"],
        task_default_queue=SCHEDULER_QUEUE,
        task_acks_late=True,
        task_send_sent_event=True,
        worker_prefetch_multiplier=1,
        worker_send_task_events=True,
        worker_redirect_stdouts=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "ack_emulation": False,  # with it, a busy worker dies when Redis does
            "priority_steps": PRIORITY_STEPS,
            "sep": PRIORITY_SEPARATOR,
            "socket_timeout": SOCKET_TIMEOUT_S,
            "socket_connect_timeout": CONNECT_TIMEOUT_S,
            "health_check_interval": 5,
        },
        redis_socket_connect_timeout=CONNECT_TIMEOUT_S,
        redis_socket_timeout=SOCKET_TIMEOUT_S,
        result_expires=86400,
        result_chord_expires=WEEK_S,
    )
    return app


def connect(broker: str) -> redis.Redis:
    """Connect to the broker, and check that it answers."""
    try:
        client = redis.Redis.from_url(broker, socket_connect_timeout=CONNECT_TIMEOUT_S, socket_timeout=SOCKET_TIMEOUT_S)
    except ValueError:
        raise UsageError("broker (or TRACEPIN_BROKER) must be an address such as redis://host:6379/0") from None
    with explained(broker):
        client.ping()
    return client


@contextmanager
def explained(broker: str) -> Iterator[None]:
    try:
        yield
    except (redis.RedisError, KombuError) as error:
        remedy = "check that Redis is up, and the broker setting or TRACEPIN_BROKER"
        raise BrokerUnavailable(f"cannot use the broker {public_address(broker)} ({error}); {remedy}") from None


def public_address(broker: str) -> str:
    parts = urlsplit(broker)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def queue_length(client: redis.Redis, queue: str) -> int:
    pipeline = client.pipeline(transaction=False)
    for step in PRIORITY_STEPS:
        pipeline.llen(f"{queue}{PRIORITY_SEPARATOR}{step}" if step else queue)
    return sum(pipeline.execute())


def consumers(client: redis.Redis, queue: str) -> list[str]:
    """List the processes that have recently announced that they serve a queue."""
    names = client.zrangebyscore(PRESENCE_PREFIX + queue, client.time()[0] - PRESENCE_LASTS_S, "+inf")
    return sorted(name.decode() for name in names if isinstance(name, bytes))


def serve(app: Celery, client: redis.Redis, queue: str, threads: int, on_shutdown: Callable[[], None]) -> None:
    """Run a Celery worker on one queue, until a signal ends it."""
    name = f"{queue}.{os.getpid()}@{socket.gethostname()}"
    leaving = threading.Event()

    def announce() -> None:
        while not leaving.is_set():
            try:
                now_s = client.time()[0]
                client.zadd(PRESENCE_PREFIX + queue, {name: now_s})
                client.zremrangebyscore(PRESENCE_PREFIX + queue, 0, now_s - PRESENCE_LASTS_S)
            except redis.RedisError as error:
                log.warning("the broker does not answer: %s", error)
            leaving.wait(PRESENCE_EVERY_S)

    def ready(**_: object) -> None:
        log.info("serving the queue %s", queue)
        threading.Thread(target=announce, daemon=True).start()

    def shutting_down(**_: object) -> None:
        leaving.set()
        on_shutdown()

    def keep_our_logging(**_: object) -> None:
        """Do nothing: while this signal has a receiver, Celery leaves the loggers alone."""

    signals.setup_logging.connect(keep_our_logging, weak=False)
    signals.worker_ready.connect(ready, weak=False)
    signals.worker_shutting_down.connect(shutting_down, weak=False)
    app.conf.task_queues = [Queue(queue, routing_key=queue)]
    pool = "--pool=threads", f"--concurrency={threads}"
    alone = "--without-mingle", "--without-gossip"
    app.worker_main(["--quiet", "worker", f"--queues={queue}", f"--hostname={name}", *pool, *alone])
