"""A progress bar on a terminal, and a few lines in a log. Both say what the run has spent."""

import time
from typing import Self

from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from tracepin.model.run import PROBE_ROUND, Progress
from tracepin.text import counted
from tracepin_console.reports.text import in_full, terminal
from tracepin_console.reports.wording import dollars, stage

LOG_EVERY_S = 30


class ProgressDisplay:
    def __init__(self) -> None:
        self._console = terminal(stderr=True)
        columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        spent = TextColumn("{task.fields[spent]}")
        is_live = self._console.is_terminal
        self._bar = (
            Bar(*columns, spent, console=self._console, transient=True, refresh_per_second=4) if is_live else None
        )
        self._round: int | None = None
        self._logged_at = time.monotonic()
        self._problem: str | None = None

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.add_task("Starting", total=None, spent="")
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def title(self, run_id: int, round_number: int) -> str:
        return f"Run {run_id}, {stage(round_number)}"

    def show(self, run_id: int, progress: Progress) -> None:
        doing = self.title(run_id, progress.round)
        spent = f"{counted(progress.calls, 'call') if progress.cost is None else dollars(progress.cost)} so far"
        if self._bar:
            task = self._bar.tasks[0]
            task.finished_time = None  # the clock runs on from round to round
            self._bar.update(
                task.id, description=doing, completed=progress.finished, total=progress.planned, spent=spent
            )
        elif progress.round not in (self._round, PROBE_ROUND):
            self._log(f"{doing}: {counted(progress.planned, 'replay')}; {spent}")
        elif time.monotonic() - self._logged_at >= LOG_EVERY_S:
            self._log(f"{doing}: {progress.finished:,} of {counted(progress.planned, 'replay')}; {spent}")
        self._round = progress.round

    def _log(self, line: str) -> None:
        self._console.print(line)
        self._logged_at = time.monotonic()

    def say(self, notice: str) -> None:
        self._console.print(in_full(notice), soft_wrap=True)

    def show_waiting(self, problem: str | None) -> None:
        if problem and problem != self._problem:
            self._console.print(in_full(f"Waiting: {problem}"), style="yellow", soft_wrap=True)
        self._problem = problem
