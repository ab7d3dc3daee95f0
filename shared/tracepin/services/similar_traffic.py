"""Unpinned traffic that is like a broken case. Replaying it shows whether the case is isolated."""

from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from tracepin.model.case import Case, case_name
from tracepin.model.chat import instructions_of, tool_schemas
from tracepin.model.run import BASELINE, RunSpec
from tracepin.model.suite import Suite
from tracepin.services.traffic import Pick, Traffic, load_turns
from tracepin.store import similar_turns, suites
from tracepin.store.database import Connection, Database
from tracepin.store.similar_turns import SimilarTurn
from tracepin.verdict.cohorts import SIMILAR_CASES, SimilarityIndex, Terms, terms_of

MAX_TURNS_SEARCHED = 10_000  # The newest are taken.


class _Searched(NamedTuple):
    picks: list[Pick]
    kinds: list[int]
    similarity: SimilarityIndex


class SimilarTraffic:
    """One run's searches for similar traffic. Each is stored with its round, since the traces may change later."""

    def __init__(self, database: Database, connection: Connection, run_id: int, suite: Suite, spec: RunSpec) -> None:
        self._database, self._connection = database, connection
        self._run_id, self._suite, self._spec = run_id, suite, spec
        self.turns = similar_turns.of_run(connection, run_id)

    @property
    def is_barred(self) -> bool:
        """Whether the run must keep to its own cases, because only some were named or some tools are real."""
        return bool(self._spec.subset or self._spec.live_tools)

    def search(self, position: int, broken: Collection[int]) -> list[int]:
        """Give the positions of turns that are like a pinned case, and in a second search like those that broke too."""
        first = -1 - (2 * position + bool(broken)) * SIMILAR_CASES
        if not any(turn.position == first for turn in self.turns):
            found: list[tuple[str | None, int]] = [pick[:2] for pick in self._nearest(position, broken)]
            numbered = enumerate(found or [(None, 0)])
            self.turns += (SimilarTurn(self._run_id, first - number, position, *turn) for number, turn in numbered)
        return [turn.position for turn in self.turns if 0 <= first - turn.position < SIMILAR_CASES and turn.trace_id]

    def share_of_traffic(self, position: int, broken: Collection[int]) -> float:
        """Estimate how much traffic breaks as a pinned case does, given the positions of similar turns that did."""
        return self._searched.similarity.share_like(*self._terms(position, broken))

    def _terms(self, position: int, broken: Collection[int]) -> tuple[list[Terms], list[Terms]]:
        """Give two lists of terms: of a pinned case and the similar turns that broke, and of those that did not."""
        turns = [turn for turn in self.turns if turn.like_position == position]
        worse, sound = [terms_of(self._pinned(position))], list[Terms]()
        for similar, case in load_similar(self._connection, self._suite, turns).items():
            (worse if similar in broken else sound).append(terms_of(case))
        return worse, sound

    def _nearest(self, position: int, broken: Collection[int]) -> list[Pick]:
        case = self._pinned(position)
        if case.written or self.is_barred:
            return []
        picks, kinds, index = self._searched
        used, kind = {(turn.trace_id, turn.number) for turn in self.turns}, self._kind(case)
        unfit = {number for number, pick in enumerate(picks) if pick[:2] in used or kinds[number] != kind}
        return [picks[number] for number in index.nearest(self._terms(position, broken)[0], unfit)]

    @cached_property
    def _searched(self) -> _Searched:
        connection, suite = self._connection, self._suite
        pinned = {member.name for member in suites.members(connection, suite.id)}
        turns = Traffic(self._database, connection, suite.plan.where).turns(newest_first=True)
        unpinned = (Pick(t.trace_id, t.number, "") for t in turns if case_name(t.trace_id, t.number) not in pinned)
        picks, kinds, terms = [], [], []
        for pick, case in load_turns(connection, list(islice(unpinned, MAX_TURNS_SEARCHED)), suite.plan.adoptions):
            picks.append(pick)
            kinds.append(self._kind(case) if self._can_replay(case) else 0)
            terms.append(terms_of(case))
        return _Searched(picks, kinds, SimilarityIndex(terms))

    def _kind(self, case: Case) -> int:
        """Give a hash that cases share when they come from the same app, go to one model and were redacted alike."""
        provider, request = self._spec.arms[BASELINE].render(case)
        replaces_prompt = any(arm.change.system_prompt or arm.production.system_prompt for arm in self._spec.arms)
        prompt = str(instructions_of(case.request["messages"])) if replaces_prompt else None
        return hash((provider, request.get("model"), *sorted(tool_schemas(case.request)), prompt, case.redacted_with))

    def _can_replay(self, case: Case) -> bool:
        if self._spec.arms[BASELINE].agent:
            called = {call.name for batch in case.for_agents().reference.tool_sequence() for call in batch}
            return not case.inner and called <= set(self._spec.recorded_tools)  # Only those are known to be stubbed.
        return all(arm.fits(case) for arm in self._spec.arms)

    def _pinned(self, position: int) -> Case:
        [(_, case)] = suites.load_cases(self._connection, self._suite.id, [position])
        return case


def load_similar(connection: Connection, suite: Suite, turns: Iterable[SimilarTurn]) -> dict[int, Case]:
    """Make cases of similar turns, by position. A turn whose trace is gone is left out."""
    positions = {Pick(turn.trace_id, turn.number, ""): turn.position for turn in turns if turn.trace_id}
    return {positions[pick]: case for pick, case in load_turns(connection, positions, suite.plan.adoptions)}
