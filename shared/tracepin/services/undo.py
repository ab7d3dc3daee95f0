"""Takes back an accepted change, in a new version of the suite."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from tracepin.errors import UsageError
from tracepin.model.case import Case
from tracepin.model.suite import Suite
from tracepin.services import holds
from tracepin.services.traffic import Pick, load_turns
from tracepin.store import case_results, runs, suites
from tracepin.store.database import SUITES_LOCK, Connection, lock


class NotAccepted(UsageError):
    """Raised when the suite keeps nothing from a run."""


class Undone(NamedTuple):
    suite: Suite
    dropped: int  # cases that were drawn since with the change, and whose traces are gone


def undo(connection: Connection, run_id: int, reason: str | None = None) -> Undone:
    """Give every case the baseline and reference that it would have, had the run never been accepted.

    Cases that only their acceptance took out of the review queue wait again, and so may hold the run again.
    """
    lock(connection, SUITES_LOCK)
    as_run = suites.get(connection, runs.get(connection, run_id, locked=True).suite_id)
    versions = suites.versions(connection, as_run.plan.pinned or as_run.name)
    latest, before = versions[0], _version_before(versions, run_id)
    plan = replace(latest.plan, accepted_run=None, undone_run=run_id, file_digest=None, reason=reason)
    plan.adoptions = before.plan.adoptions
    suite = suites.add(connection, latest.name, plan, _restored(connection, latest, before))
    case_results.unmark_accepted(connection, run_id)
    holds.update_verdict(connection, run_id)
    return Undone(suite, latest.size - suite.size)


def _version_before(newest_first: list[Suite], run_id: int) -> Suite:
    """Find the version from before a run was accepted. Acceptances build on each other, so the last is undone first."""
    standing: list[tuple[int, Suite]] = []
    for previous, suite in zip(newest_first[::-1], newest_first[-2::-1], strict=False):
        accepted, last = suite.plan.accepted_run, standing[-1][0] if standing else None
        if accepted and accepted != last:
            standing.append((accepted, previous))
        elif last and suite.plan.undone_run == last:
            standing.pop()
    if run_id not in dict(standing):
        raise NotAccepted(f"run {run_id} is not accepted in {newest_first[0].name}, so there is nothing to undo")
    last, before = standing[-1]
    if last != run_id:
        raise UsageError(f"run {last} was accepted on top of run {run_id}; first run `tracepin accept {last} --undo`")
    return before


def _restored(connection: Connection, latest: Suite, before: Suite) -> Iterator[tuple[str, Case]]:
    old_positions = {member.name: member.position for member in suites.members(connection, before.id)}
    was_carried_over = latest.plan.adoptions != before.plan.adoptions

    def is_changed(case: Case) -> bool:
        return bool(case.is_accepted or (was_carried_over and case.supersedes))

    changed = [member.name for member, case in suites.members_with_cases(connection, latest.id) if is_changed(case)]
    earlier = suites.load_cases(connection, before.id, [old_positions[n] for n in changed if n in old_positions])
    for member, case in suites.members_with_cases(connection, latest.id):
        if not is_changed(case):
            yield member.stratum, case
            continue
        drawn_again = load_turns(connection, [_pick(case, member.stratum)], before.plan.adoptions)
        _, original = next(earlier) if case.name in old_positions else next(drawn_again, (None, None))
        if original and case.written:  # An incident keeps the assertions that it was given since.
            settings = {"provider": original.provider, "supersedes": original.supersedes}
            yield member.stratum, replace(case, request=original.request, is_accepted=False, **settings)
        elif original or case.name in latest.plan.kept:
            yield member.stratum, original or case


def _pick(case: Case, stratum: str) -> Pick:
    """Find a case's turn, whose number follows its trace's id in its name."""
    number = case.name.removeprefix(f"{case.trace_id}#")
    return Pick(case.trace_id or "", int(number) if number != case.name and number.isdecimal() else 1, stratum)
