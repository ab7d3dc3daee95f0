"""How many replays and judgements each stage of a run is likely to make, and the most that the run may make."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from tracepin.config.project import Config
from tracepin.model.metrics import Metric
from tracepin.model.replay import Outcome
from tracepin.model.run import BASELINE, JUDGE, Mode, RunSpec
from tracepin.model.suite import Suite
from tracepin.store import baselines, suites
from tracepin.store.database import Connection
from tracepin.verdict.drift import FRESH_REPLAYS
from tracepin.verdict.gate import STORED_REPLAYS, Cases, Side
from tracepin.verdict.paired import PairedGate
from tracepin.verdict.rows import no_replays, ranks_and_changes
from tracepin.verdict.rules import SUITE
from tracepin.verdict.scores import pairs_to_rule_out
from tracepin.verdict.unpaired import MIN_REPLAYS_AFTER_A_MISS
from tracepin_scheduler.run_state import CaseIndex
from tracepin_scheduler.workload import Call, Work, Workload

MAX_CASES_READ, MAX_CACHED_READ = 300, 2000
# What follows the screen in a run that passes, as the calibration benchmark has it: a few replays in any case, and more
# for each case whose replays vary. A baseline that is not cached yet has more surprises in store.
LATER_REPLAYS, LATER_A_CASE, LATER_A_VARYING_CASE, LATER_A_VARYING_NEW_CASE = 20, 0.3, 2.0, 2.2
OVERSHOOT, TAIL_VARIANCE = 1.4, 0.07  # A trial's batches double, so it takes more pairs than it needs.
USUAL_VARYING_SHARE, USUAL_TOOLS_JUDGED = 0.12, 0.1
# The maximum allows for longer replays than were recorded, for retries, and for rulings in both orders.
MARGIN, MARGIN_REPLAYS, MOST_JUDGED, MOST_JUDGED_WITHOUT_BASELINE = 1.25, 100, 1.5, 4


class Habits(NamedTuple):
    """The shares of the baseline's replays that vary from the recording, and that need each kind of ruling."""

    varying: float = USUAL_VARYING_SHARE
    answers_judged: float | None = None
    tools_judged: float | None = None


Plan = dict[Call, Work]


