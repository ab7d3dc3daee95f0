"""Find the strata that `policy.review.hold` means in a suite."""

from collections.abc import Iterator

from tracepin.errors import UsageError
from tracepin.model.case import as_text
from tracepin.model.policy import Policy
from tracepin.model.strata import OTHER, flattened
from tracepin.model.suite import Merger, Suite
from tracepin.store import suites
from tracepin.store.database import Connection


def check_holds(connection: Connection, policy: Policy, suite: Suite) -> None:
    """Refuse a name that means no stratum of any suite. One policy serves all suites, so this one may lack it."""
    for name in policy.review.hold:
        if strata_meant(connection, suite, name):
            continue
        if not any(strata_meant(connection, other, name) for other in suites.latest(connection)):
            raise UsageError(f"policy.review.hold names {name!r}, which is not a stratum of any suite; check its name")


def held_strata(connection: Connection, policy: Policy, suite: Suite) -> list[str]:
    meant = {stratum for name in policy.review.hold for stratum in strata_meant(connection, suite, name)}
    return [stratum.name for stratum in suite.plan.strata if stratum.name in meant]


def strata_meant(connection: Connection, suite: Suite, name: str) -> set[str]:
    """Give the strata that have a name, or have it as a part: `refund` also means `refund/2-3-tools`."""
    meant = set()
    for stratum in suite.plan.strata:
        forms = stratum.name, stratum.name.removesuffix(f"+{OTHER}")
        if any(f"/{name}/" in f"/{form}/" for form in forms):
            meant.add(stratum.name)
    merger = suite.plan.merger
    if merger and (merger.stratum_for(name) == merger.name or name in _merged_values(connection, suite, merger)):
        meant.add(merger.name)
    return meant


def _merged_values(connection: Connection, suite: Suite, merger: Merger) -> Iterator[str]:
    """Give the metadata values on the suite's axes in the cases of the merged stratum, whose name hides them."""
    positions = [member.position for member in suites.members(connection, suite.id) if member.stratum == merger.name]
    for _, case in suites.load_cases(connection, suite.id, positions):
        yield from (as_text(value) for key, value in flattened(case.metadata) if key in suite.plan.axes)
