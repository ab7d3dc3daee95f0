"""Keep a suite current, by replacing its oldest cases."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from tracepin.errors import UsageError
from tracepin.model.case import Case, case_name
from tracepin.model.suite import Plan, Suite
from tracepin.services.sampling import Pool
from tracepin.services.traffic import Traffic
from tracepin.store import suites
from tracepin.store.database import SUITES_LOCK, Connection, Database, lock

REFRESHED_SHARE = 0.1
UNDATED = datetime.min.replace(tzinfo=UTC)


class Revised(NamedTuple):
    suite: Suite
    cases: int  # with none, no version was made


def refresh(database: Database, name: str, share: float = REFRESHED_SHARE) -> Revised:
    """Replace the oldest cases of each stratum with turns that were imported since the suite last drew."""
    with database.write() as connection:
        suite, drawn_at = latest_version(connection, name), datetime.now(UTC)
        plan, traffic = suite.plan, Traffic.of_plan(database, connection, suite.plan)
        ages: dict[str, list[tuple[datetime, int]]] = defaultdict(list)
        names = set()
        for member, case in suites.members_with_cases(connection, suite.id):
            names.add(member.name)
            if member.name not in plan.kept:
                ages[member.stratum].append((case.recorded_at or UNDATED, member.position))

        counts: Counter[str] = Counter()
        gists: dict[str, set[int]] = defaultdict(set)
        for turn, stratum in traffic.with_strata(traffic.turns(), plan.axes):
            counts[stratum] += 1
            if case_name(turn.trace_id, turn.number) in names:
                gists[stratum].add(turn.gist)
        wanted = {stratum: math.ceil(share * len(cases)) for stratum, cases in ages.items()}
        pools = {stratum: Pool(count, plan.seed, gists[stratum]) for stratum, count in wanted.items()}
        for turn, stratum in traffic.with_strata(traffic.turns(imported_after=plan.drawn_at), plan.axes):
            pool = pools.get(stratum)
            if pool and case_name(turn.trace_id, turn.number) not in names:
                pool.offer(turn)

        drawn = {stratum: pool.draw(wanted[stratum], stratum) for stratum, pool in pools.items()}
        leaving = {position for stratum, new in drawn.items() for _, position in sorted(ages[stratum])[: len(new)]}
        if not leaving:
            return Revised(suite, 0)
        picks = [pick for new in drawn.values() for pick in new]
        strata = [replace(stratum, traffic=counts[stratum.name]) for stratum in plan.strata]
        uncovered = counts.total() - sum(stratum.traffic for stratum in strata)
        revised = replace(plan, strata=strata, uncovered=uncovered, drawn_at=drawn_at)
        return Revised(revise(connection, suite, revised, leaving, traffic.cases(picks)), len(picks))


def latest_version(connection: Connection, name: str) -> Suite:
    """Find the version to revise, which stays the latest until the transaction ends."""
    if "@" in name:
        raise UsageError(
            f"a stored version cannot be changed; name the suite without a version, as {name.partition('@')[0]}"
        )
    lock(connection, SUITES_LOCK)
    return suites.find(connection, name)


def revise(
    connection: Connection,
    suite: Suite,
    plan: Plan,
    leaving: Collection[int],
    new: Iterator[tuple[str, Case]],
    reason: str | None = None,
) -> Suite:
    """Store a suite's next version, without the cases at the positions in `leaving`, and with the new ones."""
    members = suites.members_with_cases(connection, suite.id)
    staying = ((member.stratum, case) for member, case in members if member.position not in leaving)
    plan = replace(plan, accepted_run=None, undone_run=None, reason=reason, file_digest=None)
    return suites.add(connection, suite.name, plan, chain(staying, new))