class Forecast:
    """The work of a run's stages."""

    def __init__(self, connection: Connection, config: Config, suite: Suite, spec: RunSpec) -> None:
        self._spec, self._is_written = spec, suite.is_written
        self.case_index = index = CaseIndex(connection, suite, spec)
        read = np.sort(np.random.default_rng(0).permutation(len(index))[:MAX_CASES_READ])
        loaded = suites.load_cases(connection, suite.id, index.positions[read].tolist())
        strata = (index.stratum_names[number] for number in index.stratum[read])
        self.workload = Workload(config, spec, zip((spec.as_replayed(case) for _, case in loaded), strata, strict=True))
        cached = baselines.cached_positions(connection, suite.id, spec.cache_key)
        self._is_cached = np.isin(index.positions, list(cached))
        self._habits = _habits(baselines.sample(connection, suite.id, spec.cache_key, MAX_CACHED_READ))
        if any(spec.arms[arm].change.model for arm in spec.candidates):
            self._habits = Habits(self._habits.varying)  # A baseline may repeat its recordings, unlike another model.
        self._screens = self._count_screens()
        self._repeats = len(index.cases_at(spec.with_own_must)) * (spec.policy.repeats - 1)

    def screen(self) -> Plan:
        return self._plan(self._screens, self._judged(self._habits))

    def required(self) -> Plan:
        """Give what every run of these cases must do: the screen, and the repeats of cases with a `must`."""
        return self._plan(self._screens + self._of_candidates(self._repeats), self._judged(self._habits))

    def spare(self, replays: float) -> Plan:
        """Give the work of so many replays beyond the screen for each candidate, of which half are the baseline's."""
        # They are mostly of cases that differ, which need the judge whatever the baseline's habits.
        return self._plan(self._in_pairs(replays), max(self._judged(self._habits), self._judged(Habits())))

    def expected(self) -> Plan:
        spec, index = self._spec, self.case_index
        per_varying = np.where(self._is_cached, LATER_A_VARYING_CASE, LATER_A_VARYING_NEW_CASE).sum()
        later = LATER_REPLAYS + LATER_A_CASE * len(index) + self._habits.varying * per_varying
        later += 2 * self._strict_pairs() if spec.policy.strict else 0
        later = min(later, index.rules().spare_replays) if spec.mode is Mode.PAIRED else 0
        return self._plan(
            self._screens + self._of_candidates(self._repeats) + self._in_pairs(later), self._judged(self._habits)
        )

    def most(self) -> Plan:
        """Give the work of a run whose cache is discarded, and which then uses all its spare replays."""
        spec, index, workload = self._spec, self.case_index, self.workload
        replays = self._screens + self._of_candidates(self._repeats)
        replays[len(spec.arms) - 1, False] += MARGIN_REPLAYS
        judged = MOST_JUDGED if spec.mode is Mode.PAIRED else MOST_JUDGED_WITHOUT_BASELINE
        if spec.mode is Mode.PAIRED:
            replays += self._in_pairs(index.rules().spare_replays)
            replays[BASELINE, False] += self._screens[BASELINE + 1, False]
        elif spec.is_drift:
            replays += self._of_candidates((FRESH_REPLAYS - 1) * len(index))
        elif self._is_written:
            replays += self._of_candidates(MIN_REPLAYS_AFTER_A_MISS * len(index))
        judged = 0 if self._is_written else judged
        return {call: work * MARGIN for call, work in self._plan(replays, judged + workload.criteria).items()}

    def _strict_pairs(self) -> float:
        """Give the pairs that it takes to leave no pass coarse. The suite's trial shares its strata's."""
        rules, sizes = self.case_index.rules(), np.bincount(self.case_index.stratum)
        variances = {Metric.ANSWER: 2 * self._habits.varying, Metric.LATENCY_P95: TAIL_VARIANCE}
        pairs = np.zeros(len(sizes) + 1)
        for metric, variance in variances.items():
            needed = np.array([pairs_to_rule_out(harm, variance) for harm in rules.resolution[:, metric]])
            is_coarse = needed > np.append(sizes, sizes.sum())
            pairs = np.maximum(pairs, needed * is_coarse * (rules.checked[metric] or metric is Metric.ANSWER))
        return OVERSHOOT * float(max(pairs[SUITE], pairs[:SUITE].sum()))

    def _judged(self, habits: Habits) -> float:
        """Give the questions that one replay is expected to put to the judge."""
        workload = self.workload
        answers = workload.answers if habits.answers_judged is None else habits.answers_judged
        tools = USUAL_TOOLS_JUDGED * workload.with_tools if habits.tools_judged is None else habits.tools_judged
        return answers + tools + workload.criteria

    def _of_candidates(self, replays: float) -> Counter[tuple[int, bool]]:
        return Counter({(arm, False): round(replays) for arm in self._spec.candidates})

    def _in_pairs(self, replays: float) -> Counter[tuple[int, bool]]:
        candidates = self._spec.candidates
        counts = Counter({(arm, True): round(replays / 2) for arm in candidates})
        counts[BASELINE, True] = counts.total()
        return counts

    def _plan(self, replays: Counter[tuple[int, bool]], judged: float) -> Plan:
        """Give the work of some replays, which are counted by arm and by whether they are paired."""
        return {
            call: work * (replays.total() * judged if call.arm == JUDGE else replays[call.arm, call.is_paired])
            for call, work in self.workload.of_call.items()
        }

    def _count_screens(self) -> Counter[tuple[int, bool]]:
        """Count each arm's replays in the screen. Where an early stop would come cannot be known, so this has none."""
        spec, index = self._spec, self.case_index
        if spec.mode is Mode.STORE_BASELINE:
            return Counter({(BASELINE, False): STORED_REPLAYS * len(index)})
        if spec.is_drift:  # The cases with no stored replays get some.
            lacking = int((~self._is_cached).sum())
            return self._of_candidates(len(index)) + Counter({(BASELINE, False): STORED_REPLAYS * lacking})
        if spec.mode is Mode.NO_BASELINE:
            return self._of_candidates(len(index))
        cached, rules = no_replays(len(index), 1), index.rules()
        cached[self._is_cached], rules.early_stop = 0, False
        counts: Counter[tuple[int, bool]] = Counter()
        for batch in PairedGate(Cases(index.stratum), cached, rules, np.random.default_rng(spec.seed)).next_round():
            is_paired = Side.BASELINE in batch.sides
            for arm in range(len(spec.arms)) if is_paired else spec.candidates:
                counts[arm, is_paired] += len(batch.cases)
        return counts


def total(plan: Plan) -> Work:
    return sum(plan.values(), Work())


def _habits(cached: list[Outcome]) -> Habits:
    if not cached:
        return Habits()
    differing = [outcome for outcome in cached if outcome.differing_calls is not None]
    varying = sum(bool(each.erred or each.rank) or any(ranks_and_changes(each)["tools"]) for each in cached)
    judged = sum(outcome.judged_by is not None and outcome.rank is not None for outcome in cached)
    return Habits(*(count / len(cached) for count in (varying, judged, len(differing))))
