"""Says what each version of a suite changed."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import get_args

from tracepin.model.suite import Suite
from tracepin.store import suites
from tracepin.store.database import Connection
from tracepin.text import counted

MAX_NAMED = 4
MAX_CASES_COMPARED = 100_000  # in all the versions of one list, so that a large suite's page stays quick


def changes(connection: Connection, shown: Suite, newest_first: Sequence[Suite]) -> dict[int, str]:
    """Describe what a version changed, by its number, starting from the shown one and as far back as is quick."""
    pairs = [pair for pair in pairwise(newest_first) if pair[0].version <= shown.version]
    most = max(1, MAX_CASES_COMPARED // max(1, shown.size))
    return {later.version: describe(connection, earlier, later) for later, earlier in pairs[:most]}


def describe(connection: Connection, earlier: Suite, later: Suite) -> str:
    """Say which cases were changed, added and removed, and in which strata."""
    strata_by_case: dict[str, dict[str, str]] = defaultdict(dict)
    for difference, name, stratum in suites.differences(connection, earlier.id, later.id):
        strata_by_case[difference][name] = stratum
    sentences = []
    for difference in filter(strata_by_case.__contains__, get_args(suites.Difference)):
        cases, strata = list(strata_by_case[difference]), sorted(set(strata_by_case[difference].values()))
        which = ", ".join(cases) if len(cases) <= MAX_NAMED else counted(len(cases), "case")
        where = ", ".join(strata) if len(strata) <= MAX_NAMED else f"{len(strata):,} strata"
        sentences.append(f"{difference.capitalize()} {which} in {where}.")
    return " ".join(sentences) or "No case changed."
