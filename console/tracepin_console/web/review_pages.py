"""The review queues, and the forms that review a case or accept a change."""

from typing import get_args

from aiohttp import web

from tracepin.errors import UsageError
from tracepin.model.review import Decision
from tracepin.model.run import Status
from tracepin.services import accept as accept_service
from tracepin.services import review as review_service
from tracepin.store import case_results, runs
from tracepin_console.reports.pages.rendering import link
from tracepin_console.reports.run_rows import run_rows
from tracepin_console.web.case_list import chosen_cases, filters
from tracepin_console.web.case_page import find_case, one_case, shown_pair
from tracepin_console.web.page_request import PageRequest
from tracepin_console.web.run_pages import RUNS_A_PAGE, verdict


def review(request: PageRequest) -> web.Response:
    """Store the review of a case, and redirect to the next case under the same filters."""
    chosen, form = chosen_cases(request), request.form
    try:
        if (decision := next((each for each in get_args(Decision) if each == form.get("decision")), None)) is None:
            raise UsageError("the form holds no decision; press one of its buttons")
        with request.database.write() as connection:
            result, stored = find_case(connection, request, chosen)
            signed = form.get("reviewer", ""), form.get("note", "")
            review_service.review(
                connection, chosen.run_id, result, shown_pair(request, result, stored), decision, *signed
            )
            following = [each.position for each in case_results.page(connection, chosen, 1, result.place)]
    except UsageError as error:
        return one_case(request, str(error))
    return request.done(link("runs", chosen.run_id, "cases", *following, **filters(chosen)))


def accept(request: PageRequest) -> web.Response:
    form, run_id = request.form, request.number("run")
    try:
        reason = review_service.reason(*review_service.signature(form.get("reviewer", ""), form.get("note", "")))
        strata = [form["stratum"]] if form.get("stratum") else []
        arm, confirmed = request.number("arm", 1), bool(form.get("confirmed"))
        with request.database.write() as connection:
            accepted = accept_service.accept(connection, run_id, reason, strata=strata, arm=arm, confirmed=confirmed)
    except accept_service.CoverageLost as error:
        return verdict(request, str(error), needs_confirmation=True)
    except UsageError as error:
        return verdict(request, str(error))
    return request.done(link("suites", accepted.suite.name))


def review_queues(request: PageRequest) -> web.Response:
    """Show the runs that have cases waiting for review, with those whose verdict is held first."""
    with request.database.read() as connection:
        before = request.number("before", runs.LARGEST_ID)
        listed = runs.newest(connection, statuses=[Status.FINISHED], limit=RUNS_A_PAGE + 1, before=before)
        counts = case_results.queues(connection, [run.id for run in listed])
        queues = []
        for row in run_rows(connection, listed[:RUNS_A_PAGE]):
            report = runs.report(connection, row.run.id)
            for arm, candidate in enumerate(report.candidates if report else (), 1):
                result = "held" if candidate.awaits_review else candidate.verdict
                if waiting := counts[row.run.id, arm, True]:
                    queues.append((row, arm, waiting, counts[row.run.id, arm, False], result))
    older = listed[RUNS_A_PAGE - 1].id if listed[RUNS_A_PAGE:] else None
    return request.page("review", queues=sorted(queues, key=lambda queue: queue[-1] != "held"), older=older)
