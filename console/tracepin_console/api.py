"""The Python API for notebooks and scripts. It calls what the commands call, and leaves the process as it is."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from tracepin import git
from tracepin.config.project import Config, load_config
from tracepin.errors import Exit, OperationalError, UsageError
from tracepin.model.case import Case
from tracepin.model.comparison import CompareRequest
from tracepin.model.money import Budget
from tracepin.model.replay import Replay
from tracepin.model.report import Report
from tracepin.model.review import CaseResult, CaseStatus
from tracepin.model.run import BASELINE, RunRequest
from tracepin.model.suite import Suite
from tracepin.services import pin
from tracepin.services.import_traces import Imported
from tracepin.store import case_results, replays, runs, suites
from tracepin.store.case_results import CaseFilter
from tracepin.store.database import Database, chunked
from tracepin_console.importing import import_traces
from tracepin_console.runs import runner
from tracepin_scheduler import lifecycle
from tracepin_scheduler.estimate import Estimate

__all__ = ["Case", "CaseRecord", "Estimate", "Imported", "Project", "Replay", "Report", "Suite"]

Location = str | os.PathLike[str]
STANDINGS: tuple[CaseStatus, ...] = get_args(CaseStatus)


@dataclass(frozen=True)
class CaseRecord:
    """One case of a run: how it stands, what was recorded, and each arm's replays."""

    result: CaseResult
    case: Case
    baseline: list[Replay]
    candidate: list[Replay]

    @property
    def name(self) -> str:
        return self.result.name

    @property
    def standing(self) -> CaseStatus:
        return self.result.standing


class Project:
    """A config and its database. What exits with 2 in a command raises UsageError, and with 4 OperationalError."""

    def __init__(self, config: Location | None = None) -> None:
        """Read the config from this file, or else from where the commands find it."""
        if config is not None and not Path(config).is_file():
            raise UsageError(f"there is no config at {config}; give the path of a tracepin.yaml")
        if config is not None and (named := os.environ.get("TRACEPIN_CONFIG")) and Path(named) != Path(config):
            raise UsageError(f"TRACEPIN_CONFIG names a different config from {config}; unset it, or give no path")
        self.config = load_config(None if config is None else Path(config))

    def import_traces(self, *paths: Location, skip_bad: bool = False) -> Imported:
        """Store traces. A bad record raises once the others are stored, unless `skip_bad` is set."""
        if not paths:
            raise UsageError("there is nothing to import; give a file, a folder or a URL")
        faults: list[str] = []
        with self._open() as database:
            imported = import_traces(self.config, database, [os.fspath(path) for path in paths], faults.append)
        if faults and not (skip_bad and imported.stored):
            raise UsageError(f"{len(faults):,} of the records were skipped, the first at {faults[0]}")
        return imported

    def pin(
        self,
        suite: str,
        *,
        size: int | None = None,
        by: str | Sequence[str] = (),
        seed: int = 0,
        where: str | None = None,
    ) -> Suite:
        """Pin the next version of a suite. With no size, it takes every replayable turn."""
        if size is not None and size < 1:
            raise UsageError(f"size is {size}; give at least 1, or leave it out to pin every turn")
        with self._open() as database:
            return pin.pin(database, suite, size=size, axes=_several(by), seed=seed, where=where).suite

    def run(self, suite: Suite | Location, *, model: str | Sequence[str] = (), **options: Any) -> Report:
        """Replay a suite against a change, and give the report. A regression is a verdict, and does not raise."""
        with self._open() as database:
            return self._finish(
                database, runner.start_run(self.config, database, _request(self.config, suite, model, options))
            )

    def dry_run(self, suite: Suite | Location, *, model: str | Sequence[str] = (), **options: Any) -> Estimate:
        """Give the expected cost of a run and its maximum, with no call."""
        with self._open() as database:
            return runner.dry_run(self.config, database, _request(self.config, suite, model, options))

    def compare(
        self, key: str, old: str, new: str, *, pair_by: str | None = None, by: str | Sequence[str] = (), **options: Any
    ) -> Report:
        """Give the report on two sets of recordings."""
        request = runner.validated(
            CompareRequest, key=key, old=old, new=new, pair_by=pair_by, axes=_several(by), **options
        )
        with self._open() as database:
            return self._finish(database, runner.start_comparison(self.config, database, request))

    def resume(self, run: int | None = None, *, max_calls: int | None = None, max_cost: float | None = None) -> Report:
        """Go on with a run, or with the latest unfinished one."""
        caps = runner.validated(Budget, max_calls=max_calls, max_cost=max_cost)
        with self._open() as database:
            with database.write() as connection:
                resumed = lifecycle.resume(connection, self.config, run, caps)
            return self._finish(database, resumed.id)

    def report(self, run: int) -> Report:
        """Give the stored report of a run."""
        with self._open() as database, database.read() as connection:
            result = lifecycle.result_of(connection, runs.get(connection, run))
        if result.report is None:
            raise UsageError(f"run {run} has no verdict: {result.message}")
        return result.report

    def cases(self, run: Report | int, *, standing: CaseStatus | None = None, candidate: int = 0) -> list[CaseRecord]:
        """List a run's cases, the clearest regressions first. `candidate` is a place in the report's candidates."""
        report = self.report(run if isinstance(run, int) else run.run)
        if not 0 <= candidate < len(report.candidates):
            raise UsageError(f"run {report.run} has no candidate {candidate}; they are counted from 0")
        if standing not in (None, *STANDINGS):
            raise UsageError(f"{standing!r} is not a valid standing; give one of {', '.join(STANDINGS)}")
        arm, found = BASELINE + 1 + candidate, list[CaseRecord]()
        with self._open() as database, database.read() as connection:
            stored_run = runs.get(connection, report.run)
            stored_run.require_replays("list its cases")
            suite_id = stored_run.suite_id
            for chunk in chunked(list(case_results.every(connection, CaseFilter(report.run, arm, standing or "")))):
                positions = [result.position for result in chunk]
                stored: dict[tuple[int, int], list[Replay]] = defaultdict(list)
                for replay in replays.of_cases(connection, report.run, positions):
                    stored[replay.position, replay.arm].append(replay)
                for result, (at, case) in zip(chunk, suites.load_cases(connection, suite_id, positions), strict=True):
                    found.append(CaseRecord(result, case, stored[at, BASELINE], stored[at, arm]))
        return found

    def _open(self) -> Database:
        return Database(self.config.database)

    def _finish(self, database: Database, run_id: int) -> Report:
        result = runner.run_to_end(self.config, database, run_id, owns_process=False)
        if result.report is None:
            raise (UsageError if result.exit_code is Exit.USAGE else OperationalError)(result.message)
        return result.report


def _several(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _request(
    config: Config, suite: Suite | Location, model: str | Sequence[str], options: dict[str, Any]
) -> RunRequest:
    name = f"{suite.name}@{suite.version}" if isinstance(suite, Suite) else os.fspath(suite)
    usual = {"suite": name, "models": _several(model), "commit": git.head()}
    expected = (*_several(options.get("expect", ())), *config.expected_in(name))
    return runner.validated(RunRequest, **usual | options | {"expect": expected})
