"""`tracepin scheduler`: chord bodies on a Celery queue, with the reconciler and CI's triggers beside them."""

import logging
import threading
from collections.abc import Callable
from functools import partial

from tracepin.cluster import queues
from tracepin.cluster.logs import log_as_json
from tracepin.cluster.metrics import Address, expose
from tracepin.config.project import Config
from tracepin.errors import OperationalError
from tracepin.store import runs
from tracepin.store.database import Database
from tracepin_scheduler import metrics
from tracepin_scheduler.periodic import keep_up
from tracepin_scheduler.reconciler import Reconciler
from tracepin_scheduler.triggers import TriggerConsumer

THREADS = 4
TICK_S, UPKEEP_TICK_S = 0.5, 5

log = logging.getLogger(__name__)


def serve(config: Config, metrics_at: Address | None) -> None:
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

        expose(metrics_at, lambda: metrics.gather(config, database, client))
        jobs = (
            (reconciler.reconcile, TICK_S),
            (TriggerConsumer(config, client, database).serve, TICK_S),
            (partial(keep_up, config, database), UPKEEP_TICK_S),
        )
        for job in jobs:
            threading.Thread(target=repeat, args=job, daemon=True).start()
        queues.serve(app, client, queues.SCHEDULER_QUEUE, THREADS, stopping.set)
