"""`tracepin worker`: the Celery task around `run_shard`, with a process for each provider's queue."""

import logging
import multiprocessing
import multiprocessing.connection
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import redis
from celery import Task
from prometheus_client.metrics_core import Metric

from tracepin.cluster import queues, worker_keys
from tracepin.cluster.monitoring import Address, expose, family, log_as_json
from tracepin.cluster.worker_keys import WorkerKeys
from tracepin.config.project import Config
from tracepin.errors import OperationalError, UsageError
from tracepin.store.database import Database, DatabaseUnavailable
from tracepin_workers import service
from tracepin_workers.keys import check_keys, is_better_served
from tracepin_workers.providers.provider import Provider
from tracepin_workers.ratelimit.schedule import RedisSchedule
from tracepin_workers.tuning import tune_interpreter
from tracepin_workers.worker import Worker, threads_for

PAUSE_AFTER_TROUBLE_S = 1
PAUSE_BEFORE_PASSING_S = 0.2
LOOK_FOR_KEYS_EVERY_S = 30  # AWS credentials can appear while a process runs.

log = logging.getLogger(__name__)


def serve(config: Config, providers: Sequence[str], metrics_at: Address | None) -> None:
    """Serve each provider's queue in its own process, so that a slow or dead one cannot take another's threads."""
    if unknown := [name for name in providers if name not in config.providers]:
        raise UsageError(f"there is no provider {unknown[0]!r}; the config has {', '.join(config.providers)}")
    names = list(dict.fromkeys(providers or config.providers))
    if len(names) == 1:
        return _serve_queue(config, names[0], metrics_at)
    with queues.connect(config.require_broker()), Database(config.database):
        pass  # say what is unreachable once, not in every child
    addresses = [metrics_at and metrics_at._replace(port=metrics_at.port + number) for number in range(len(names))]
    new_process = multiprocessing.get_context("spawn").Process
    children = [new_process(target=_serve_queue, args=(config, *own)) for own in zip(names, addresses, strict=True)]
    for child in children:
        child.start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        multiprocessing.connection.wait([child.sentinel for child in children])
        raise OperationalError(
            "one queue's process ended, so the others were stopped; see the log above, and start it again"
        )
    except KeyboardInterrupt:
        return None
    finally:
        for child in children:
            child.terminate()
        for child in children:
            child.join()


def _serve_queue(config: Config, provider: str, metrics_at: Address | None) -> None:
    log_as_json()
    broker, queue = config.require_broker(), queues.replay_queue(provider)
    app = queues.celery_app(broker)
    with (
        queues.connect(broker) as client,
        Database(config.database) as database,
        Worker(config, database, RedisSchedule(broker)) as worker,
    ):
        if (keys := _wait_for_keys(config, client, provider)) is None:
            return

        @app.task(name=queues.RUN_SHARD, bind=True, max_retries=None)
        def run_shard(task: "Task[..., str]", *, run: int, round: int, shard: int) -> str:
            """Run one shard. The round is passed so that it shows in Flower."""
            try:
                with queues.explained(broker):
                    workers = worker_keys.of_queue(client, queue)
                if is_better_served(database, run, keys, workers):
                    log.info("another worker has a key that this run needs", extra={"run": run, "shard": shard})
                    time.sleep(PAUSE_BEFORE_PASSING_S)
                    raise task.retry(countdown=0)
                result = worker.run_shard(shard)
            except (DatabaseUnavailable, queues.BrokerUnavailable) as error:
                log.warning("%s", error, extra={"run": run, "round": round, "shard": shard})
                time.sleep(PAUSE_AFTER_TROUBLE_S)
                return "the database or the broker is unavailable; the reconciler will send this shard again"
            if result.state is None:
                return "nothing to do: the shard is held or finished, or its run has stopped"
            return f"{result.replays} replays stored; the shard is {result.state}"

        expose(metrics_at, lambda: service.gather(worker.providers))
        tune_interpreter()
        threads = threads_for(config.providers[provider].max_in_flight)
        with worker_keys.announced(client, queue, keys):
            queues.serve(app, client, queue, threads, worker.drain)


def _wait_for_keys(config: Config, client: redis.Redis, provider: str) -> WorkerKeys | None:
    """Refuse a queue while its keys are missing, and stay to tell the cluster why. Give None after a signal to end."""
    queue = queues.replay_queue(provider)
    with suppress(KeyboardInterrupt):
        while (keys := check_keys(config, provider, queues.process_name())).refusal:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with worker_keys.announced(client, queue, keys):
                log.error("refusing the queue %s: %s", queue, keys.refusal, extra={"provider": provider})
                time.sleep(LOOK_FOR_KEYS_EVERY_S)
        return keys
    return None


def gather(providers: Mapping[str, Provider]) -> Iterator[Metric]:
    known = list(providers.items())
    attempts = {(name, how): n for name, provider in known for how, n in list(provider.attempts.items())}
    yield family("attempts_total", "Attempts at calls, by how they ended.", ["provider", "outcome"], attempts)
    seconds = {(name,): provider.answering_s for name, provider in known}
    yield family("provider_seconds_total", "The provider's time on answered calls.", ["provider"], seconds)
