"""The pages for runs and suites: their lists, a run's verdict, the review queues, and a suite's versions and trends."""

from aiohttp import web

from tracepin.errors import UsageError
from tracepin.model.run import Status
from tracepin.services import accept as accept_service
from tracepin.services import review
from tracepin.services.coverage import coverage
from tracepin.store import case_results, runs, suites, trends
from tracepin_console.reports.pages.rendering import link
from tracepin_console.reports.run_rows import run_rows
from tracepin_console.reports.view import ResultView
from tracepin_console.web.page_request import PageRequest
from tracepin_scheduler.lifecycle import result_of

RUNS_A_PAGE, TRENDS, RUNS_A_TREND, VERSIONS_SEARCHED = 40, 4, 20, 50
MAX_VERSIONS, LATEST_RUNS, RUNS_A_SUITE_TREND = 100, 10, 30


def all_runs(request: PageRequest) -> web.Response:
    suite, before = request.given.get("suite") or None, request.number("before", runs.LARGEST_ID)
    with request.database.read() as connection:
        listed = runs.newest(connection, suite=suite, limit=RUNS_A_PAGE + 1, before=before)
        rows = list(run_rows(connection, listed[:RUNS_A_PAGE]))
        is_first_page = before == runs.LARGEST_ID
        names = list(dict.fromkeys(row.suite.name for row in rows))[:TRENDS] if is_first_page else []
        plotted = {name: points for name in names if (points := trends.trend(connection, name, RUNS_A_TREND))}
    older = rows[-1].run.id if listed[RUNS_A_PAGE:] else None
    return request.page("runs", rows=rows, trends=plotted, suite=suite, older=older, is_first_page=is_first_page)


def verdict(request: PageRequest, problem: str | None = None, needs_confirmation: bool = False) -> web.Response:
    with request.database.read() as connection:
        [row] = run_rows(connection, [runs.get(connection, request.number("run"))])
        queues = case_results.queues(connection, [row.run.id])
        waiting = {arm: queues[row.run.id, arm, True] for arm in range(1, len(row.labels) + 1)}
        versions = suites.versions(connection, row.suite.plan.pinned or row.suite.name, VERSIONS_SEARCHED)
        accepted = next((each for each in versions if each.plan.accepted_run == row.run.id), None)
        view = ResultView(result_of(connection, row.run))
    return request.page(
        "run", problem, row=row, view=view, waiting=waiting, accepted=accepted, needs_confirmation=needs_confirmation
    )


def accept(request: PageRequest) -> web.Response:
    form, run_id = request.form, request.number("run")
    try:
        reason = review.reason(*review.signature(form.get("reviewer", ""), form.get("note", "")))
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


def all_suites(request: PageRequest) -> web.Response:
    with request.database.read() as connection:
        return request.page("suites", suites=suites.latest(connection))


def one_suite(request: PageRequest) -> web.Response:
    with request.database.read() as connection:
        suite = suites.find(connection, f"{request.given['suite']}@{request.number('version') or ''}")
        return request.page(
            "suite",
            suite=suite,
            coverage=coverage(request.database, connection, suite),
            versions=suites.versions(connection, suite.name, MAX_VERSIONS),
            points=trends.trend(connection, suite.name, RUNS_A_SUITE_TREND),
            rows=list(run_rows(connection, runs.newest(connection, suite=suite.name, limit=LATEST_RUNS))),
        )
