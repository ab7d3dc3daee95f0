"""The database's side of a running shard: store what finishes, keep the lease, and notice when to stop."""

import logging
import time
from collections import defaultdict

from tracepin.model.replay import Replay
from tracepin.model.run import Spend, Status
from tracepin.store import replays, runs, shards
from tracepin.store.database import Connection, Database, DatabaseUnavailable, drop_if_frozen
from tracepin.store.shards import Lease, ShardState
from tracepin_workers.shard.work import ShardWork

RENEW_EVERY_S = 1.0
# A shard that gets no calls through gives its thread to a smaller run soon, and to an equal one in time.
YIELD_TO_SMALLER_S, YIELD_TO_EQUAL_S, RIVAL_WAITED_S = 1.0, 10.0, 0.5
FINAL_PATIENCE_S, RETRY_S = 60, 0.5

log = logging.getLogger(__name__)


class LeaseHeartbeat:
    def __init__(self, database: Database, lease: Lease, lease_s: float, work: ShardWork) -> None:
        self._database, self._lease, self._lease_s, self._work = database, lease, lease_s, work
        self._context = {"run": lease.run_id, "shard": lease.shard_id, "provider": lease.provider}
        self._unsaved: list[Replay] = []
        self._unsaved_spend: dict[int, Spend] = defaultdict(Spend)
        self._renewed_at = time.monotonic()
        self._holds_lease, self._saw_the_run_stop = True, False
        self._has_noted_outage = False
        self.saved = 0

    def save_and_renew(self) -> bool:
        """Save what is new. While the database is away, results wait in memory and the work goes on."""
        self._collect()
        if not (self._unsaved or self._work.stop) and time.monotonic() - self._renewed_at < RENEW_EVERY_S:
            return True
        try:
            with self._database.write() as connection:
                self._note_outage(connection, self._work.outage)
                self._save(connection)
                running = runs.get(connection, self._lease.run_id).status is Status.RUNNING
                go_on = self._holds_lease and running and not self._stands_in_the_way(connection)
        except DatabaseUnavailable as error:
            log.warning("results cannot be stored yet, and are kept in memory: %s", error, extra=self._context)
            return True
        self._mark_saved()
        self._saw_the_run_stop |= not running
        return go_on

    def release(self, patient: bool) -> ShardState:
        work = self._work
        state = (
            ShardState.DONE
            if work.is_complete
            else ShardState.OUT_OF_BUDGET
            if work.out_of_budget
            else ShardState.QUEUED
        )
        self._collect()
        give_up_at = time.monotonic() + (FINAL_PATIENCE_S if patient else 0)
        while True:
            try:
                with self._database.write() as connection:
                    self._note_outage(connection, None)
                    self._save(connection)
                    shards.release(connection, self._lease, state, work.journal())
            except DatabaseUnavailable:
                if time.monotonic() >= give_up_at:
                    raise
                time.sleep(RETRY_S)
            else:
                self._mark_saved()
                return state

    def _collect(self) -> None:
        while self._work.finished:
            self._unsaved += self._work.finished.popleft()
        while self._work.context.paid:
            arm, usage, cost = self._work.context.paid.popleft()
            spend = self._unsaved_spend[arm]
            spend.calls += 1
            spend.cost += cost or 0
            spend.unpriced_calls += cost is None
            if usage:
                spend.input_tokens += usage.input_tokens
                spend.output_tokens += usage.output_tokens

    def _note_outage(self, connection: Connection, outage: str | None) -> None:
        if bool(outage) != self._has_noted_outage:
            runs.note_outage(connection, self._lease.run_id, outage)
            self._has_noted_outage = bool(outage)

    def _save(self, connection: Connection) -> None:
        drop_if_frozen(connection)
        lease, spent = self._lease, self._unsaved_spend.values()
        if (stop := self._work.stop) and not self._saw_the_run_stop:  # it may have been resumed since
            runs.halt(connection, lease.run_id, stop.status, stop.reason)
        calls, cost = sum(each.calls for each in spent), sum(each.cost for each in spent)
        self._holds_lease = shards.renew(
            connection, lease, self._lease_s, finished=len(self._unsaved), calls=calls, cost=cost
        )
        if self._holds_lease:  # otherwise this process was frozen, and its timings are worthless
            replays.add(connection, lease.run_id, self._unsaved)
        replays.add_spend(connection, lease.run_id, self._unsaved_spend)

    def _mark_saved(self) -> None:
        self.saved += len(self._unsaved) * self._holds_lease
        self._unsaved.clear()
        self._unsaved_spend.clear()
        self._renewed_at = time.monotonic()

    def _stands_in_the_way(self, connection: Connection) -> bool:
        blocked_s = self._work.blocked_s
        up_to_priority = self._work.context.priority - (blocked_s < YIELD_TO_EQUAL_S)
        return blocked_s > YIELD_TO_SMALLER_S and shards.other_run_waits(
            connection, self._lease, up_to_priority, RIVAL_WAITED_S
        )
