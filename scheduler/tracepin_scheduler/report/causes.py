"""Diagnose a candidate's broken, changed and fixed cases from their stored replays, and group them into causes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from tracepin.checks.causes.confusion import confusion_of, label_field
from tracepin.checks.causes.diagnosis import Diagnosis, Standing, TurnPair, diagnose
from tracepin.checks.causes.grouping import Member, group_cases
from tracepin.model.case import Case
from tracepin.model.cause import Cause
from tracepin.model.metrics import Metric
from tracepin.model.replay import Evidence, Replay
from tracepin.model.run import BASELINE
from tracepin.store import replays, suites
from tracepin.store.database import Connection, chunked
from tracepin.verdict.balance import Flip
from tracepin.verdict.evidence import badness
from tracepin.verdict.quotes import call_comparer
from tracepin.verdict.results import Results
from tracepin.verdict.rows import ranks_and_changes, was_replayed
from tracepin_scheduler.run_state import RunState

CASES_AT_ONCE, MAX_PAIRS = 100, 3


class CandidateCauses:
    """A candidate's causes and fixes, its confusion matrix if it classifies, and the cause of each case by name."""

    def __init__(
        self, connection: Connection, run_state: RunState, arm: int, results: Results, failing: list[Flip]
    ) -> None:
        self._connection, self._run_state, self._arm = connection, run_state, arm
        replayed = np.unique(results.sample.case[was_replayed(results.sample.candidate)])
        self._shares = _traffic_shares(run_state, replayed.tolist())
        diagnoses = list(self._diagnoses(_moved(run_state, arm, results, failing)))
        harms = group_cases(each for each in diagnoses if each.standing != "fixed")
        fixes = group_cases((each for each in diagnoses if each.standing == "fixed"), len(harms) + 1)
        self.causes, self.fixes = [group.cause for group in harms], [group.cause for group in fixes]
        self.by_case: dict[str, tuple[Cause, Member]] = {
            member.diagnosis.case: (group.cause, member) for group in (*harms, *fixes) for member in group.members
        }
        field = label_field([*harms, *fixes])
        self.confusion = None if field is None else confusion_of(field, self._answers(replayed.tolist()))

    def _diagnoses(self, moved: dict[int, tuple[Standing, list[Metric]]]) -> Iterator[Diagnosis]:
        for number, case, stored in self._load(sorted(moved)):
            standing, metrics = moved[number]
            recording = Evidence(case.reference.tool_sequence(), case.reference.answer)
            comparer = call_comparer(self._run_state.spec, case, self._arm)
            direction = -1 if standing == "fixed" else 1
            pairs = {
                metric.signal: telling_pairs(stored, self._arm, recording, metric, direction) for metric in metrics
            }
            share = self._shares.get(int(self._run_state.case_index.stratum[number]))
            own = [each.outcome for each in stored if each.arm == self._arm]
            is_intended = any(each.took_intended_steps for each in own)
            follows = any(it and it.follows and not it.is_in_reference for each in own for it in each.intents)
            yield diagnose(
                case.name, standing, pairs, comparer, share, are_calls_intended=is_intended, follows_intent=follows
            )

    def _answers(self, cases: list[int]) -> Iterator[tuple[str, str]]:
        """Give each case's recorded answer, and the candidate's first."""
        for _, case, stored in self._load(cases):
            if first := next((each for each in stored if each.arm == self._arm and not each.outcome.unchecked), None):
                yield case.reference.answer or "", first.evidence.answer or ""

    def _load(self, cases: Iterable[int]) -> Iterator[tuple[int, Case, list[Replay]]]:
        """Load cases with their replays, a few at a time, since both can be large."""
        run_state = self._run_state
        for chunk in chunked(cases, CASES_AT_ONCE):
            positions = run_state.case_index.positions[chunk].tolist()
            stored: dict[int, list[Replay]] = defaultdict(list)
            for replay in replays.of_cases(self._connection, run_state.run.id, positions):
                stored[replay.position].append(replay)
            loaded = suites.load_cases(self._connection, run_state.suite.id, positions)
            for number, (position, case) in zip(chunk, loaded, strict=True):
                yield number, run_state.spec.as_replayed(case), stored[position]


