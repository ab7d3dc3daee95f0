"""Draw a new suite version from the stored traces."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain

from tracepin import codec
from tracepin.config.written_cases import is_case_file
from tracepin.errors import UsageError
from tracepin.model.case import Case, case_name
from tracepin.model.strata import ANSWER_AXIS, MAX_STRATA, MISSING, TOPIC_AXIS, too_small
from tracepin.model.suite import Merger, Plan, Stratum, Suite
from tracepin.services.sampling import Pool, allocate
from tracepin.services.traffic import Traffic
from tracepin.store import suites, traces
from tracepin.store.database import SUITES_LOCK, Connection, Database, lock

KEPT_STRATUM = "incidents"  # for a case that is pinned for good, once its trace is gone


@dataclass(frozen=True)
class Pinned:
    suite: Suite
    left_out_for_gaps: int
    accepted_left_behind: int  # cases with an accepted change that were not drawn again


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name) or name.endswith(".json") or is_case_file(name):
        raise UsageError(
            f"{name!r} is not a valid suite name; use up to 100 letters, digits, dots, dashes or underscores"
        )


def pin(
    database: Database,
    name: str,
    *,
    size: int | None,
    axes: Sequence[str] = (),
    seed: int = 0,
    where: str | None = None,
) -> Pinned:
    """Pin `size` cases, or every replayable turn."""
    check_name(name)
    with database.write() as connection:
        lock(connection, SUITES_LOCK)
        drawn_at, with_gaps = datetime.now(UTC), traces.count_with_gaps(connection)
        traffic = Traffic(database, connection, where)
        survey = traffic.stats
        if not survey.turns:
            raise UsageError(_why_no_turns(where, with_gaps))
        size = min(size or survey.turns, survey.turns)
        earlier = next(iter(suites.versions(connection, name, most=1)), None)
        axes = axes or (earlier.plan.axes if earlier and earlier.plan.are_axes_named else ())
        chosen = _settle_axes(connection, traffic, axes, size, earlier)
        kept = earlier.plan.kept if earlier else []
        kept_strata: dict[str, str] = {}

        pools: dict[str, Pool] = defaultdict(lambda: Pool(size, seed))
        for turn, stratum in traffic.with_strata(traffic.turns(), chosen):
            pools[stratum].offer(turn)
            if kept and (turn_name := case_name(turn.trace_id, turn.number)) in kept:
                kept_strata[turn_name] = stratum
            if len(pools) > MAX_STRATA:
                raise UsageError(f"these axes give over {MAX_STRATA} strata; pin --by keys that have fewer values")
        _check_answer_axes(traffic, chosen)
        # The user's own values keep their strata however small they are, since rules and policies may name them.
        is_users_own = bool(axes) and all(axis in survey.coverage for axis in chosen)
        merger = None if is_users_own else _merge_small(pools, size)
        if merger:
            kept_strata = {case: merger.stratum_for(stratum) for case, stratum in kept_strata.items()}
        if size < len(pools):
            raise UsageError(f"{size} cases cannot cover {len(pools)} strata; raise --size, or pin --by fewer axes")
        quota = allocate({stratum: pool.turns for stratum, pool in pools.items()}, size)
        picks = [pick for stratum, pool in pools.items() for pick in pool.draw(quota[stratum], stratum)]
        fresh = [pick for pick in sorted(picks) if case_name(pick.trace_id, pick.number) not in kept]
        names = [case_name(pick.trace_id, pick.number) for pick in fresh]

        strata = [Stratum(stratum, 0, pool.turns) for stratum, pool in pools.items()]
        plan = Plan(chosen, seed, strata, where=where, latency_bands=survey.band_edges, drawn_at=drawn_at, kept=kept)
        plan.are_axes_named, plan.topics, plan.merger = bool(axes), traffic.topics, merger
        plan.adoptions = traffic.adoptions = earlier.plan.adoptions if earlier else []
        drawn, accepted = traffic.cases(fresh), _accepted_positions(connection, earlier)
        if earlier and accepted:
            again = suites.load_cases(connection, earlier.id, [accepted[case] for case in names if case in accepted])
            drawn = ((stratum, next(again)[1] if case.name in accepted else case) for stratum, case in drawn)
        carried = _kept_cases(connection, earlier, kept_strata) if earlier else ()
        suite = suites.add(connection, name, plan, chain(drawn, carried))
        return Pinned(suite, with_gaps, accepted_left_behind=len(accepted.keys() - names))


def _settle_axes(
    connection: Connection, traffic: Traffic, named: Sequence[str], size: int, earlier: Suite | None
) -> list[str]:
    """Give the named axes, or else choose some. Where they call for topics, derive those for `traffic`."""
    survey = traffic.stats
    axes = list(dict.fromkeys(map(survey.resolve, named)))
    wants_topics = TOPIC_AXIS in axes if axes else not survey.topic_key(size)
    if wants_topics and survey.needs_trace(TOPIC_AXIS):
        from tracepin.services.topics import derive_topics  # It imports numpy, which is slow.

        traffic.topics = derive_topics(connection, traffic, size, earlier.plan.topics if earlier else ())
        if traffic.topics:
            return axes or [TOPIC_AXIS]
        if axes:
            raise UsageError("the requests are too few or too alike to show topics; pin --by another axis, or by none")
    return axes or survey.choose_axes(traffic.turns(), size)


def _check_answer_axes(traffic: Traffic, axes: list[str]) -> None:
    for axis in axes:
        is_of_answer = axis.startswith(ANSWER_AXIS) and traffic.stats.needs_trace(axis)
        if is_of_answer and all(value == MISSING for _, value in traffic.with_strata(traffic.turns(), [axis])):
            remedy = "name a field of a JSON answer as answer.FIELD; `tracepin traces show ID` shows an answer"
            raise UsageError(f"no answer has a label at {axis!r}; {remedy}")


def _merge_small(pools: dict[str, Pool], size: int) -> Merger | None:
    """Merge the pools that would get a single case, which can show no pattern."""
    parts, name = too_small({stratum: pool.turns for stratum, pool in pools.items()}, size)
    if not parts:
        return None
    first, *others = (pools.pop(part) for part in parts)
    for pool in others:
        first.absorb(pool)
    pools[name] = first
    return Merger(name, sorted(map(codec.fingerprint, parts)))


def _why_no_turns(where: str | None, with_gaps: int) -> str:
    if where:
        return "no replayable turn meets --where; try it with `tracepin traces list --where`"
    if with_gaps:
        return f"all {with_gaps} stored turns have gaps that stop a replay; `tracepin traces audit` says what they lack"
    return "there are no turns to pin; run `tracepin import PATH` first"


def _accepted_positions(connection: Connection, earlier: Suite | None) -> dict[str, int]:
    """Find the cases with an accepted change, which would lose it if they were drawn again from their traces."""
    if not (earlier and earlier.contents.accepted):
        return {}
    members = (member for member, case in suites.members_with_cases(connection, earlier.id) if case.is_accepted)
    return {member.name: member.position for member in members if member.name not in earlier.plan.kept}


def _kept_cases(connection: Connection, earlier: Suite, strata: dict[str, str]) -> Iterator[tuple[str, Case]]:
    members = suites.members(connection, earlier.id)
    positions = [member.position for member in members if member.name in earlier.plan.kept]
    for _, case in suites.load_cases(connection, earlier.id, positions):
        yield strata.get(case.name, KEPT_STRATUM), case
