"""An experiment is a run of one given round, with no verdict. This starts one, and scores what it replayed."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from msgspec.structs import replace

from tracepin.model.metrics import Kind, Metric
from tracepin.model.policy import Policy
from tracepin.model.replay import PAID_SIGNALS, ReplayJob
from tracepin.model.run import BASELINE, PROBE_ROUND, RunSpec, Subset
from tracepin.store import replays, runs, suites
from tracepin.store.database import Connection
from tracepin.verdict.rows import Floats, RowMaker, no_replays, was_replayed
from tracepin.verdict.scores import in_one_unit, score
from tracepin_scheduler.blame.edits import Edits
from tracepin_scheduler.blame.evidence import UNEDITED, Comparison, Scores
from tracepin_scheduler.lifecycle import PRIORITIES
from tracepin_scheduler.rounds import open_round

ROUND = PROBE_ROUND + 1

MetricsOf = Callable[[int], Collection[Metric]]  # gives those that count for the case at a position


class Experiment:
    def __init__(self, like: RunSpec, edits: Edits, asked: Sequence[Comparison], metrics_of: MetricsOf) -> None:
        """Plan the replays. The judge, the rules and the assertions are those of the run that it is `like`."""
        self._asked, self._metrics_of = asked, metrics_of
        self._variants = list(dict.fromkeys([UNEDITED, *(variant for each in asked for variant in each.variants)]))
        arms = [edits.arm_with(variant) for variant in self._variants]
        subset = Subset("an experiment", sorted({each.position for each in asked}))
        self._spec = replace(like, arms=arms, subset=subset, command=None, is_experiment=True)

    def start(
        self, connection: Connection, suite_id: int, *, on_cluster: bool, max_calls: int, max_cost: float | None
    ) -> int:
        spec = self._spec
        run_id = runs.add(
            connection,
            suite_id,
            spec,
            priority=PRIORITIES[0],
            on_cluster=on_cluster,
            max_calls=max_calls,
            max_cost=max_cost,
        )
        cases = dict(suites.load_cases(connection, suite_id, {each.position for each in self._asked}))
        jobs = []
        for slot, (position, variants) in enumerate(self._asked):
            # A template that cannot be filled in would send the recorded prompt, and so pass for harmless.
            arms = [arm for arm in map(self._variants.index, variants) if spec.arms[arm].fits(cases[position])]
            signals = {metric.signal for metric in self._metrics_of(position)}
            paid_checks = (signal in signals for signal in PAID_SIGNALS)
            jobs.append(ReplayJob(slot, position, "trial", (BASELINE, *arms), *paid_checks))
        jobs.sort(key=lambda job: job.position)  # so that requests with the same prefix go out together
        open_round(connection, runs.get(connection, run_id), spec, ROUND, jobs)
        return run_id

    def scores(self, connection: Connection, run_id: int) -> list[Scores]:
        """Give the scores of each comparison, in the order in which they were asked for."""
        rows, maker = no_replays(len(self._asked), len(self._variants)), RowMaker()
        for slot, arm, position, outcome in replays.outcomes(connection, run_id, ROUND):
            if not outcome.unjudged:
                rows[slot, arm] = maker.row(position, outcome)
        found = []
        for (position, variants), job in zip(self._asked, rows, strict=True):
            metrics, policy = self._metrics_of(position), self._spec.policy
            signs = {each: _sign(job[self._variants.index(each)], job[BASELINE], metrics, policy) for each in variants}
            found.append({UNEDITED: 0} | {variant: sign for variant, sign in signs.items() if sign is not None})
        return found


def _sign(variant: Floats, baseline: Floats, metrics: Collection[Metric], policy: Policy) -> int | None:
    """Give 1 if a replay is worse than the baseline's on these metrics, -1 if it is better, and None if unknown."""
    if not (was_replayed(variant) and was_replayed(baseline)):
        return None
    if variant[Metric.ERRORS] and Metric.ERRORS not in metrics:  # It is neither the harm that is sought nor a recovery.
        return None
    scores = score(variant, baseline)
    growth = np.subtract(*in_one_unit(variant, baseline))
    for metric in metrics:
        if metric.is_amount:  # Only growth beyond the policy's limit is harm.
            is_beyond = abs(growth[metric]) > np.log1p(policy.tolerance(metric.signal, None))
            scores[metric] = np.sign(growth[metric]) * is_beyond
    known = [metric for metric in metrics if not np.isnan(scores[metric])]
    if musts := sum(scores[metric] for metric in known if metric.kind is Kind.MUST):
        return int(np.sign(musts))
    return int(np.sign(scores[known].sum())) if known else None
