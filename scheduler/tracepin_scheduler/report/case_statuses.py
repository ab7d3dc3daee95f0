"""Sort a candidate's cases for people to look through, and choose those to be reviewed."""

from collections.abc import Iterator, Mapping
from typing import get_args

import numpy as np

from tracepin.checks.causes.grouping import Member
from tracepin.codec import as_name
from tracepin.model.cause import Cause
from tracepin.model.metrics import Kind, Metric, metrics_of
from tracepin.model.policy import ReviewPolicy
from tracepin.model.report import Hold, Verdict
from tracepin.model.review import CaseResult, CaseStatus
from tracepin.store import suites
from tracepin.store.database import Connection
from tracepin.verdict.balance import Flip
from tracepin.verdict.results import Results
from tracepin.verdict.rows import Bools, Ints, was_replayed
from tracepin.verdict.sample import Sample
from tracepin_scheduler.run_state import RunState

STATUSES: tuple[CaseStatus, ...] = get_args(CaseStatus)
REGRESSION, BROKEN, CHANGED, UNCHECKED, FIXED, WORSE, BETTER, SAME = range(len(STATUSES))
NOT_REPLAYED = len(STATUSES)


def unreviewable(run_state: RunState, results: Results, held: list[str]) -> Iterator[str]:
    """Give a doubt for each stratum on hold of which no case was replayed, since nobody can then review it."""
    if run_state.is_cut_short or results.verdict == "regression":
        return  # The run may have ended before it came to that stratum, and it does not pass.
    case_index, sample = run_state.case_index, results.sample
    replayed = np.unique(case_index.stratum[sample.case[was_replayed(sample.candidate)]])
    reviewable = {case_index.stratum_names[number] for number in replayed}
    for name in held:
        if name not in reviewable:
            yield (
                f"{name} is on hold, but none of its cases was replayed, so none can be reviewed; "
                "see policy.review.hold"
            )


class CaseStatuses:
    """The status of each of a candidate's cases, and whether it is queued for review."""

    def __init__(
        self,
        run_state: RunState,
        arm: int,
        results: Results,
        failing: list[Flip],
        causes: Mapping[str, tuple[Cause, Member]],
        held: list[str],
        verdict: Verdict,
    ) -> None:
        """`held` names the strata on hold, and `verdict` is the candidate's with no hold."""
        sample, self._causes = results.sample, causes
        self._run_state, self._arm, tally = run_state, arm, run_state.tallies[arm]
        self._signals: dict[int, dict[str, None]] = {}  # by case; each is an ordered set
        self._status = np.full(len(run_state.case_index), NOT_REPLAYED)
        self._status[sample.case[was_replayed(sample.candidate)]] = SAME
        self._mark_screen(sample)
        self._status[[*tally.unchecked, *tally.unasserted]] = UNCHECKED
        confirmed = [flip for flip in results.flips if flip.effect == results.effects[flip.case]]
        for status in (BROKEN, CHANGED, FIXED):
            self._mark(status, [(flip.case, flip.metric) for flip in confirmed if flip.effect == STATUSES[status]])
        blamed = [(case, Metric.MUST) for case in sorted(tally.musts.broken)]
        blamed += ((flip.case, flip.metric) for flip in failing)
        self._regressed = list(dict.fromkeys(case for case, _ in blamed))
        self._mark(REGRESSION, blamed)
        self._queued = self._sampled(run_state.spec.policy.review, held)
        self._queued[[case for case, metric in blamed if not metric.is_amount]] = True  # nobody can review a time
        self._queued[self._status == BROKEN] = True
        self._queued &= not run_state.is_cut_short
        self.hold = self._hold(held, verdict) if held else None

    def _mark(self, status: int, cases: list[tuple[int, Metric]]) -> None:
        """Give some cases a status, and the signals behind it in place of those of their earlier status."""
        self._signals |= {case: {} for case, _ in cases}
        for case, metric in cases:
            self._status[case] = status
            self._signals[case][metric.signal] = None

    def _mark_screen(self, sample: Sample) -> None:
        scores, size = np.nan_to_num(sample.scores), len(self._status)
        totals = {metric: np.bincount(sample.case, scores[:, metric], size) for metric in metrics_of(Kind.QUALITY)}
        for status, sign in ((BETTER, -1), (WORSE, 1)):
            moved = {metric: np.flatnonzero(sign * total > 0).tolist() for metric, total in totals.items()}
            self._mark(status, [(case, metric) for metric, cases in moved.items() for case in cases])

    def _sampled(self, policy: ReviewPolicy, held: list[str]) -> Bools:
        """Draw passing cases at random for review: some from the whole run, and some from each stratum on hold."""
        chosen = np.zeros(len(self._status), bool)
        random = np.random.default_rng([self._run_state.spec.seed, self._run_state.run.id])
        passes: Ints = random.permutation(np.flatnonzero(np.isin(self._status, (CHANGED, FIXED, WORSE, BETTER, SAME))))
        chosen[passes[: policy.sample]] = True
        for name in held:
            in_stratum = self._in_stratum(name)
            drawn = passes[in_stratum[passes]]
            if not len(drawn):  # Somebody must still look, though every case is unchecked or only slower.
                drawn = np.flatnonzero(in_stratum & (self._status != NOT_REPLAYED))
            chosen[drawn[: policy.hold_sample]] = True
        return chosen

    def _in_stratum(self, name: str) -> Bools:
        case_index = self._run_state.case_index
        return np.isin(case_index.stratum, [n for n, each in enumerate(case_index.stratum_names) if each == name])

    def _hold(self, held: list[str], verdict: Verdict) -> Hold:
        waiting = {name: int((self._queued & self._in_stratum(name)).sum()) for name in held}
        by_stratum: dict[str, Verdict] = {name: "inconclusive" for name in held if waiting[name]}
        return Hold(held, verdict, sum(waiting.values()), by_stratum=by_stratum)

    def results(self, connection: Connection) -> Iterator[CaseResult]:
        case_index = self._run_state.case_index
        held = self.hold.strata if self.hold and self.hold.unheld == "pass" else []
        names = {member.position: member.name for member in suites.members(connection, self._run_state.suite.id)}
        rest = np.argsort(self._status, kind="stable")[len(self._regressed) : (self._status < NOT_REPLAYED).sum()]
        order = np.concatenate([self._regressed, rest]).astype(int)
        columns = (
            each[order].tolist() for each in (case_index.positions, case_index.stratum, self._status, self._queued)
        )
        for place, (case, position, stratum, status, queued) in enumerate(zip(order.tolist(), *columns, strict=True)):
            where = position, names[position], case_index.stratum_names[stratum]
            signals = " ".join(self._signals.get(case, ()))
            result = CaseResult(self._arm, place, *where, STATUSES[status], signals, queued)
            result.is_held = result.stratum in held
            if result.name in self._causes:
                cause, (diagnosis, symptom) = self._causes[result.name]
                texts = cause.plain_summary, symptom.tool, symptom.argument, diagnosis.reason
                result.cause, result.tool, result.argument, result.reason = (text and as_name(text) for text in texts)
                result.cause_number = cause.number
            yield result
