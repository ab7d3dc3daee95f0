"""The pages for suites: their list, and a suite's coverage, versions and trends."""

from aiohttp import web

from tracepin.services.coverage import coverage
from tracepin.services.traffic_drift import RECENT_DAYS, drift, pin_command
from tracepin.store import runs, suites, trends
from tracepin_console.reports import versions
from tracepin_console.reports.run_rows import run_rows
from tracepin_console.web.page_request import PageRequest

MAX_VERSIONS, LATEST_RUNS, RUNS_A_SUITE_TREND = 100, 10, 30


def all_suites(request: PageRequest) -> web.Response:
    with request.database.read() as connection:
        return request.page("suites", suites=suites.latest(connection))


def one_suite(request: PageRequest) -> web.Response:
    with request.database.read() as connection:
        suite = suites.find(connection, f"{request.given['suite']}@{request.number('version') or ''}")
        listed = suites.versions(connection, suite.name, MAX_VERSIONS)
        return request.page(
            "suite",
            suite=suite,
            coverage=coverage(request.database, connection, suite),
            drift=drift(request.database, connection, suite),
            days=RECENT_DAYS,
            pin_command=pin_command(suite),
            versions=listed,
            changes=versions.changes(connection, suite, listed),
            points=trends.trend(connection, suite.name, RUNS_A_SUITE_TREND),
            rows=list(run_rows(connection, runs.newest(connection, suite=suite.name, limit=LATEST_RUNS))),
        )
