"""What `status` prints."""

import time
from collections.abc import Iterator

import redis
from msgspec.structs import replace

from tracepin.cluster import queues, worker_keys
from tracepin.config.project import Config
from tracepin.model.run import Status
from tracepin.store import liveness
from tracepin.store import runs as stored_runs
from tracepin.store.database import Connection, Database
from tracepin.text import counted
from tracepin_console.reports.run_rows import show_how_to_resume
from tracepin_console.reports.text import table, terminal
from tracepin_scheduler.status import RunStatus, lane_states, queue_states, unfinished_runs

SAMPLE_S = 1.0


def show_status(config: Config, database: Database) -> None:
    console = terminal()
    with database.read() as connection:
        runs = [_as_shown(connection, run) for run in unfinished_runs(connection)]
    columns = ("run", "suite", "status", "round", "replays", "calls", "reason")
    console.print(
        table(columns, map(_run, runs), numbers=("run", "round", "calls")) if runs else "There are no unfinished runs."
    )
    show_how_to_resume(run.run for run in runs if run.status is Status.STOPPED)
    if not config.broker:
        console.print("There is no broker, so runs happen in one process.")
        return
    with queues.connect(config.broker) as client, queues.explained(config.broker):
        with database.read() as connection:
            states = queue_states(connection, client, config.providers)
        numbers = ("workers", "messages", "queued shards", "running shards")
        rows = []
        for state in states:
            counts = len(state.workers), state.messages, state.queued_shards, state.running_shards
            rows.append((queues.replay_queue(state.provider), *map(str, counts)))
        schedulers = counted(len(queues.consumers(client, queues.SCHEDULER_QUEUE)), "scheduler")
        console.print(f"\n{schedulers}.", table(("queue", *numbers), rows, numbers=numbers), sep="\n")
        for state in states:
            for refusal in worker_keys.refusals(client, queues.replay_queue(state.provider)):
                console.print(f"Warning: {refusal}", style="yellow", markup=False, soft_wrap=True)
        if lanes := list(_lanes(client)):
            console.print("", table(("limit", "requests per minute", "tokens per minute"), lanes))


def _as_shown(connection: Connection, listed: RunStatus) -> RunStatus:
    run = liveness.as_shown(connection, stored_runs.get(connection, listed.run))
    return replace(listed, status=run.status, reason=run.reason)


def _run(run: RunStatus) -> list[str]:
    now = run.progress
    progress = (str(now.round), f"{now.finished:,} of {now.planned:,}") if now else ("", "")
    return [str(run.run), run.suite, run.status, *progress, f"{run.calls:,}", run.reason or ""]


def _lanes(client: redis.Redis) -> Iterator[tuple[str, str, str]]:
    """Give each lane's requests and tokens per minute against its limits, measured over SAMPLE_S seconds."""
    if before := lane_states(client):
        time.sleep(SAMPLE_S)
    for name, lane in lane_states(client).items():
        earlier = before.get(name, lane)
        per_minute = 60 / max(lane.now - earlier.now, SAMPLE_S / 2)
        requests = _use((lane.sent - earlier.sent) * per_minute, lane.rpm)
        if not lane.rpm and lane.guess_per_s:
            requests += f"; HTTP 429 responses suggest a limit of {60 * lane.guess_per_s:,.0f}"
        yield name, requests, _use((lane.sent_tokens - earlier.sent_tokens) * per_minute, lane.tpm)


def _use(used: float, limit: float) -> str:
    used = max(0, used)
    return f"{used:,.0f} of {limit:,.0f} ({used / limit:.0%})" if limit else f"{used:,.0f} of an unknown limit"
