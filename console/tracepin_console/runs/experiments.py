"""Make a search's replays as a series of experiments, here or on the cluster, under one budget."""

from msgspec.structs import replace

from tracepin.config.project import Config
from tracepin.errors import OperationalError
from tracepin.model.run import Progress, RunSpec, Status
from tracepin.store import replays, runs, shards
from tracepin.store.database import Database
from tracepin.store.shards import ShardState
from tracepin_console.reports.progress import ProgressDisplay
from tracepin_console.runs.runner import wait_for
from tracepin_scheduler.blame.edits import Edits
from tracepin_scheduler.blame.evidence import Comparison, CutShort, Scores
from tracepin_scheduler.blame.experiment import ROUND, Experiment, MetricsOf
from tracepin_scheduler.report.summaries import spending

BUDGET_SPENT = "the budget is spent"


class Experiments(ProgressDisplay):
    """A context in which `replay` runs experiments, and shows their progress as that of one job."""

    def __init__(
        self,
        config: Config,
        database: Database,
        suite_id: int,
        like: RunSpec,
        edits: Edits,
        metrics_of: MetricsOf,
        caps: tuple[int, float | None],
    ) -> None:
        super().__init__()
        self._config, self._database, self._suite_id = config, database, suite_id
        self._like, self._edits, self._metrics_of = like, edits, metrics_of
        self._max_calls, self._max_cost = caps
        self._steps = 0
        self.calls = 0
        self.cost: float | None = 0.0 if like.prices else None
        if config.broker:
            from tracepin.cluster import queues

            queues.connect(config.broker).close()  # so that a missing broker is named, before any run is stored

    def replay(self, asked: list[Comparison]) -> list[Scores]:
        calls_left = self._max_calls - self.calls
        cost_left = self._max_cost and self._max_cost - (self.cost or 0)
        if calls_left <= 0 or (cost_left is not None and cost_left <= 0):
            raise CutShort(BUDGET_SPENT, [{} for _ in asked], is_out_of_budget=True)
        experiment, on_cluster = Experiment(self._like, self._edits, asked, self._metrics_of), bool(self._config.broker)
        with self._database.write() as connection:
            run_id = experiment.start(
                connection, self._suite_id, on_cluster=on_cluster, max_calls=calls_left, max_cost=cost_left
            )
        self._steps += 1
        trouble = self._finish(run_id)
        with self._database.read() as connection:
            scores, by_arm = experiment.scores(connection, run_id), replays.spent(connection, run_id)
            is_capped = ShardState.OUT_OF_BUDGET in shards.states_in_round(connection, run_id, ROUND)
        spent = spending(by_arm, by_arm)
        self.calls, self.cost = self.calls + spent.calls, self._cost_with(spent.cost)
        if trouble or is_capped:
            raise CutShort(trouble or BUDGET_SPENT, scores, is_out_of_budget=not trouble)
        return scores

    def _finish(self, run_id: int) -> str | None:
        """Wait for an experiment, and give what stopped it, if anything did. It is never left to go on by itself."""
        trouble = "it was interrupted"
        try:
            wait_for(self._config, self._database, run_id, self)
        except OperationalError:  # Its advice is to resume the run, which nothing would read.
            trouble = self._problem or trouble
        finally:
            with self._database.write() as connection:
                run = runs.get(connection, run_id, locked=True)
                if run.status is not Status.ABSORBED:
                    runs.absorb(connection, run, runs.spec(connection, run_id))
        return None if run.status is Status.ABSORBED else run.reason or trouble

    def _cost_with(self, more: float | None) -> float | None:
        return None if self.cost is None or more is None else self.cost + more

    def title(self, run_id: int, round_number: int) -> str:
        return f"Experiment {round_number}"

    def show(self, run_id: int, progress: Progress) -> None:
        calls, cost = self.calls + progress.calls, self._cost_with(progress.cost)
        super().show(run_id, replace(progress, round=self._steps, calls=calls, cost=cost))
