"""Take a run from a request to its end, in this process or by following the cluster."""

import time
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from tracepin.config.project import Config
from tracepin.config.written_cases import is_case_file
from tracepin.errors import OperationalError, UsageError
from tracepin.model.comparison import CompareRequest
from tracepin.model.report import RunResult
from tracepin.model.run import RunRequest, RunSpec, Status
from tracepin.model.settings import Settings, describe
from tracepin.model.suite import Suite
from tracepin.services import suite_files
from tracepin.services.recorded_sets import RecordedSets
from tracepin.services.redactor import installed_redactor
from tracepin.store import liveness, runs, shards
from tracepin.store.database import SUITES_LOCK, Connection, Database, lock
from tracepin_console.reports.progress import ProgressDisplay
from tracepin_console.runs import case_runs
from tracepin_console.runs.interrupts import stop_gently_on_signals
from tracepin_scheduler import estimate, lifecycle
from tracepin_scheduler.planning.comparison import plan_comparison
from tracepin_scheduler.planning.spec import plan_run
from tracepin_scheduler.rounds import advance, keep_evidence

POLL_S = 0.2

Request = TypeVar("Request", bound=Settings)


def validated(kind: type[Request], /, **options: Any) -> Request:
    """Build a request from the options that are not None, or raise UsageError."""
    try:
        return kind.model_validate({name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        raise UsageError(describe(error)) from None


def dry_run(config: Config, database: Database, request: RunRequest) -> estimate.Estimate:
    with database.write() as connection:
        suite, spec = _plan(connection, config, request)
        return estimate.estimate(connection, config, suite, spec, request.caps)


def start_run(config: Config, database: Database, request: RunRequest, *, store_baseline: bool = False) -> int:
    _check_broker(config)
    with database.write() as connection:
        suite, spec = _plan(connection, config, request, store_baseline)
        return lifecycle.start(connection, config, suite, spec, request.caps)


def start_comparison(config: Config, database: Database, request: CompareRequest) -> int:
    _check_broker(config)
    with database.write() as connection:
        redactor = installed_redactor(config, connection)
    sets = RecordedSets(request)
    with database.write() as connection:
        lock(connection, SUITES_LOCK)  # so that nothing is erased between reading the traces and copying them
        sets.draw(database, redactor)
        return lifecycle.start(connection, config, *plan_comparison(connection, config, sets))


def _check_broker(config: Config) -> None:
    if config.broker:
        from tracepin.cluster import queues

        queues.connect(config.broker).close()  # so that no run is left behind for a broker that is not there


def _plan(
    connection: Connection, config: Config, request: RunRequest, store_baseline: bool = False
) -> tuple[Suite, RunSpec]:
    """Plan a run, after storing the suite or case file that it names. Only the console reads files, never a trigger."""
    if is_case_file(request.suite):
        return case_runs.plan_case_file(connection, config, request, store_baseline=store_baseline)
    if request.suite.endswith(".json"):
        suite = suite_files.load(connection, Path(request.suite), under_own_name=False)
        request = request.model_copy(update={"suite": f"{suite.name}@{suite.version}"})
    return plan_run(connection, config, request, store_baseline=store_baseline)


def run_to_end(config: Config, database: Database, run_id: int, *, owns_process: bool = True) -> RunResult:
    """Take a run to its end. Only a caller that owns the process has its signals and its interpreter set up."""
    with ProgressDisplay() as display:
        wait_for(config, database, run_id, display, owns_process=owns_process)
    keep_evidence(database, run_id)
    with database.read() as connection:
        return lifecycle.result_of(connection, runs.get(connection, run_id))


def wait_for(
    config: Config, database: Database, run_id: int, display: ProgressDisplay, *, owns_process: bool = True
) -> None:
    if owns_process:
        stop_gently_on_signals()
    if config.broker:
        from tracepin_console.runs.poll import follow

        follow(config, database, run_id, display)
    else:
        with liveness.attending(database, run_id, config.cluster.lease_s):
            _run_here(config, database, run_id, display, owns_process)


def _run_here(config: Config, database: Database, run_id: int, display: ProgressDisplay, owns_process: bool) -> None:
    from tracepin_workers.ratelimit.schedule import MemorySchedule
    from tracepin_workers.tuning import tune_interpreter
    from tracepin_workers.worker import ShardResult, Worker, threads_for

    if owns_process:
        tune_interpreter()
    threads = threads_for(max(provider.max_in_flight for provider in config.providers.values()))
    with Worker(config, database, MemorySchedule()) as worker, ExitStack() as stack:
        pools: dict[str, ThreadPoolExecutor] = defaultdict(lambda: stack.enter_context(ThreadPoolExecutor(threads)))
        try:
            while True:
                advance(database, run_id)
                with database.write() as connection:
                    shards.requeue_expired(connection)
                    run, queued = runs.get(connection, run_id), shards.queued_in_run(connection, run_id)
                if run.status is not Status.RUNNING or run.round is None:
                    return
                running: set[Future[ShardResult]] = {pools[s.provider].submit(worker.run_shard, s.id) for s in queued}
                if not running:
                    time.sleep(POLL_S)  # a process that died holds leases, until they run out
                while running:
                    with database.read() as connection:
                        display.show(run_id, shards.progress(connection, run_id, run.round))
                        display.show_waiting(runs.get(connection, run_id).outage)
                    done, running = wait(running, POLL_S)
                    for shard in done:
                        shard.result()
        except BaseException as error:
            worker.drain()
            reason = "it was interrupted" if isinstance(error, KeyboardInterrupt) else str(error)
            with database.write() as connection:
                runs.halt(connection, run_id, Status.STOPPED, reason)
            if not isinstance(error, KeyboardInterrupt | OperationalError):
                raise
