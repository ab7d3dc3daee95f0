"""Start the drift checks that the config schedules, and announce how each ended.

Each is stored as a trigger that the scheduler sends itself, so it outlives a restart like any other.
"""

import logging
from collections.abc import Callable

from tracepin.config.project import Config
from tracepin.errors import Exit, UsageError
from tracepin.model.report import RunResult
from tracepin.model.run import RunRequest, Status
from tracepin.store import installation, runs, triggers
from tracepin.store.database import Database
from tracepin.store.triggers import Trigger
from tracepin_scheduler import lifecycle
from tracepin_scheduler.planning.spec import plan_run

KEY_PREFIX = "drift "  # CI's keys cannot hold a space.
NEVER_AGAIN_S = 10**9

Announce = Callable[[RunResult], None]

log = logging.getLogger(__name__)


def check_drift(config: Config, database: Database, announce: Announce) -> None:
    """Announce the checks that have ended, and start those that are due. Only one scheduler does each."""
    with database.read() as connection:
        waiting = [each for each in triggers.unanswered(connection) if each.key.startswith(KEY_PREFIX)]
    running = {each.request_digest for each in waiting if not _announce_if_ended(database, each, announce)}
    for suite in config.drift.suites:
        if suite not in running:
            _start_if_due(config, database, suite, announce)


def _start_if_due(config: Config, database: Database, name: str, announce: Announce) -> None:
    with database.write() as connection:  # apart from the start, so that one that fails is not tried at every tick
        if not installation.claim_if_due(connection, KEY_PREFIX + name, 3600 * config.drift.every_hours):
            return
    request = RunRequest(suite=name, drift=True, max_cost=config.drift.max_cost)
    try:
        with database.write() as connection:
            suite, spec = plan_run(connection, config, request)
            run_id = lifecycle.start(connection, config, suite, spec, request.caps)
            triggers.add(connection, Trigger(f"{KEY_PREFIX}{run_id}", run_id, name, None, None))
        log.info("a drift check began", extra={"run": run_id})
    except UsageError as error:
        log.warning("cannot check %s for drift: %s", name, error)
        announce(RunResult(Exit.USAGE, f"cannot check {name} for drift: {error}"))


def _announce_if_ended(database: Database, trigger: Trigger, announce: Announce) -> bool:
    with database.write() as connection:
        run = runs.get(connection, trigger.run_id)
        if run.status is Status.RUNNING:
            return False
        triggers.mark(connection, trigger.key, answered=True)
        if not installation.claim_if_due(connection, f"announce {trigger.key}", NEVER_AGAIN_S):
            return True
        result = lifecycle.result_of(connection, run)
    log.info("a drift check ended with exit code %d", result.exit_code, extra={"run": run.id})
    announce(result)
    return True
