"""Upkeep: refreshing suites, and retention. Only one scheduler does it in each period."""

import logging
from datetime import UTC, datetime, timedelta

from tracepin.config.project import Config
from tracepin.errors import UsageError
from tracepin.services.erase import prune
from tracepin.services.refresh import refresh
from tracepin.store import installation, staging, suites
from tracepin.store.database import Database

EVERY_S = 6 * 3600
SPANS_WAIT = timedelta(days=7)  # for a model call to join them

log = logging.getLogger(__name__)


def keep_up(config: Config, database: Database) -> None:
    with database.write() as connection:
        if not installation.claim_if_due(connection, "upkeep", EVERY_S):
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
        log.info("deleted %d traces for their age", deleted)
