"""A run's state so far, rebuilt from its stored replays."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from tracepin.apis.writing import dropped_parameters
from tracepin.model.replay import Isolation, Outcome
from tracepin.model.run import BASELINE, JUDGE, PROBE_ROUND, Mode, Run, RunSpec
from tracepin.model.suite import Suite
from tracepin.services.similar_traffic import SimilarTraffic
from tracepin.store import baselines, replays, suites
from tracepin.store.database import Connection, Database, chunked
from tracepin.verdict.balance import Cohort, Harm
from tracepin.verdict.cohorts import cohorts_of
from tracepin.verdict.drift import DriftGate
from tracepin.verdict.gate import CACHE_DEPTH, STORED_REPLAYS, Batch, Cases, Gate, Side
from tracepin.verdict.intents import IntentTally
from tracepin.verdict.musts import Musts
from tracepin.verdict.paired import PairedGate
from tracepin.verdict.recorded_pairs import RecordedPairsGate
from tracepin.verdict.recorded_sets import RecordedSetsGate
from tracepin.verdict.rows import Floats, Ints, RowMaker, no_replays, recorded_outcome, tokenizers_differ, was_replayed
from tracepin.verdict.rules import ALPHA, MIN_PAIRS, Rules, usual_spare_replays
from tracepin.verdict.unpaired import UnpairedGate, WrittenGate
from tracepin_scheduler.round_plan import Round


class PlanMismatch(Exception):
    """The stored replays are not the ones that this version of tracepin would have asked for."""


class CaseIndex:
    """A run's cases, numbered from 0, with their positions in the suite and their strata."""

    def __init__(self, connection: Connection, suite: Suite, spec: RunSpec) -> None:
        self._connection, self._suite, self._spec = connection, suite, spec
        number_of = {stratum.name: number for number, stratum in enumerate(suite.plan.strata)}
        includes = spec.includes()
        members = (each for each in suites.members(connection, suite.id) if includes(each.position))
        pairs = np.fromiter(((each.position, number_of[each.stratum]) for each in members), np.dtype((np.int64, 2)))
        self.positions = pairs[:, 0].astype(np.int64)
        self.all_positions = self.positions  # Those of similar traffic are added after the suite's own.
        present, self.stratum = np.unique(pairs[:, 1], return_inverse=True)
        self.strata = [suite.plan.strata[number] for number in present]
        self.stratum_names = [stratum.name for stratum in self.strata]

    def __len__(self) -> int:
        return len(self.positions)

    def case_at(self, position: int) -> int | None:
        case = int(self.positions.searchsorted(position))
        return case if case < len(self) and self.positions[case] == position else None

    def cases_at(self, positions: Iterable[int]) -> list[int]:
        return [case for case in map(self.case_at, positions) if case is not None]

    def similar_cases(self, traffic: SimilarTraffic, case: int, broken: list[int]) -> list[int]:
        """Search for traffic that is like a case, and give each turn that is found a case number."""
        known = self.all_positions
        found = traffic.search(int(known[case]), known[broken].tolist())
        self.all_positions = np.append(known, [each for each in found if each not in known]).astype(int)
        return [int(np.flatnonzero(self.all_positions == position)[0]) for position in found]

    @cached_property
    def cohorts(self) -> list[Cohort]:
        cases = suites.load_cases(self._connection, self._suite.id, self.positions.tolist())
        return cohorts_of(self._spec.as_replayed(case) for _, case in cases)

    def rules(self) -> Rules:
        spec = self._spec
        alpha = ALPHA / max(1, len(spec.candidates))  # so that the guarantee holds for the run as a whole
        min_pairs = 1 if spec.subset else MIN_PAIRS  # the short loop is meant to be cheap
        spare = spec.spare_replays or usual_spare_replays(len(self), strict=spec.policy.strict)
        return Rules(
            spec.policy,
            self.stratum_names,
            early_stop=spec.early_stop,
            alpha=alpha,
            min_pairs=min_pairs,
            spare_replays=spare,
            is_sample=bool(spec.subset and spec.subset.is_gate),
        )


