"""Draw a new suite version from the stored traces."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tracepin.errors import UsageError
from tracepin.store import suites, traces, turns
from tracepin.store.database import Connection, Database, chunked
from tracepin.suites.cases import Case, case_from_turn, case_name
from tracepin.suites.sampling import allocate, lot
from tracepin.suites.strata import MOST_STRATA, Survey, TurnFacts
from tracepin.suites.suite import Plan, Stratum, Suite
from tracepin.traces.turns import turns_of

Pick = tuple[str, int, str]  # a trace's id, a turn's number, its stratum


@dataclass(frozen=True)
class Pinned:
    suite: Suite
    left_out_for_gaps: int


def pin(database: Database, name: str, *, size: int | None, axes: Sequence[str] = (), seed: int = 0) -> Pinned:
    """Pin `size` cases, or every replayable turn."""
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise UsageError(f"{name!r} cannot name a suite; use up to 100 letters, digits, dots, dashes or underscores")
    with database.write() as connection:
        survey, with_gaps = Survey(turns.replayable(connection)), turns.count_with_gaps(connection)
        if not survey.turns:
            raise UsageError(
                f"all {with_gaps} stored turns have gaps that stop a replay; `tracepin traces export` names them"
                if with_gaps
                else "there are no turns to pin; run `tracepin import PATH` first"
            )
        chosen = list(dict.fromkeys(map(survey.resolve, axes))) or survey.choose_axes(
            turns.replayable(connection), min(size or survey.turns, survey.turns)
        )
        labelled = ((turn, survey.stratum_of(turn, chosen)) for turn in turns.replayable(connection))
        strata, picks = _draw(labelled, size or survey.turns, seed)
        return Pinned(suites.add(connection, name, Plan(chosen, seed, strata), _cases(connection, picks)), with_gaps)


def _draw(turns: Iterable[tuple[TurnFacts, str]], size: int, seed: int) -> tuple[list[Stratum], list[Pick]]:
    traffic: Counter[str] = Counter()
    pools: dict[str, list[tuple[int, str, int]]] = defaultdict(list)
    for turn, stratum in turns:
        traffic[stratum] += 1
        pool = pools[stratum]
        pool.append((lot(seed, case_name(turn.trace_id, turn.number)), turn.trace_id, turn.number))
        if len(pool) > 2 * size:
            pool[:] = sorted(pool)[:size]
        if len(traffic) > MOST_STRATA:
            raise UsageError(f"these axes give over {MOST_STRATA} strata; pin --by keys that have fewer values")
    if size < len(traffic):
        raise UsageError(f"{size} cases cannot cover {len(traffic)} strata; raise --size, or pin --by fewer axes")
    quota = allocate(traffic, size)
    strata = [Stratum(name, quota[name], traffic[name]) for name in sorted(traffic, key=lambda n: (-traffic[n], n))]
    picks = [(trace, number, name) for name, pool in pools.items() for _, trace, number in sorted(pool)[: quota[name]]]
    return strata, sorted(picks)


def _cases(connection: Connection, picks: list[Pick]) -> Iterator[tuple[str, Case]]:
    for chunk in chunked(picks):
        loaded = {trace.id: (trace, turns_of(trace)) for trace in traces.load(connection, {pick[0] for pick in chunk})}
        for trace_id, number, stratum in chunk:
            trace, turns = loaded[trace_id]
            yield stratum, case_from_turn(trace, turns[number - 1])
