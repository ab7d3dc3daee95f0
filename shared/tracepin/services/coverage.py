"""Find the tools and labels that traffic uses, and that no case of a suite exercises."""

from collections import Counter
from itertools import islice
from typing import NamedTuple

from tracepin.checks.behaviours import Behaviour, behaviours_of, without_ids
from tracepin.model.suite import Suite
from tracepin.services.traffic import Pick, Traffic
from tracepin.store import suites
from tracepin.store.database import Connection, Database

MAX_TURNS_READ = 10_000  # The newest are taken.


class Coverage(NamedTuple):
    turns: int  # that were read
    used: int  # how many tools and labels they use
    missing: list[tuple[Behaviour, int, str]]  # each with its number of turns and one of them, the commonest first


def coverage(database: Database, connection: Connection, suite: Suite) -> Coverage:
    traffic = Traffic(database, connection, suite.plan.where)
    picks = [Pick(turn.trace_id, turn.number, "") for turn in islice(traffic.turns(newest_first=True), MAX_TURNS_READ)]
    pinned = {member.name for member in suites.members(connection, suite.id)}
    counts: Counter[Behaviour] = Counter()
    examples: dict[Behaviour, str] = {}
    for _, case in traffic.cases(picks):
        for behaviour in behaviours_of(case):
            counts[behaviour] += 1
            # A pinned turn whose accepted reference lacks the behaviour cannot be pinned again to cover it.
            if behaviour not in examples or examples[behaviour] in pinned:
                examples[behaviour] = case.name
    counts = without_ids(counts)

    missing = set(counts)
    for _, case in suites.members_with_cases(connection, suite.id):
        missing -= behaviours_of(case)
        if not missing:
            break
    ordered = sorted(missing, key=lambda each: (-counts[each], str(each)))
    return Coverage(len(picks), len(counts), [(each, counts[each], examples[each]) for each in ordered])