@dataclass
class Tally:
    """One arm's counts. Assertions and unchecked cases are counted in every round, and the rest only in the screen."""

    replays: int = 0
    rejoined: int = 0
    without_token_count: int = 0  # replays with no count of tokens
    adaptations: Counter[str] = field(default_factory=Counter)
    dropped_parameters: set[str] = field(default_factory=set)  # in any replay, cached ones too
    costs: dict[int, float] = field(default_factory=dict)  # by case
    isolations: set[Isolation] = field(default_factory=set)
    uncompared: set[str] = field(default_factory=set)  # the paths of arguments that vary by themselves
    served_models: set[str] = field(default_factory=set)
    unchecked: set[int] = field(default_factory=set)
    similar_checked: set[int] = field(default_factory=set)
    similar_unchecked: set[int] = field(default_factory=set)
    musts: Musts = field(default_factory=Musts)
    intents: IntentTally = field(default_factory=IntentTally)
    failed_should: set[int] = field(default_factory=set)  # the cases that failed a `should`
    for_other_model: set[int] = field(default_factory=set)  # the cases with an assertion that is for another model
    _fully_checked: set[int] = field(default_factory=set)
    _why_unchecked: dict[int, str] = field(default_factory=dict)

    @property
    def unasserted(self) -> dict[int, str]:
        """Give the cases in which no replay had all its assertions checked, each with a reason."""
        return {case: why for case, why in self._why_unchecked.items() if case not in self._fully_checked}

    def count_cost(self, case: int, outcome: Outcome) -> None:
        if outcome.cost is not None:
            self.costs[case] = outcome.cost

    def count_dropped(self, outcome: Outcome) -> None:
        if outcome.adaptations:
            self.dropped_parameters |= dropped_parameters(outcome.adaptations)

    def count_assertions(self, case: int, outcome: Outcome) -> None:
        self.musts.count(case, outcome.failed_must)
        if outcome.failed_should:
            self.failed_should.add(case)
        if outcome.for_other_model:
            self.for_other_model.add(case)
        if outcome.unasserted:
            self._why_unchecked.setdefault(case, outcome.unasserted)
        elif outcome.failed_must is not None or outcome.failed_should is not None:
            self._fully_checked.add(case)

    def count_similar(self, case: int, outcome: Outcome) -> None:
        (self.similar_unchecked if outcome.unchecked or outcome.unjudged else self.similar_checked).add(case)

    def count(self, case: int, outcome: Outcome, in_screen: bool) -> None:
        self.count_assertions(case, outcome)
        self.count_dropped(outcome)
        if outcome.unchecked or outcome.unjudged:
            self.unchecked.add(case)
        if outcome.isolation:
            self.isolations.add(outcome.isolation)
            self.uncompared.update(outcome.uncompared)
        if outcome.unchecked or not in_screen:
            return
        self.replays += 1
        self.intents.count(case, outcome.intents)
        self.rejoined += outcome.rejoined
        self.without_token_count += outcome.output_tokens is None and not (outcome.erred or outcome.stopped)
        for adaptation in outcome.adaptations:
            self.adaptations[adaptation] += 1
        self.count_cost(case, outcome)
        if outcome.served_model:
            self.served_models.add(outcome.served_model)


