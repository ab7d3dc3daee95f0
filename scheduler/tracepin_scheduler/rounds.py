"""`advance`: close a run's round, then open the next or store the verdict. Safe to call at any time, from anywhere."""

import logging
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from tracepin.model.replay import ReplayJob
from tracepin.model.run import BASELINE, JUDGE, PROBE_ROUND, Mode, Run, RunSpec, Status
from tracepin.model.suite import Suite
from tracepin.store import baselines, case_results, replays, runs, shards, similar_turns, suites
from tracepin.store.database import ERASURE_LOCK, Connection, Database, chunked, lock
from tracepin.store.shards import ShardState
from tracepin.verdict.gate import CACHE_DEPTH, STORED_REPLAYS
from tracepin_scheduler.judges import pin_judge
from tracepin_scheduler.lifecycle import cancel
from tracepin_scheduler.report.build import build_report
from tracepin_scheduler.report.case_statuses import CaseStatuses
from tracepin_scheduler.run_state import PlanMismatch, RunState

REPLAYS_A_SHARD = 100
BYTES_A_SHARD = 10 * 2**20  # A worker holds the cases of several shards in memory.

log = logging.getLogger(__name__)


def advance(database: Database, run_id: int) -> bool:
    """Close a complete round, then open the next or store the verdict. Say whether this call moved the run on."""
    try:
        return _advance(database, run_id)
    except PlanMismatch:
        with database.write() as connection:
            return cancel(connection, run_id, "because another version of tracepin planned it; start a new run")


def _advance(database: Database, run_id: int) -> bool:
    with database.read() as connection:
        lock(connection, ERASURE_LOCK, shared=True)  # so that no case goes while its replays are counted
        run = runs.get(connection, run_id)
        states = set() if run.round is None else shards.states_in_round(connection, run_id, run.round)
        if run.status is not Status.RUNNING or states & {ShardState.QUEUED, ShardState.RUNNING}:
            return False
        spec, capped = runs.spec(connection, run_id), ShardState.OUT_OF_BUDGET in states
        run_state = (
            None
            if run.round is None or spec.is_experiment
            else RunState(database, connection, run, spec, is_cut_short=capped)
        )
        is_over = run_state is not None and (capped or run_state.next_round is None)
        has_report = run_state and is_over and spec.candidates
        report, statuses = build_report(connection, run_state) if run_state and has_report else (None, [])

    with database.write() as connection:
        lock(connection, ERASURE_LOCK, shared=True)  # An erasure must find the traces that this round takes up.
        if spec.is_experiment:
            moved, is_over = runs.absorb(connection, run, spec), True
        elif run_state is None:
            suite = suites.get(connection, run.suite_id)
            moved = open_round(connection, run, spec, PROBE_ROUND, _probes(suite, spec))
            if moved and spec.mode is not Mode.STORE_BASELINE:
                baselines.snapshot_for_run(connection, run_id, suite.id, spec.cache_key)
        elif run_state.next_round and not is_over:
            jobs = run_state.next_round.jobs(run_state.positions)
            moved = open_round(connection, run, spec, run_state.rounds_done + 1, jobs)
            if moved:
                similar_turns.add(connection, run_state.similar.turns)
        else:
            moved = runs.conclude(connection, run, Status.CAPPED if capped else Status.FINISHED, report)
            if moved:
                _keep_statuses(connection, run_id, statuses)
            if moved and not capped:
                _keep_baselines(connection, run_state)
                pin_judge(connection, run_state)
    if moved:
        log.info("run ended" if is_over else "round opened", extra={"run": run_id})
    return moved


def keep_evidence(database: Database, run_id: int) -> None:
    """If a run has stopped, store a report of what it had found, for people and for `--failed`."""
    with database.read() as connection:
        run = runs.get(connection, run_id)
        if run.status is not Status.STOPPED or not run.round or runs.report(connection, run_id):
            return
        if (spec := runs.spec(connection, run_id)).is_experiment:
            return
        try:
            run_state = RunState(database, connection, run, spec, is_cut_short=True)
        except PlanMismatch:
            return
        if not any(run_state.tallies[arm].replays for arm in run_state.spec.candidates):
            return
        report, statuses = build_report(connection, run_state)
    with database.write() as connection:
        if runs.keep_evidence(connection, run, report):
            _keep_statuses(connection, run_id, statuses)


def _keep_statuses(connection: Connection, run_id: int, statuses: list[CaseStatuses]) -> None:
    case_results.replace_all(connection, run_id, (result for arm in statuses for result in arm.results(connection)))


def _probes(suite: Suite, spec: RunSpec) -> Iterator[ReplayJob]:
    """Give the probe round's jobs: one call for each model that the run will use."""
    positions: dict[tuple[int, tuple[str, str | None]], int] = {}
    for arm in spec.candidates if spec.mode is Mode.NO_BASELINE else range(len(spec.arms)):
        for recorded in suite.contents.models:
            positions.setdefault((arm, spec.arms[arm].target(recorded)), recorded.position)
    probes = [(arm, position) for (arm, _), position in positions.items()]
    if spec.judge or spec.embedder or spec.functions:
        probes.append((JUDGE, suite.contents.models[0].position))
    for slot, (arm, position) in enumerate(probes):
        yield ReplayJob(slot, position, "probe", (arm,), False)


def open_round(connection: Connection, run: Run, spec: RunSpec, number: int, jobs: Iterable[ReplayJob]) -> bool:
    if opened := runs.open_round(connection, run, number):
        most_jobs = max(1, BYTES_A_SHARD // max(1, suites.mean_case_bytes(connection, run.suite_id)))
        shards.add(connection, run.id, number, _into_shards(spec, jobs, most_jobs))
    return opened


def _into_shards(spec: RunSpec, jobs: Iterable[ReplayJob], most_jobs: int) -> Iterator[tuple[str, list[ReplayJob]]]:
    """Cut the jobs into shards by provider. A job goes on the queue of its first candidate's provider."""
    providers = [arm.provider for arm in spec.arms]
    first_candidate = next(iter(spec.candidates), BASELINE)
    filling: dict[str, list[ReplayJob]] = {}
    sizes: dict[str, int] = {}
    for job in jobs:
        provider = providers[next((arm for arm in job.arms if arm > BASELINE), first_candidate)]
        filling.setdefault(provider, []).append(job)
        sizes[provider] = sizes.get(provider, 0) + len(job.arms)
        if sizes[provider] >= REPLAYS_A_SHARD or len(filling[provider]) >= most_jobs:
            del sizes[provider]
            yield provider, filling.pop(provider)
    yield from filling.items()


def _keep_baselines(connection: Connection, run_state: RunState) -> None:
    run_id, suite_id, key = run_state.run.id, run_state.suite.id, run_state.spec.cache_key
    baselines.drop_snapshot(connection, run_id)
    if any(gate.has_discarded_cache for gate in run_state.gates.values()):
        baselines.forget(connection, suite_id, key)
    depth = STORED_REPLAYS if run_state.spec.mode is Mode.STORE_BASELINE else CACHE_DEPTH
    by_case = groupby(replays.cacheable(connection, run_id), key=itemgetter(0))
    for chunk in chunked((position, [outcome for _, outcome in rows]) for position, rows in by_case):
        baselines.prepend(connection, suite_id, key, dict(chunk), depth)
