"""Run shards in one process, with one event loop for all calls and a thread for each shard's SQL."""

import asyncio
import logging
from collections import defaultdict
from concurrent.futures import wait
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self
from weakref import WeakValueDictionary

from tracepin.apis.caching.marks import CacheStyle
from tracepin.config.project import Config
from tracepin.model.case import Case
from tracepin.model.replay import Evidence, Outcome, Replay, ReplayJob
from tracepin.model.run import PROBE_ROUND, RunSpec
from tracepin.model.suite import Suite
from tracepin.redaction.pseudonyms import Pseudonyms
from tracepin.services.redactor import installed_secret
from tracepin.services.similar_traffic import load_similar
from tracepin.store import replays, runs, shards, similar_turns, suites
from tracepin.store.database import Connection, Database
from tracepin.store.shards import Lease, ShardState
from tracepin_workers.agents.agent_replay import Agents
from tracepin_workers.budget import ShardBudget
from tracepin_workers.caller import ShardContext
from tracepin_workers.loop_thread import LoopThread, cancel_other_tasks
from tracepin_workers.providers.faults import Misconfigured
from tracepin_workers.providers.meter import CallSizes
from tracepin_workers.providers.provider import Provider
from tracepin_workers.ratelimit.schedule import Schedule
from tracepin_workers.reuse import ShardReuse
from tracepin_workers.shard.heartbeat import LeaseHeartbeat
from tracepin_workers.shard.work import ShardWork

SAVE_EVERY_S = 0.5
DRAIN_GRACE_S = 3.0
MAX_CRASHES = 3  # with nothing finished in between
MIN_THREADS, IN_FLIGHT_A_THREAD, MAX_THREADS = 6, 32, 64

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ShardResult:
    state: ShardState | None  # none if the shard was not to be had
    replays: int = 0


