"""One row for each run in a list of runs, for the terminal and the web app."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from tracepin.model.run import RESUMABLE, Progress, Run, Status
from tracepin.model.suite import Suite
from tracepin.store import liveness, replays, runs, shards, suites
from tracepin.store.database import Connection
from tracepin_console.reports.text import terminal
from tracepin_console.reports.wording import stage
from tracepin_scheduler.lifecycle import resume_command

UNATTENDED = "no worker has taken it yet; `tracepin status` shows whether a scheduler and a worker are running"


@dataclass(frozen=True)
class RunRow:
    run: Run
    suite: Suite
    labels: list[str]  # the candidates'
    is_gate: bool
    commit: str | None
    calls: int
    progress: Progress | None
    waits_for: str | None  # what holds a running run up
    command: str | None  # that started it

    @property
    def is_running(self) -> bool:
        return self.run.status is Status.RUNNING

    @property
    def can_be_resumed(self) -> bool:
        return self.run.status in RESUMABLE

    @property
    def remarks(self) -> list[str]:
        return [*([] if self.is_gate else ["not a gate"]), *(["pruned"] if self.run.is_pruned else [])]

    @property
    def change(self) -> str:
        return " | ".join(self.labels) or "storing the baseline"

    @property
    def result(self) -> str:
        return self.run.verdict if self.run.status is Status.FINISHED and self.run.verdict else self.run.status

    @property
    def stage(self) -> str:
        return stage(self.progress.round) if self.progress else "waiting to start"


def run_rows(connection: Connection, listed: Iterable[Run]) -> Iterator[RunRow]:
    suite_of = cache(partial(suites.get, connection))
    for run in map(partial(liveness.as_shown, connection), listed):
        spec, progress = runs.spec(connection, run.id), None
        if run.status is Status.RUNNING and run.round is not None:
            progress = shards.progress(connection, run.id, run.round)
        calls = sum(each.calls for each in replays.spent(connection, run.id).values())
        labels = [spec.arms[arm].label for arm in spec.candidates]
        yield RunRow(
            run,
            suite_of(run.suite_id),
            labels,
            spec.is_gate,
            spec.commit,
            calls,
            progress,
            _waits_for(connection, run),
            spec.command,
        )


def _waits_for(connection: Connection, run: Run) -> str | None:
    if run.status is Status.RUNNING and run.on_cluster and shards.is_unattended(connection, run.id):
        return UNATTENDED
    return run.outage


def show_how_to_resume(stopped: Iterable[int]) -> None:
    for run_id in stopped:
        terminal().print(f"Run {run_id} has stopped. Continue it with `{resume_command(run_id)}`.")
