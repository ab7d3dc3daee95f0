"""A run's cases under the filters in the address, as a page and as CSV."""

import csv
import io

from aiohttp import web

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.report import Report
from tracepin.store import case_results, reviews, runs, suites
from tracepin.store.case_results import CaseFilter
from tracepin.store.database import Connection
from tracepin_console.reports.pages.rendering import link
from tracepin_console.reports.text import inert
from tracepin_console.web.visit import PageRequest, see_other

CASES_A_PAGE = 50
VIEWS = {
    "": "all",
    "regression": "regressions",
    "broken": "broken, and no regression",
    "changed": "changed",
    "fixed": "fixed",
    "worse": "worse, unconfirmed",
    "better": "better, unconfirmed",
    "same": "the same",
    "unchecked": "not checked",
    "queue": "the review queue",
    "waiting": "waiting for review",
    "reviewed": "reviewed",
}
DECIDED = {"agree": "agreed", "overrule": "overruled", "accept": "accepted the change"}


def chosen_cases(visit: PageRequest) -> CaseFilter:
    texts = (codec.as_name(visit.given.get(name, "")) for name in ("show", "signal", "stratum", "name"))
    return CaseFilter(visit.number("run"), visit.number("arm", 1), *texts)


def filters(chosen: CaseFilter) -> dict[str, object]:
    """Give the chosen filters as the query of an address."""
    given = chosen._asdict() | {"run_id": None, "arm": chosen.arm if chosen.arm > 1 else None}
    return {name: value for name, value in given.items() if value}


def _report(connection: Connection, run_id: int) -> Report:
    if report := runs.report(connection, runs.get(connection, run_id).id):
        return report
    raise UsageError(f"run {run_id} has no verdict yet, and its cases are listed once it has")


def case_list(visit: PageRequest) -> web.Response:
    chosen, after = chosen_cases(visit), visit.number("after") - 1
    with visit.database.read() as connection:
        report = _report(connection, chosen.run_id)
        if name := visit.given.get("open"):
            if (position := case_results.position_of(connection, report.run, codec.as_name(name))) is None:
                raise UsageError(f"run {report.run} has no such case; it may have been erased")
            return see_other(link("runs", report.run, "cases", position, **filters(chosen)))
        found = case_results.page(connection, chosen, CASES_A_PAGE + 1, after)
        earlier = case_results.before(connection, chosen, CASES_A_PAGE, after + 1)
        rows, suite_id = found[:CASES_A_PAGE], runs.get(connection, report.run).suite_id
        cases = suites.load_cases(connection, suite_id, [row.position for row in rows])
        return visit.page(
            "cases",
            report=report,
            rows=rows,
            questions={position: case.question for position, case in cases},
            total=case_results.count(connection, chosen),
            earlier=earlier[-1].place if earlier else None,
            later=found[-1].place if found[CASES_A_PAGE:] else None,
            filters=filters(chosen),
            views=VIEWS,
            decided=DECIDED,
            candidates=[(number, each.arm.label) for number, each in enumerate(report.candidates, 1)],
            signals=[("", "any"), *((name, name) for name in report.signals)],
            strata=[("", "any"), *((each.name, each.name) for each in report.strata)],
        )


def case_csv(visit: PageRequest) -> web.Response:
    chosen, text = chosen_cases(visit), io.StringIO()
    writer = csv.writer(text)
    writer.writerow(("case", "stratum", "standing", "signals", "decision", "reviewer", "reviewed_at", "note"))
    with visit.database.read() as connection:
        _report(connection, chosen.run_id)
        latest = {(each.arm, each.position): each for each in reviews.latest(connection, run_id=chosen.run_id)}
        for row in case_results.every(connection, chosen):
            own = latest.get((row.arm, row.position))
            review = (own.decision, own.reviewer, own.created_at.isoformat(), own.note) if own else ("",) * 4
            writer.writerow(map(inert, (row.name, row.stratum, row.standing, row.signals, *review)))
    saved_as = {"Content-Disposition": f'attachment; filename="run-{chosen.run_id}.csv"'}
    return web.Response(body=text.getvalue().encode("utf-8-sig"), content_type="text/csv", headers=saved_as)
