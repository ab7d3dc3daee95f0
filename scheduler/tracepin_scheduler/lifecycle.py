"""Start, resume and cancel runs, and say how they ended."""

from bisect import bisect_left

from tracepin.config.project import Config
from tracepin.errors import Exit, UsageError
from tracepin.model.money import Budget
from tracepin.model.report import EXIT_CODES, RunResult
from tracepin.model.run import RESUMABLE, Run, RunSpec, Status
from tracepin.model.suite import Suite
from tracepin.store import baselines, liveness, replays, runs, shards, suites
from tracepin.store.database import Connection
from tracepin_scheduler.estimate import MAX_CALLS, caps

# Runs of up to 300 cases go before those of up to 3,000, and those before the rest.
SIZE_CLASSES, PRIORITIES = (300, 3000), (1, 3, 5)
MIN_STORED_SHARE = 0.9


def start(connection: Connection, config: Config, suite: Suite, spec: RunSpec, asked: Budget) -> int:
    max_calls, max_cost = caps(connection, config, suite, spec, asked)
    return runs.add(
        connection,
        suite.id,
        spec,
        priority=PRIORITIES[bisect_left(SIZE_CLASSES, _cases(suite, spec))],
        on_cluster=bool(config.broker),
        max_calls=max_calls,
        max_cost=max_cost,
    )


def _cases(suite: Suite, spec: RunSpec) -> int:
    return (len(spec.subset.positions) if spec.subset else suite.size) - len(spec.left_out)


def resume(connection: Connection, config: Config, run_id: int | None, asked: Budget) -> Run:
    """Reopen a run, the latest unfinished one by default. A finished one is returned as it is."""
    if run_id is None:
        unfinished = runs.newest(connection, statuses=RESUMABLE, limit=1)
        if not unfinished:
            raise UsageError("there is no unfinished run; `tracepin runs list` shows the others")
        run_id = unfinished[0].id
    run = runs.get(connection, run_id, locked=True)
    if run.status is Status.FINISHED:
        return run
    if run.status not in RESUMABLE:
        raise UsageError(f"run {run.id} was {run.status}, and cannot be resumed; start another with `tracepin run`")
    max_calls, max_cost = asked.max_calls or run.max_calls, asked.max_cost or run.max_cost
    if run.status is Status.CAPPED and max_calls <= run.max_calls and (max_cost or 0) <= (run.max_cost or 0):
        raise UsageError(f"run {run.id} has reached its cap; raise it with `{raise_budget_command(connection, run)}`")
    spent = replays.spent(connection, run.id).values()
    if max_cost and not run.max_cost and any(each.unpriced_calls for each in spent):
        raise UsageError(f"run {run.id} calls a model whose price is unknown; cap it with --max-calls")
    runs.reopen(connection, run.id, on_cluster=bool(config.broker), max_calls=max_calls, max_cost=max_cost)
    shards.requeue_for_resume(connection, run.id)
    return runs.get(connection, run.id)


def resume_command(run_id: int) -> str:
    return f"tracepin resume {run_id}"


def raise_budget_command(connection: Connection, run: Run) -> str:
    """Give the command that doubles each cap of which more than half is spent, or else the cap on dollars."""
    spent = replays.spent(connection, run.id).values()
    raised, cost = [], sum(each.cost for each in spent)
    if 2 * sum(each.calls for each in spent) > run.max_calls or not run.max_cost:
        raised.append(f"--max-calls {min(2 * run.max_calls, MAX_CALLS)}")
    if run.max_cost and (2 * cost > run.max_cost or not raised):
        raised.append(f"--max-cost {2 * max(run.max_cost, round(cost, 2)):g}")
    return " ".join([resume_command(run.id), *raised])


def cancel(connection: Connection, run_id: int, reason: str) -> bool:
    """Cancel a run for good. Give False if it has already ended."""
    cancelled = runs.halt(connection, run_id, Status.CANCELLED, reason, among=RESUMABLE)
    if cancelled:
        baselines.drop_snapshot(connection, run_id)
    return cancelled


def result_of(connection: Connection, run: Run) -> RunResult:
    run = liveness.as_shown(connection, run)
    if run.status in (Status.FINISHED, Status.CAPPED) and (report := runs.report(connection, run.id)):
        return RunResult(EXIT_CODES[report.verdict], report=report)
    match run.status:
        case Status.FINISHED:
            stored = len(baselines.cached_positions(connection, run.suite_id, runs.spec(connection, run.id).cache_key))
            size = suites.get(connection, run.suite_id).size
            summary = f"Run {run.id} stored the baseline's replays of {stored:,} of {size:,} cases"
            if stored < MIN_STORED_SHARE * size:
                why = f"`tracepin runs show {run.id} --case NAME` says why"
                return RunResult(
                    Exit.INCONCLUSIVE, f"{summary}; {'it has since been pruned' if run.is_pruned else why}."
                )
            return RunResult(Exit.PASS, f"{summary}; `drift` and `run --no-baseline` now compare with them.")
        case Status.CAPPED:
            command = raise_budget_command(connection, run)
            return RunResult(Exit.INCONCLUSIVE, f"The run reached its cap; continue it with `{command}`.")
        case Status.ABSORBED:
            return RunResult(Exit.USAGE, f"run {run.id} was an experiment of `blame` or `--mutate`, and has no verdict")
        case Status.REJECTED:
            return RunResult(Exit.USAGE, str(run.reason))
        case Status.CANCELLED:
            return RunResult(Exit.UNFINISHED, f"run {run.id} was cancelled {run.reason}")
    why = f"stopped: {run.reason}" if run.status is Status.STOPPED else "has not finished"
    message = f"run {run.id} {why}. Continue it with `{resume_command(run.id)}`"
    return RunResult(Exit.UNFINISHED, message, evidence=runs.report(connection, run.id))
