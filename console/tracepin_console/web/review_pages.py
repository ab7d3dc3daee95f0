"""The review queues, and the forms that review a case or accept a change."""

from collections.abc import Iterator
from typing import NamedTuple, get_args

from aiohttp import web

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.review import Decision
from tracepin.services import accept as accept_service
from tracepin.services import review as review_service
from tracepin.services import undo as undo_service
from tracepin.store import case_results, runs
from tracepin.store.case_results import CaseFilter
from tracepin.store.database import Connection
from tracepin_console.reports.pages.rendering import link
from tracepin_console.reports.run_rows import RunRow, run_rows
from tracepin_console.web.case_list import chosen_cases, filters
from tracepin_console.web.case_page import find_case, one_case, shown_pair
from tracepin_console.web.page_request import PageRequest, see_other
from tracepin_console.web.run_pages import RUNS_A_PAGE, verdict


class Queue(NamedTuple):
    """One candidate's cases that wait for review. If it is held, `waiting` counts only those that hold it."""

    row: RunRow
    arm: int
    result: str  # its verdict, or `held`
    waiting: int
    reviewed: int


def review(request: PageRequest) -> web.Response:
    """Store the review of a case, and redirect to the next case under the same filters."""
    chosen, form = chosen_cases(request), request.form
    try:
        if (decision := next((each for each in get_args(Decision) if each == form.get("decision")), None)) is None:
            raise UsageError("the form holds no decision; press one of its buttons")
        with request.database.write() as connection:
            result, stored = find_case(connection, request, chosen)
            shown = shown_pair(request, result, stored)
            signed = form.get("reviewer", ""), form.get("note", "")
            seen = request.number("reviews_seen")
            review_service.review(connection, chosen.run_id, result, shown, decision, *signed, reviews_seen=seen)
            address = _next_address(connection, chosen, result.place)
    except UsageError as error:
        return one_case(request, str(error))
    return request.done(address)


def _next_address(connection: Connection, chosen: CaseFilter, place: int) -> str:
    if chosen.show == "held" and not case_results.count(connection, chosen):
        return link("runs", chosen.run_id)  # That was the last one, so the verdict has changed.
    following = [each.position for each in case_results.page(connection, chosen, 1, place)]
    return link("runs", chosen.run_id, "cases", *following, **filters(chosen))


def accept(request: PageRequest) -> web.Response:
    form, run_id = request.form, request.number("run")
    try:
        reason = review_service.reason(*review_service.signature(form.get("reviewer", ""), form.get("note", "")))
        strata = [form["stratum"]] if form.get("stratum") else []
        arm, confirmed = request.number("arm", 1), bool(form.get("confirmed"))
        with request.database.write() as connection:
            accepted = accept_service.accept(connection, run_id, reason, strata=strata, arm=arm, confirmed=confirmed)
            _check_objections_were_seen(accepted.found_worse, form.get("objections_seen", ""))
    except accept_service.AlreadyAccepted as error:
        plan = error.latest.plan
        was_sent_twice = (plan.accepted_run, plan.reason) == (run_id, reason)
        return request.done(link("suites", error.latest.name)) if was_sent_twice else verdict(request, str(error))
    except accept_service.CoverageLost as error:
        return verdict(request, f"{error.cause}; accept fewer cases, or confirm it below", needs_confirmation=True)
    except UsageError as error:
        return verdict(request, str(error))
    return request.done(link("suites", accepted.suite.name))


def _check_objections_were_seen(found_worse: list[str], seen: str) -> None:
    """Refuse to accept a case that was found worse after the page was made. `seen` has the page's names, in JSON."""
    if unseen := [name for name in found_worse if codec.encode_text(name) not in seen]:
        raise UsageError(
            f"nothing was accepted, since a review found {unseen[0]} worse after you opened this page; "
            "read that review, and decide again"
        )


def undo(request: PageRequest) -> web.Response:
    """Take back all that was accepted from a run, and return to the case whose page asked for it."""
    chosen = chosen_cases(request)
    try:
        reviewer, _ = review_service.signature(request.form.get("reviewer", ""), "")
        with request.database.write() as connection:
            undo_service.undo(connection, chosen.run_id, f"in a review ({reviewer})")
    except undo_service.NotAccepted:
        pass  # It is taken back already, as by a double click.
    except UsageError as error:
        return one_case(request, str(error))
    return request.done(link("runs", chosen.run_id, "cases", request.number("position"), **filters(chosen)) + "#review")


def back_to_run(request: PageRequest) -> web.Response:
    """Answer a visit to a form's address, which a refused form leaves in the browser's address bar."""
    return see_other(link("runs", request.number("run")))


def review_queues(request: PageRequest) -> web.Response:
    """Show the runs that have cases waiting for review. The first page starts with all that are held, however old."""
    before = request.number("before", runs.LARGEST_ID)
    with request.database.read() as connection:
        held_runs = case_results.held_runs(connection) if before == runs.LARGEST_ID else []
        waiting_runs = case_results.waiting_runs(connection, before, RUNS_A_PAGE + 1)
        held = [queue for queue in _queues(connection, held_runs) if queue.result == "held"]
        others = [queue for queue in _queues(connection, waiting_runs[:RUNS_A_PAGE]) if queue.result != "held"]
    older = waiting_runs[RUNS_A_PAGE - 1] if waiting_runs[RUNS_A_PAGE:] else None
    return request.page("review", queues=held + others, older=older)


def _queues(connection: Connection, run_ids: list[int]) -> Iterator[Queue]:
    counts = case_results.queues(connection, run_ids)
    for row in run_rows(connection, (runs.get(connection, run_id) for run_id in run_ids)):
        report = runs.report(connection, row.run.id)
        for arm, candidate in enumerate(report.candidates if report else (), 1):
            waiting, reviewed = counts[row.run.id, arm, True], counts[row.run.id, arm, False]
            if candidate.hold and candidate.awaits_review:
                yield Queue(row, arm, "held", candidate.hold.waiting, reviewed)
            elif waiting:
                yield Queue(row, arm, candidate.verdict, waiting, reviewed)