class RunState:
    """A run's gates and tallies after some rounds, and the round that comes next."""

    def __init__(
        self, database: Database, connection: Connection, run: Run, spec: RunSpec, *, is_cut_short: bool = False
    ) -> None:
        """Read a run up to its latest round. If it `is_cut_short`, that round may lack some replays."""
        suite, rounds_done = suites.get(connection, run.suite_id), run.round or 0
        self._connection, self.run, self.suite, self.spec = connection, run, suite, spec
        self.is_cut_short = is_cut_short
        self.case_index = CaseIndex(connection, suite, spec)
        self.similar = SimilarTraffic(database, connection, run.id, suite, spec)
        self.tallies: dict[int, Tally] = defaultdict(Tally)
        self.rounds_done = 0
        self._probes = [(arm, outcome) for _, arm, _, outcome in replays.outcomes(connection, run.id, PROBE_ROUND)]
        self.served_judge = next((outcome.served_model for arm, outcome in self._probes if arm == JUDGE), None)
        self.compares_length = spec.mode is Mode.PAIRED and tokenizers_differ([outcome for _, outcome in self._probes])
        self._rows = RowMaker(by_length=self.compares_length)
        cached = self._load_cache()
        self.cached_cases = int(was_replayed(cached[:, 0]).sum())
        if spec.mode is Mode.NO_BASELINE and rounds_done:
            self._fill_with_recordings(cached)
        self.gates = {arm: self._gate(cached) for arm in spec.candidates}
        del cached  # The gates have taken what they need, and it is large.
        self.next_round = self._plan()
        while self.next_round and self.rounds_done < rounds_done:
            self._read(self.next_round)
            self.next_round = None if is_cut_short and self.rounds_done == rounds_done else self._plan()
        for gate in self.gates.values() if is_cut_short else ():
            gate.cut_short()
        for tally in self.tallies.values():
            if spec.is_drift:  # Its gate asks whether a `must` breaks more often than it did.
                tally.musts = Musts()
            elif not is_cut_short:
                tally.intents.add_failures(spec.intents, tally.musts)

    @property
    def positions(self) -> Ints:
        """The position of each case, those of similar traffic included."""
        return self.case_index.all_positions

    def names(self, cases: list[int]) -> list[str]:
        positions = self.case_index.positions[cases].tolist()
        members = (
            each for some in chunked(positions) for each in suites.members(self._connection, self.suite.id, some)
        )
        names = {member.position: member.name for member in members}
        return [names[position] for position in positions]

    def show_command(self, case: int) -> str:
        return f"tracepin runs show {self.run.id} --case {shlex.quote(self.names([case])[0])}"

    def traffic_share(self, harm: Harm) -> float:
        """Estimate the share of traffic that a harm touches, for a harm that was found by replaying similar traffic."""
        broken = {int(self.positions[flip.case]) for flip in harm.similar}
        return self.similar.share_of_traffic(int(self.positions[harm.flips[0].case]), broken)

    def _load_cache(self) -> Floats:
        """Load the cached baseline replays. A paired run keeps only those from the models that are served today."""
        served = {outcome.served_model for arm, outcome in self._probes if arm == BASELINE}

        def is_current(outcome: Outcome) -> bool:
            return outcome.served_model in served and outcome.judged_by in (None, self.served_judge)

        cached, is_paired = no_replays(len(self.case_index), 1), self.spec.mode is Mode.PAIRED
        for position, outcomes in baselines.snapshot_of(self._connection, self.run.id):
            if (case := self.case_index.case_at(position)) is not None:
                current = [each for each in outcomes if not is_paired or is_current(each)]
                # It is only as deep as it must be, with room for a fresh replay, since it is large.
                if (lacking := min(len(current) + is_paired, CACHE_DEPTH) - cached.shape[1]) > 0:
                    cached = np.concatenate([cached, no_replays(len(cached), lacking)], axis=1)
                for place, outcome in enumerate(current):
                    cached[case, place] = self._rows.row(case, outcome)
                    self.tallies[BASELINE].count_cost(case, outcome)  # so that both arms are priced on every case
                    self.tallies[BASELINE].count_dropped(outcome)
        return cached

    def _fill_with_recordings(self, controls: Floats) -> None:
        lacking = np.flatnonzero(~was_replayed(controls[:, 0]))
        cases = suites.load_cases(self._connection, self.suite.id, map(int, self.case_index.positions[lacking]))
        for number, (_, case) in zip(lacking.tolist(), cases, strict=True):
            outcome = recorded_outcome(
                self.spec.as_replayed(case).reference, is_of_agent=bool(self.spec.arms[BASELINE].agent)
            )
            controls[number, 0] = self._rows.row(number, outcome)

    def _gate(self, cached: Floats) -> Gate:
        case_index, spec, rules = self.case_index, self.spec, self.case_index.rules()
        repeated, incidents = case_index.cases_at(spec.with_own_must), set(case_index.cases_at(spec.incidents))
        # A gate must not refer back to this object: in a cycle, each round's state would outlive the next one's.
        similar = partial(case_index.similar_cases, self.similar)
        cases = Cases(case_index.stratum, repeated, incidents, lambda: case_index.cohorts, similar)
        if (old := spec.arms[BASELINE].recordings) and (new := spec.arms[-1].recordings):
            if old.pair_by:
                return RecordedPairsGate(cases, rules)
            return RecordedSetsGate(cases, rules, old.conversations, new.conversations)
        if spec.mode is not Mode.NO_BASELINE:
            # Each candidate gets the same seed, so that their screens coincide.
            return PairedGate(cases, cached, rules, np.random.default_rng(spec.seed))
        if spec.is_drift:
            return DriftGate(cases, cached, rules)
        if self.suite.is_written:
            return WrittenGate(cases, cached, rules)
        return UnpairedGate(cases, cached, rules, is_stored=self.cached_cases > 0)

    def _plan(self) -> Round | None:
        asked = {arm: gate.next_round() for arm, gate in self.gates.items()}
        wanted = {arm: batches for arm, batches in asked.items() if batches}
        if self.spec.mode is Mode.STORE_BASELINE and not self.rounds_done:
            cases = np.repeat(np.arange(len(self.case_index)), STORED_REPLAYS)
            wanted[BASELINE] = [Batch("store", cases, (Side.BASELINE,), read=lambda _: None)]
        return Round(wanted) if wanted else None

    def _read(self, planned: Round) -> None:
        self.rounds_done += 1
        rows = no_replays(len(self.spec.arms), len(planned))
        positions = self.positions[planned.case]
        for slot, arm, position, outcome in replays.outcomes(self._connection, self.run.id, self.rounds_done):
            if slot >= len(planned) or positions[slot] != position:
                raise PlanMismatch
            case = int(planned.case[slot])
            rows[arm, slot] = self._rows.row(case, outcome)
            if case < len(self.case_index):
                self.tallies[arm].count(case, outcome, in_screen=planned.purpose(slot) in ("screen", "refill"))
            else:
                self.tallies[arm].count_similar(case, outcome)
        for arm, gate in self.gates.items():
            if arm in planned.batches:
                gate.read(planned.batches[arm], planned.results(arm, rows))