def _moved(
    run_state: RunState, arm: int, results: Results, failing: list[Flip]
) -> dict[int, tuple[Standing, list[Metric]]]:
    """Give the standing of each case that needs a cause, and the metrics on which it moved that way."""
    failing = [flip for flip in failing if flip.metric.is_by_case]
    if (recordings := run_state.spec.arms[arm].recordings) and not recordings.pair_by:
        failing = [flip for flip in failing if flip.metric.signal in ("errors", "assertions")]  # The rest need a pair.
    standings: dict[int, Standing] = {flip.case: "unconfirmed" for flip in results.suspects}
    standings |= results.effects
    for flip in failing:  # A trial can find harm in a case that is not broken every time.
        if standings.get(flip.case) not in ("broken", "changed"):
            standings[flip.case] = "changed" if flip.effect == "changed" else "broken"
    metrics: dict[int, list[Metric]] = defaultdict(list)
    for flip in (*results.flips, *failing, *results.suspects):
        is_fix = standings.get(flip.case) == "fixed"
        if flip.metric.is_by_case and flip.case in standings and (flip.effect == "fixed") == is_fix:
            metrics[flip.case].append(flip.metric)
    for case in run_state.tallies[arm].musts.broken:
        metrics[case].append(Metric.MUST)
    return {case: (standings[case], moved) for case, moved in metrics.items()}


def telling_pairs(
    stored: list[Replay], arm: int, recording: Evidence, metric: Metric, direction: int
) -> list[TurnPair]:
    """Choose the replays that moved furthest, each with what it is best contrasted with."""
    measured = [each for each in stored if _is_measured(each, metric)]
    baselines = [each for each in measured if each.arm == BASELINE]
    # A ruling against the recording is contrasted with the baseline's replay that is furthest the other way.
    unpaired = [each for each in baselines if not each.outcome.pair] or baselines
    opposite = min(unpaired, key=lambda each: direction * badness(each, metric), default=None)
    partners = {(each.round, each.slot): each for each in baselines if each.outcome.pair}
    gaps = []
    for replay in (each for each in measured if each.arm == arm):
        other = partners.get((replay.round, replay.slot)) if replay.outcome.pair else opposite
        gap = direction * (badness(replay, metric) - (badness(other, metric) if other else 0))
        if gap <= 0 and direction > 0 and (metric is Metric.MUST or not replay.outcome.pair):
            other, gap = None, badness(replay, metric) / 10  # The baseline did no better, so this says the least.
        if gap > 0:
            before = other.evidence if other else recording
            is_indirect = other is not None and not replay.outcome.pair
            gaps.append((gap, TurnPair(before, replay.evidence, replay.outcome.stopped, is_indirect)))
    if not gaps and direction < 0 and opposite:
        return [TurnPair(opposite.evidence, recording)]
    return [pair for _, pair in sorted(gaps, key=lambda each: -each[0])[:MAX_PAIRS]]


def _is_measured(replay: Replay, metric: Metric) -> bool:
    outcome = replay.outcome
    if metric.signal in ("answer", "tools"):
        return not (outcome.unchecked or outcome.erred) and ranks_and_changes(outcome)[metric.signal] != (None, None)
    return not outcome.unchecked


def _traffic_shares(run_state: RunState, replayed: list[int]) -> dict[int, float]:
    """Give the share of traffic that one replayed case of each stratum stands for. Written cases stand for none."""
    case_index, traffic = run_state.case_index, run_state.suite.plan.traffic
    if run_state.suite.is_written or not traffic:
        return {}
    sizes = np.bincount(case_index.stratum[replayed], minlength=len(case_index.strata)).tolist()
    return {number: each.traffic / traffic / max(1, sizes[number]) for number, each in enumerate(case_index.strata)}
