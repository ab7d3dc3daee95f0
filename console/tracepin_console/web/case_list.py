"""The list of a run's cases under the address's filters, as a page and as CSV."""

import csv
import io
from typing import Literal

from aiohttp import web

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.report import Report
from tracepin.store import case_results, reviews, runs, suites
from tracepin.store.case_results import CaseFilter
from tracepin.store.database import Connection
from tracepin_console.reports.pages.rendering import link
from tracepin_console.reports.text import inert
from tracepin_console.web.page_request import PageRequest, see_other

CASES_A_PAGE = 50
VIEWS = {
    "": "all",
    "regression": "regressions",
    "broken": "broken, but not a regression",
    "changed": "changed",
    "fixed": "fixed",
    "worse": "worse, unconfirmed",
    "better": "better, unconfirmed",
    "same": "the same",
    "unchecked": "not checked",
    "queue": "the review queue",
    "waiting": "waiting for review",
    "held": "holding the gate",
    "reviewed": "reviewed",
}
DECIDED = {"agree": "agreed", "overrule": "overruled", "accept": "accepted the change"}
PARTS: tuple[Literal["tool", "argument"], ...] = ("tool", "argument")


def chosen_cases(request: PageRequest) -> CaseFilter:
    names = "show", "signal", "stratum", "name", "tool", "argument", "reason"
    texts = {name: codec.as_name(request.given.get(name, "")) for name in names}
    return CaseFilter(request.number("run"), request.number("arm", 1), cause=request.number("cause"), **texts)


def filters(chosen: CaseFilter) -> dict[str, object]:
    """Give the chosen filters as the query of an address."""
    given = chosen._asdict() | {"run_id": None, "arm": chosen.arm if chosen.arm > 1 else None}
    return {name: value for name, value in given.items() if value}


def _report(connection: Connection, run_id: int) -> Report:
    if report := runs.report(connection, runs.get(connection, run_id).id):
        return report
    raise UsageError(f"run {run_id} has no verdict yet, and its cases are listed once it has")


def _summaries(report: Report, arm: int) -> dict[int, str]:
    """Give the summaries of a candidate's causes and fixes, by number."""
    chosen = report.candidates[arm - 1 : arm]
    summaries = {cause.number: cause.summary for each in chosen for cause in each.causes}
    summaries |= {cause.number: f"fixed: {cause.summary}" for each in chosen for cause in each.fixes}
    return {number: codec.as_name(summary) for number, summary in summaries.items()}


def case_list(request: PageRequest) -> web.Response:
    chosen, after = chosen_cases(request), request.number("after") - 1
    with request.database.read() as connection:
        report = _report(connection, chosen.run_id)
        chosen = chosen._replace(show="reviewed") if report.is_pruned else chosen
        if name := request.given.get("open"):
            if (position := case_results.position_of(connection, report.run, codec.as_name(name))) is None:
                runs.get(connection, report.run).require_replays("see this case")
                raise UsageError(f"run {report.run} has no such case; it may have been erased")
            return see_other(link("runs", report.run, "cases", position, **filters(chosen)))
        at = request.number("at", -1)  # the place of the case that the reader comes back from
        if len(case_results.before(connection, chosen, CASES_A_PAGE, at)) == CASES_A_PAGE:
            after = at - 1
        found = case_results.page(connection, chosen, CASES_A_PAGE + 1, after)
        earlier = case_results.before(connection, chosen, CASES_A_PAGE, after + 1)
        rows, suite_id = found[:CASES_A_PAGE], runs.get(connection, report.run).suite_id
        cases = suites.load_cases(connection, suite_id, [row.position for row in rows])
        parts = {part: case_results.values_of(connection, report.run, chosen.arm, part) for part in PARTS}
        return request.page(
            "cases",
            summaries=_summaries(report, chosen.arm),
            parts={part: [("", "any"), *((each, each) for each in values)] for part, values in parts.items()},
            report=report,
            rows=rows,
            at=at,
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


def case_csv(request: PageRequest) -> web.Response:
    chosen, text = chosen_cases(request), io.StringIO()
    writer = csv.writer(text)
    review_columns = "decision", "reviewer", "reviewed_at", "note"
    writer.writerow(("case", "stratum", "standing", "signals", *review_columns, "cause", "tool", "argument", "reason"))
    with request.database.read() as connection:
        if chosen.show != "reviewed":
            runs.get(connection, chosen.run_id).require_replays("list all its cases")
        summaries = _summaries(_report(connection, chosen.run_id), chosen.arm)
        history = reviews.by_case(connection, chosen.run_id)
        for row in case_results.every(connection, chosen):
            # An acceptance may have been taken back, or made for a whole stratum with no review of this case.
            alike = [each for each in history.get((row.arm, row.position), ()) if each.decision == row.decision]
            signed = (alike[-1].reviewer, alike[-1].created_at.isoformat(), alike[-1].note) if alike else ("",) * 3
            decided = row.decision or "", *signed
            cause = summaries.get(row.cause_number or 0, row.cause), row.tool, row.argument, row.reason
            writer.writerow(map(inert, (row.name, row.stratum, row.standing, row.signals, *decided, *cause)))
    saved_as = {"Content-Disposition": f'attachment; filename="run-{chosen.run_id}.csv"'}
    return web.Response(body=text.getvalue().encode("utf-8-sig"), content_type="text/csv", headers=saved_as)
