"""Where the scheduler and the workers meet: the Celery app, its queues and task names, and who is alive."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import redis
from celery import Celery, signals
from kombu import Queue
from kombu.exceptions import OperationalError as KombuError

from tracepin.cluster.address import SETTING, public_address, read_address
from tracepin.cluster.broker_faults import diagnose
from tracepin.errors import OperationalError, UsageError

RUN_SHARD = "tracepin.run_shard"
ADVANCE = "tracepin.advance"
SCHEDULER_QUEUE = "scheduler"
PRIORITY_STEPS = list(range(6))  # kombu keeps a Redis list for each, and serves the lowest first
PRIORITY_SEPARATOR = ":"

PRESENCE_PREFIX = "tracepin:alive:"
PRESENCE_EVERY_S, PRESENCE_LASTS_S = 1, 6
SETTLING_S = 3  # after trouble with Redis, until every process has announced itself again
PROBE = "tracepin.probe"  # outside `tracepin:*`, as Celery's keys are
RESULT_BACKEND = "tracepin.cluster.results:BestEffortBackend"
CONNECT_TIMEOUT_S, SOCKET_TIMEOUT_S = 3, 10
WEEK_S = 7 * 86400

log = logging.getLogger(__name__)


class BrokerUnavailable(OperationalError):
    pass


def replay_queue(provider: str) -> str:
    return f"replay.{provider}"


def celery_app(broker: str) -> Celery:
    """Build the Celery app. Its own recovery is off, since database leases recover the work that a chord loses."""
    address = read_address(broker)
    app = Celery("tracepin", broker=address.spelt_out, backend=address.url)
    app.loader.override_backends = dict.fromkeys(("redis", "rediss"), RESULT_BACKEND)
    app.conf.update(
        broker_use_ssl=address.tls or None,  # Flower reads only this.
        redis_backend_use_ssl=address.tls or None,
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
        broker_channel_error_retry=True,  # or a process ends when Redis becomes a replica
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


def connect(broker: str, *, for_celery: bool = True) -> redis.Redis:
    """Connect to the broker, and check that it answers and, `for_celery`, that it allows what a cluster does."""
    url, tls = read_address(broker)
    timeouts = {"socket_connect_timeout": CONNECT_TIMEOUT_S, "socket_timeout": SOCKET_TIMEOUT_S}
    try:
        client: redis.Redis = redis.Redis.from_url(url, **timeouts, **tls)
        with explained(broker):
            client.ping()
            if for_celery:
                check_usable(client)
    except (ValueError, TypeError):
        raise UsageError(f"{SETTING} must be an address such as redis://host:6379/0, with known options") from None
    return client


def check_usable(client: redis.Redis) -> None:
    """Raise Redis's error if it refuses writes, scripts or channels. One that is full still answers a ping."""
    client.set(PROBE, 1, ex=PRESENCE_LASTS_S)
    client.eval("return 1", 0)
    client.publish(PROBE, 1)


@contextmanager
def explained(broker: str) -> Iterator[None]:
    try:
        yield
    except (redis.RedisError, KombuError) as error:
        raise BrokerUnavailable(f"cannot use the broker {public_address(broker)} {diagnose(error)}") from None


def queue_length(client: redis.Redis, queue: str) -> int:
    pipeline = client.pipeline(transaction=False)
    for step in PRIORITY_STEPS:
        pipeline.llen(f"{queue}{PRIORITY_SEPARATOR}{step}" if step else queue)
    return sum(pipeline.execute())


def process_name() -> str:
    return f"{os.getpid()}@{socket.gethostname()}"


@contextmanager
def announced(client: redis.Redis, key: str, text: str) -> Iterator[None]:
    """Keep a text among the `recent` ones of a key, for as long as this context lasts."""
    leaving = threading.Event()

    def announce() -> None:
        try:
            now_s = client.time()[0]
            client.zadd(key, {text: now_s})
            client.zremrangebyscore(key, 0, now_s - PRESENCE_LASTS_S)
        except redis.RedisError as error:
            log.warning("cannot use the broker %s", diagnose(error))

    def repeat() -> None:
        while not leaving.wait(PRESENCE_EVERY_S):
            announce()

    announce()
    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        leaving.set()


def recent(client: redis.Redis, key: str) -> list[str]:
    texts = client.zrangebyscore(key, client.time()[0] - PRESENCE_LASTS_S, "+inf")
    return sorted(text.decode() for text in texts if isinstance(text, bytes))


def consumers(client: redis.Redis, queue: str) -> list[str]:
    """List the processes that have recently announced that they serve a queue."""
    return recent(client, PRESENCE_PREFIX + queue)


def serve(app: Celery, client: redis.Redis, queue: str, threads: int, on_shutdown: Callable[[], None]) -> None:
    """Run a Celery worker on one queue, until a signal ends it."""
    from celery.worker.consumer import Consumer
    from celery.worker.state import maybe_shutdown

    name, presence = f"{queue}.{process_name()}", ExitStack()

    class PatientConsumer(Consumer):
        def connect(self) -> Any:
            """Wait until Redis is usable. Celery would restart in a tight loop on one that only refuses writes."""
            while True:
                try:
                    check_usable(client)
                    return super().connect()
                except redis.RedisError as error:
                    log.warning("the queue %s waits for the broker %s", queue, diagnose(error))
                time.sleep(PRESENCE_EVERY_S)
                maybe_shutdown()

    def ready(**_: object) -> None:
        presence.enter_context(announced(client, PRESENCE_PREFIX + queue, name))
        log.info("serving the queue %s", queue)

    def shutting_down(**_: object) -> None:
        presence.close()
        on_shutdown()

    def keep_our_logging(**_: object) -> None:
        """Do nothing: while this signal has a receiver, Celery leaves the loggers alone."""

    signals.setup_logging.connect(keep_our_logging, weak=False)
    signals.worker_ready.connect(ready, weak=False)
    signals.worker_shutting_down.connect(shutting_down, weak=False)
    app.conf.worker_consumer = PatientConsumer
    app.conf.task_queues = [Queue(queue, routing_key=queue)]
    pool = "--pool=threads", f"--concurrency={threads}"
    alone = "--without-mingle", "--without-gossip"
    app.worker_main(["--quiet", "worker", f"--queues={queue}", f"--hostname={name}", *pool, *alone])
