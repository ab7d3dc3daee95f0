"""The pages for suites: their coverage, versions and trends."""

from aiohttp import web

from tracepin.store import runs, suites, trends
from tracepin_console.reports.run_rows import run_rows
from tracepin_console.web.visit import PageRequest

MAX_VERSIONS, LATEST_RUNS, RUNS_A_TREND = 100, 10, 30


def all_suites(visit: PageRequest) -> web.Response:
    with visit.database.read() as connection:
        return visit.page("suites", suites=suites.latest(connection))


def one_suite(visit: PageRequest) -> web.Response:
    with visit.database.read() as connection:
        suite = suites.find(connection, f"{visit.given['suite']}@{visit.number('version') or ''}")
        return visit.page(
            "suite",
            suite=suite,
            versions=suites.versions(connection, suite.name, MAX_VERSIONS),
            points=trends.trend(connection, suite.name, RUNS_A_TREND),
            rows=list(run_rows(connection, runs.newest(connection, suite=suite.name, limit=LATEST_RUNS))),
        )
