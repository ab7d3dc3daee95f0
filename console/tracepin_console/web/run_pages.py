"""The pages for runs: their list, and a run's verdict."""

from itertools import takewhile

from aiohttp import web

from tracepin.store import case_results, runs, suites, trends
from tracepin_console.reports.run_rows import run_rows
from tracepin_console.reports.view import ResultView
from tracepin_console.web.page_request import PageRequest
from tracepin_scheduler.lifecycle import result_of

RUNS_A_PAGE, TRENDS, RUNS_A_TREND, VERSIONS_SEARCHED = 40, 4, 20, 50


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
        since_undo = takewhile(lambda each: each.plan.undone_run != row.run.id, versions)
        accepted = next((each for each in since_undo if each.plan.accepted_run == row.run.id), None)
        view = ResultView(result_of(connection, row.run))
    return request.page(
        "run", problem, row=row, view=view, waiting=waiting, accepted=accepted, needs_confirmation=needs_confirmation
    )
