"""`tracepin scheduler`: it serves chord bodies and metrics, and repeats the reconciler, triggers and periodic jobs."""

import logging
import threading
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

import redis
from prometheus_client.metrics_core import Metric

from tracepin.cluster import queues
from tracepin.cluster.monitoring import Address, expose, family, log_as_json
from tracepin.config.project import Config
from tracepin.errors import OperationalError, UsageError
from tracepin.services.erase import prune
from tracepin.services.prune import prune_runs
from tracepin.services.refresh import refresh
from tracepin.store import installation, runs, staging, suites
from tracepin.store.database import Database
from tracepin_scheduler.drift_schedule import Announce, check_drift
from tracepin_scheduler.reconciler import Reconciler
from tracepin_scheduler.status import lane_states, queue_states
from tracepin_scheduler.triggers import TriggerConsumer

UPKEEP_EVERY_S = 6 * 3600
SPANS_WAIT = timedelta(days=7)  # for a model call to join them
THREADS = 4
TICK_S, UPKEEP_TICK_S = 0.5, 5

log = logging.getLogger(__name__)


def serve(config: Config, metrics_at: Address | None, announce: Announce) -> None:
    """Serve until stopped. `announce` is given the result of each scheduled drift check."""
    log_as_json()
    broker = config.require_broker()
    app, stopping = queues.celery_app(broker), threading.Event()
    with queues.connect(broker) as client, Database(config.database) as database:
        reconciler = Reconciler(app, client, database)

        @app.task(name=queues.ADVANCE)
        def advance(*, run: int) -> str:
            try:
                with queues.explained(broker):
                    reconciler.advance(run)
                with database.read() as connection:
                    now = runs.get(connection, run)
            except OperationalError as error:
                return f"left to the reconciler: {error}"
            return f"{now.status}, " + (f"verdict {now.verdict}" if now.verdict else f"in round {now.round}")

        def repeat(job: Callable[[], None], every_s: float) -> None:
            while not stopping.wait(every_s):
                try:
                    with queues.explained(broker):
                        job()
                except OperationalError as error:
                    log.warning("%s", error)
                except Exception:
                    log.exception("a periodic job failed, and will be tried again")

        expose(metrics_at, lambda: _metrics(config, database, client))
        jobs = (
            (reconciler.reconcile, TICK_S),
            (TriggerConsumer(config, client, database).serve, TICK_S),
            (partial(keep_up, config, database), UPKEEP_TICK_S),
            (partial(check_drift, config, database, announce), UPKEEP_TICK_S),
        )
        for job in jobs:
            threading.Thread(target=repeat, args=job, daemon=True).start()
        queues.serve(app, client, queues.SCHEDULER_QUEUE, THREADS, stopping.set)


def keep_up(config: Config, database: Database) -> None:
    """Refresh suites, delete old traces, and prune old runs. Only one scheduler does so in each period."""
    with database.write() as connection:
        if not installation.claim_if_due(connection, "upkeep", UPKEEP_EVERY_S):
            return
        latest = suites.latest(connection)
        staging.prune_waiting(connection, datetime.now(UTC) - SPANS_WAIT)
    for suite in latest if config.refresh_days else ():
        drawn_at = suite.plan.drawn_at
        if suite.plan.file_digest or not drawn_at or datetime.now(UTC) - drawn_at < timedelta(days=config.refresh_days):
            continue
        try:
            if (revised := refresh(database, suite.name)).cases:
                log.info("refreshed %d cases, as %s@%d", revised.cases, suite.name, revised.suite.version)
        except UsageError as error:
            log.warning("cannot refresh %s: %s", suite.name, error)
    if config.retention_days and (deleted := prune(database, config.retention_days)):
        log.info("deleted %d traces older than retention_days", deleted)
    if config.run_retention_days and (pruned := prune_runs(database, config.run_retention_days).runs):
        log.info("pruned %d runs older than run_retention_days", pruned)


def _metrics(config: Config, database: Database, client: redis.Redis) -> Iterator[Metric]:
    """Gather the Prometheus metrics of the whole cluster. Every scheduler serves the same ones."""
    try:
        figures = list(_figures(config, database, client))
    except (OperationalError, redis.RedisError):
        figures = []
    yield family("servers_reachable", "1 if the database and the broker both answer.", [], {(): bool(figures)})
    yield from figures


def _figures(config: Config, database: Database, client: redis.Redis) -> Iterator[Metric]:
    with database.read() as connection:
        run_counts, states = runs.count_by_status(connection), queue_states(connection, client, config.providers)
    workers, unfinished, limits, used = {}, {}, {}, {}
    for queue in states:
        workers[(queue.provider,)] = len(queue.workers)
        unfinished[queue.provider, "queued"] = queue.queued_shards
        unfinished[queue.provider, "running"] = queue.running_shards
    for name, lane in lane_states(client).items():
        limits[name, "requests"], limits[name, "tokens"] = lane.rpm, lane.tpm
        used[name, "requests"], used[name, "tokens"] = lane.sent, lane.sent_tokens
    yield family("runs", "Runs.", ["status", "verdict"], run_counts)
    yield family("workers", "Workers on a queue.", ["provider"], workers)
    yield family("shards", "Unfinished shards.", ["provider", "state"], unfinished)
    yield family("limit_per_minute", "A rate limit in force; 0 if unknown.", ["lane", "unit"], limits)
    yield family(
        "limit_used", "Requests or tokens counted against a rate limit since it was last idle.", ["lane", "unit"], used
    )