def threads_for(max_in_flight: int) -> int:
    """Give how many shards to run at once, to keep that many calls in flight while some await their last replies."""
    return min(MAX_THREADS, max(MIN_THREADS, max_in_flight // IN_FLIGHT_A_THREAD))


class Worker:
    def __init__(self, config: Config, database: Database, schedule: Schedule) -> None:
        self._config, self._database, self._schedule = config, database, schedule
        self.providers: dict[str, Provider] = {}
        self._job_limits: WeakValueDictionary[int, asyncio.Semaphore] = WeakValueDictionary()  # by run
        self._at_work: set[ShardWork] = set()
        self._agents = Agents(config)
        self._draining = False
        self._spec_of = lru_cache(maxsize=8)(self._load_spec)
        self._sizes_in = lru_cache(maxsize=8)(lambda run_id: defaultdict[tuple[int, str], CallSizes](CallSizes))
        self._loop = LoopThread("calls")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.stop_after(self._close())

    def drain(self) -> None:
        """Hand every shard back, and take no more. Safe in a signal handler."""
        self._draining = True
        for work in list(self._at_work):
            self._loop.call_soon(work.halt, DRAIN_GRACE_S)

    def run_shard(self, shard_id: int) -> ShardResult:
        lease_s = self._config.cluster.lease_s
        with self._database.write() as connection:
            lease = shards.claim(connection, shard_id, lease_s)
        if lease is None:
            return ShardResult(None)
        work = self._prepare(lease)
        heartbeat = LeaseHeartbeat(self._database, lease, lease_s, work)
        self._at_work.add(work)
        work.context.halted = self._draining
        try:
            done = self._loop.submit(self._run(lease, work))
            while wait([done], SAVE_EVERY_S).not_done:
                if not heartbeat.save_and_renew():
                    self._loop.call_soon(work.halt)
        except BaseException:
            self._loop.call_soon(work.halt, 0)
            raise
        finally:
            self._at_work.discard(work)
        state = heartbeat.release(patient=not self._draining)
        where = {"run": lease.run_id, "round": lease.round, "shard": shard_id, "provider": lease.provider}
        log.info("shard %s after %d replays", state, heartbeat.saved, extra=where)
        return ShardResult(state, heartbeat.saved)

    def _prepare(self, lease: Lease) -> ShardWork:
        spec = self._spec_of(lease.run_id)
        with self._database.read() as connection:
            run, jobs = runs.get(connection, lease.run_id), lease.jobs
            if lease.epoch > 1:
                stored = replays.stored_slots(connection, run.id, lease.round, [job.slot for job in jobs])
                jobs = [job for job in jobs if job.slot not in stored]
            suite, lost = suites.get(connection, run.suite_id), lease.crashes >= MAX_CRASHES
            cases = {} if lost else _load_cases(connection, run.id, suite, spec, {job.position for job in jobs})
        reason = (
            f"{MAX_CRASHES} workers in a row were lost while they ran its shard" if lost else "its trace was deleted"
        )
        # A lost shard's cases are not even loaded, since one of them may be what kills its workers.
        is_asserted = bool(spec.assertions or suite.contents.asserted or suite.contents.written)
        outcome = Outcome(unchecked=reason, unasserted=reason if is_asserted else None)
        given_up = [job for job in jobs if job.position not in cases]
        jobs = [job for job in jobs if job.position in cases]
        expected_calls = sum(len(job.arms) * (cases[job.position].expected_calls + 1) for job in jobs)
        budget = ShardBudget(self._database, lease, expected_calls)
        is_probe = lease.round == PROBE_ROUND
        context = ShardContext(self._provider, budget, spec.prices, run.max_cost is not None, run.priority, is_probe)
        context.uses_flex = spec.judge is not None and spec.judge.flex is True
        context.reuse, context.sizes = ShardReuse(spec, jobs, cases, self._cache_style), self._sizes_in(run.id)
        work = ShardWork(spec, lease, jobs, cases, context, self._agents, self._pseudonyms)
        work.finished.extend(_given_up(lease, job, outcome) for job in given_up)
        return work

    @cached_property
    def _pseudonyms(self) -> Pseudonyms:
        with self._database.write() as connection:
            return Pseudonyms(installed_secret(connection).encode())

    def _load_spec(self, run_id: int) -> RunSpec:
        with self._database.read() as connection:
            return runs.spec(connection, run_id)

    async def _run(self, lease: Lease, work: ShardWork) -> None:
        # Bounding calls alone would leave many replays half done, and paid for, when a process dies.
        most = max(provider.max_in_flight for provider in self._config.providers.values())
        await work.run(self._job_limits.setdefault(lease.run_id, asyncio.Semaphore(most)))

    def _provider(self, name: str) -> Provider:
        if name not in self.providers:
            if (settings := self._config.provider(name)) is None:
                raise Misconfigured("this worker's config has no such provider; give every worker the same providers")
            self.providers[name] = Provider(name, settings, self._schedule)
        return self.providers[name]

    def _cache_style(self, name: str, model: str) -> CacheStyle | None:
        provider = self._provider(name)
        return provider.cache_style(provider.settings.api, model)

    async def _close(self) -> None:
        await self._agents.close()
        await cancel_other_tasks()
        await asyncio.gather(self._schedule.close(), *(provider.close() for provider in self.providers.values()))


def _load_cases(
    connection: Connection, run_id: int, suite: Suite, spec: RunSpec, positions: set[int]
) -> dict[int, Case]:
    """Load the cases at these positions, each with all the assertions that the run holds it to."""
    similar = similar_turns.of_run(connection, run_id) if min(positions, default=0) < 0 else []
    similar = [turn for turn in similar if turn.position in positions]
    pinned = {position for position in positions if position >= 0} | {turn.like_position for turn in similar}
    cases = dict(suites.load_cases(connection, suite.id, pinned))
    if spec.assertions or any(case.assertions for case in cases.values()):
        for position, _, stratum in suites.members(connection, suite.id, list(cases)):
            cases[position].assertions = spec.assertions_of(cases[position], stratum)
    cases |= load_similar(connection, suite, similar)
    for turn in (turn for turn in similar if turn.position in cases):
        # It is there only as evidence on the pinned case, which a `must` would have failed already.
        cases[turn.position].assertions = [each for each in cases[turn.like_position].assertions if not each.must]
    return cases


def _given_up(lease: Lease, job: ReplayJob, outcome: Outcome) -> list[Replay]:
    return [Replay(lease.round, job.slot, arm, job.position, job.purpose, outcome, Evidence()) for arm in job.arms]
