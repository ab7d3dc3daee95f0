"""Run the jobs of one shard on the event loop."""

import asyncio
import logging
import time
from collections import deque
from dataclasses import dataclass

from tracepin.model.case import Case
from tracepin.model.replay import Replay, ReplayJob
from tracepin.model.run import BASELINE, RunSpec, Status
from tracepin.redaction.pseudonyms import Pseudonyms
from tracepin.store.shards import Journal, Lease
from tracepin_workers.agents.agent_replay import Agents
from tracepin_workers.budget import BudgetSpent
from tracepin_workers.caller import Caller, ShardContext, ShardStopping
from tracepin_workers.providers.faults import CallFault, Misconfigured, Refused
from tracepin_workers.shard.job_runner import JobRunner
from tracepin_workers.shard.recorded_job import RecordedJob

GRACE_S = 30.0  # for calls in flight when a shard stops: they are paid for, so their replies are worth keeping
WATCH_S = 0.05
OUTAGE_AFTER_S = 3.0  # with no reply; retries get past most faults sooner
MAX_CASES_OUT_OF_RETRIES = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Stop:
    """Why the whole run must end."""

    status: Status
    reason: str


class ShardWork:
    def __init__(
        self,
        spec: RunSpec,
        lease: Lease,
        jobs: list[ReplayJob],
        cases: dict[int, Case],
        context: ShardContext,
        agents: Agents,
        pseudonyms: Pseudonyms,
    ) -> None:
        self._agents, self._pseudonyms = agents, pseudonyms
        self._spec, self._lease, self._cases, self.context = spec, lease, cases, context
        user_set_params = frozenset(
            name for arm in spec.arms for name in arm.production.parameters | arm.change.parameters
        )
        self._callers = {
            job.slot: Caller(context, lease.journal.get(job.slot, {}), user_set_params, job) for job in jobs
        }
        self._jobs = jobs
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._halting: asyncio.Task[None] | None = None
        self._give_up_at = float("inf")
        self._cases_out_of_retries: set[int] = set()
        self.finished: deque[list[Replay]] = deque()
        self.stop: Stop | None = None
        self.out_of_budget = False

    @property
    def is_complete(self) -> bool:
        return not self._callers

    @property
    def blocked_s(self) -> float:
        """The seconds since the shard's last reply, or 0 while one of its calls is in flight."""
        waits_for_reply = any(caller.in_flight for caller in list(self._callers.values()))
        return 0 if waits_for_reply else time.monotonic() - self.context.answered_at

    @property
    def outage(self) -> str | None:
        """Say which provider's failure holds the shard up, if one does."""
        if time.monotonic() - self.context.answered_at < OUTAGE_AFTER_S:
            return None
        return next(filter(None, (caller.outage for caller in list(self._callers.values()))), None)

    def journal(self) -> Journal:
        return {slot: caller.journal for slot, caller in self._callers.items() if any(caller.journal.values())}

    async def run(self, unfinished: asyncio.Semaphore) -> None:
        self._tasks = {job.slot: asyncio.create_task(self._run_job(job, unfinished)) for job in self._jobs}
        giving_back = asyncio.create_task(self.context.budget.give_back_when_idle())
        try:
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        finally:
            giving_back.cancel()

    def halt(self, grace_s: float = GRACE_S) -> None:
        self.context.halted = True
        self._give_up_at = min(self._give_up_at, time.monotonic() + grace_s)
        self._halting = self._halting or asyncio.create_task(self._cancel_jobs())

    async def _cancel_jobs(self) -> None:
        while running := [slot for slot, task in self._tasks.items() if not task.done()]:
            for slot in running:
                if slot in self._callers and (not self._callers[slot].in_flight or time.monotonic() > self._give_up_at):
                    self._tasks[slot].cancel()
            await asyncio.sleep(WATCH_S)

    async def _run_job(self, job: ReplayJob, unfinished: asyncio.Semaphore) -> None:
        async with unfinished:
            case, caller = self._cases[job.position], self._callers[job.slot]
            kind = RecordedJob if self._spec.arms[BASELINE].recordings else JobRunner
            runner = kind(self._spec, self._lease.round, job, case, caller, self._agents, self._pseudonyms)
            try:
                replays = await runner.run()
                if runner.exhausted_retries:
                    self._cases_out_of_retries.add(job.position)
                    if len(self._cases_out_of_retries) > MAX_CASES_OUT_OF_RETRIES:
                        raise runner.exhausted_retries
            except ShardStopping:
                return
            except BudgetSpent:
                self.out_of_budget = True
                self.halt()
                return
            except CallFault as fault:
                self.stop = self.stop or self._stop_for(fault)
                self.halt()
                return
            except Exception as error:  # one poison case must not take its shard with it
                where = {"run": self._lease.run_id, "shard": self._lease.shard_id}
                log.error("the case at position %d raised %s", job.position, type(error).__name__, extra=where)
                replays = [runner.unchecked(arm, f"tracepin failed on this case: {error!r}") for arm in job.arms]
        del self._callers[job.slot]
        self.finished.append(replays)

    def _stop_for(self, fault: CallFault) -> Stop:
        if self.context.is_probe and isinstance(fault, Misconfigured):
            return Stop(Status.REJECTED, str(fault))
        if self.context.is_probe and type(fault) is Refused:
            return Stop(Status.REJECTED, f"{fault}; change what it refuses, with --param NAME=null to drop a parameter")
        return Stop(Status.STOPPED, str(fault))
