"""Selects part of a suite, by stratum, case or tag."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

from tracepin.errors import UsageError
from tracepin.model.suite import Suite
from tracepin.store.suites import Member


def select(members: Iterable[Member], strata: Collection[str], cases: Collection[str]) -> list[Member]:
    """Select the named cases, and all those of the named strata. With no names, select every case."""
    everyone = list(members)
    _check("stratum", strata, {member.stratum for member in everyone})
    _check("case", cases, {member.name for member in everyone})
    return [each for each in everyone if not (strata or cases) or each.stratum in strata or each.name in cases]


def tagged(members: list[Member], suite: Suite, tags: Collection[str]) -> list[Member]:
    """Select the members that have any of the tags."""
    _check("tag", tags, set(suite.contents.tags))
    positions = {position for tag in tags for position in suite.contents.tags[tag]}
    if chosen := [member for member in members if member.position in positions]:
        return chosen
    raise UsageError(f"none of these cases has the tag {' or '.join(tags)}; choose others")


def _check(kind: str, wanted: Collection[str], known: set[str]) -> None:
    for name in wanted:
        if name not in known:
            nearest = ", ".join(get_close_matches(name, sorted(known)[:5000], n=5, cutoff=0))
            raise UsageError(f"the suite has no {kind} {name!r}; the nearest names are {nearest or 'none'}")
