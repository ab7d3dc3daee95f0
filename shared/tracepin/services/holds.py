"""Keeps the verdict of a held run in step with its reviews, and with what is accepted from it."""

from collections.abc import Collection

from tracepin.errors import UsageError
from tracepin.model.report import Hold, Verdict, worst
from tracepin.model.review import Review
from tracepin.store import case_results, reviews, runs
from tracepin.store.database import Connection
from tracepin.text import counted


def update_verdict(connection: Connection, run_id: int) -> None:
    """Work out each candidate's hold again, and store the verdict. The caller has locked the run."""
    report = runs.report(connection, run_id)
    if report is None or not any(candidate.hold for candidate in report.candidates):
        return
    history = reviews.by_case(connection, run_id)
    for arm, candidate in enumerate(report.candidates, 1):
        if candidate.hold:
            candidate.hold = _reviewed_hold(connection, run_id, arm, candidate.hold, history)
    report.apply_holds()
    runs.revise_report(connection, report)


def _reviewed_hold(
    connection: Connection, run_id: int, arm: int, old: Hold, history: dict[tuple[int, int], list[Review]]
) -> Hold:
    hold = Hold(old.strata, old.unheld, waiting=0)
    for result in case_results.in_strata(connection, run_id, arm, hold.strata):
        reviewed = history.get((arm, result.position), [])
        verdict: Verdict = "pass"
        if result.is_found_worse(reviewed):
            hold.worse.append(result.name)
            verdict = "regression"
        elif result.decision is None:
            hold.waiting += 1
            verdict = "inconclusive"
        elif any(review.decision == result.objection for review in reviewed):
            hold.cleared.append(result.name)
        hold.by_stratum[result.stratum] = worst([verdict, hold.by_stratum.get(result.stratum, "pass")])
    return hold


def check_acceptance(connection: Connection, run_id: int, arm: int, hold: Hold, names: Collection[str]) -> None:
    """Refuse to accept cases that nobody has looked at, if the run could then pass without their reviews."""
    if hold.unheld != "pass" or any(name in names for name in hold.worse):
        return
    results = case_results.in_strata(connection, run_id, arm, hold.strata)
    if unseen := [result for result in results if result.decision is None and result.name in names]:
        raise UsageError(
            f"run {run_id} is held for the review of {counted(len(unseen), 'case')} that this would accept; "
            f"review first, in the web app (`tracepin view {run_id}`)"
        )
