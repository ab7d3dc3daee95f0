"""The pages for a run's cases: their list under the address's filters, one case side by side, and its review."""

import csv
import io
from itertools import groupby
from typing import Any, Literal, get_args

from aiohttp import web

from tracepin import codec
from tracepin.errors import UsageError
from tracepin.model.case import Reference
from tracepin.model.chat import text_of
from tracepin.model.metrics import Metric
from tracepin.model.replay import Replay
from tracepin.model.report import Report
from tracepin.model.review import CaseResult, Decision
from tracepin.model.run import BASELINE, Mode, Status
from tracepin.services import review as review_service
from tracepin.store import case_results, replays, reviews, runs, suites
from tracepin.store.case_results import CaseFilter
from tracepin.store.database import Connection
from tracepin.verdict.evidence import clearest, partner
from tracepin_console.reports.pages import diffs
from tracepin_console.reports.pages.rendering import link
from tracepin_console.reports.text import inert
from tracepin_console.web.page_request import PageRequest, see_other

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
PARTS: tuple[Literal["tool", "argument"], ...] = ("tool", "argument")
MAX_CALLS = 390  # the style sheet lays out 400 rows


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
        latest = {(each.arm, each.position): each for each in reviews.latest(connection, run_id=chosen.run_id)}
        for row in case_results.every(connection, chosen):
            last = latest.get((row.arm, row.position))
            decided = (last.decision, last.reviewer, last.created_at.isoformat(), last.note) if last else ("",) * 4
            cause = summaries.get(row.cause_number or 0, row.cause), row.tool, row.argument, row.reason
            writer.writerow(map(inert, (row.name, row.stratum, row.standing, row.signals, *decided, *cause)))
    saved_as = {"Content-Disposition": f'attachment; filename="run-{chosen.run_id}.csv"'}
    return web.Response(body=text.getvalue().encode("utf-8-sig"), content_type="text/csv", headers=saved_as)


def pair_name(replay: Replay) -> str:
    return f"{replay.round}.{replay.slot}"


def one_case(request: PageRequest, problem: str | None = None) -> web.Response:
    chosen = chosen_cases(request)
    with request.database.read() as connection:
        result, stored = _find(connection, request, chosen)
        run, spec = runs.get(connection, chosen.run_id), runs.spec(connection, chosen.run_id)
        [(_, case)] = suites.load_cases(connection, run.suite_id, [result.position])
        case, (baseline, candidate) = spec.as_replayed(case), _shown(request, result, stored)
        return request.page(
            "case",
            problem,
            run=run.id,
            is_finished=run.status is Status.FINISHED,
            is_pruned=run.is_pruned,
            suite=suites.get(connection, run.suite_id).name,
            result=result,
            case=case,
            labels=(spec.arms[BASELINE].label if spec.mode is Mode.PAIRED else None, spec.arms[result.arm].label),
            baseline=baseline,
            candidate=candidate,
            **_calls(case.reference, baseline, candidate),
            pairs=[_pair(list(pair), result.arm) for _, pair in groupby(stored, pair_name)],
            pair=pair_name,
            stored=len(stored),
            reviews=reviews.of_case(connection, run.id, result.arm, result.position),
            decided=DECIDED,
            previous=next(iter(case_results.before(connection, chosen, 1, result.place)), None),
            following=next(iter(case_results.page(connection, chosen, 1, result.place)), None),
            filters=filters(chosen),
        )


def review(request: PageRequest) -> web.Response:
    """Store the review of a case, and redirect to the next case under the same filters."""
    chosen, form = chosen_cases(request), request.form
    try:
        if (decision := next((each for each in get_args(Decision) if each == form.get("decision")), None)) is None:
            raise UsageError("the form holds no decision; press one of its buttons")
        with request.database.write() as connection:
            result, stored = _find(connection, request, chosen)
            signed = form.get("reviewer", ""), form.get("note", "")
            review_service.review(connection, chosen.run_id, result, _shown(request, result, stored), decision, *signed)
            following = [each.position for each in case_results.page(connection, chosen, 1, result.place)]
    except UsageError as error:
        return one_case(request, str(error))
    return request.done(link("runs", chosen.run_id, "cases", *following, **filters(chosen)))


def _find(connection: Connection, request: PageRequest, chosen: CaseFilter) -> tuple[CaseResult, list[Replay]]:
    if (result := case_results.find(connection, chosen.run_id, chosen.arm, request.number("position"))) is None:
        runs.get(connection, chosen.run_id).require_replays("see this case")
        raise UsageError(f"run {chosen.run_id} has no result for such a case; check the address")
    stored = replays.of_cases(connection, chosen.run_id, [result.position])
    if not any(each.arm == result.arm for each in stored):
        raise UsageError(f"the candidate was not replayed on {result.name}")
    return result, [each for each in stored if each.arm in (BASELINE, result.arm)]


def _shown(request: PageRequest, result: CaseResult, stored: list[Replay]) -> tuple[Replay | None, Replay]:
    """Pick the pair that the address names, or else the one that shows a regression best, or else the screen's."""
    named = {each.arm: each for each in stored if pair_name(each) == request.given.get("pair")}
    metric = next((each for signal in result.signals.split() for each in Metric if each.signal == signal), None)
    if result.arm in named:
        candidate = named[result.arm]
    elif metric is not None and result.standing not in ("better", "fixed"):
        candidate = clearest(stored, result.arm, metric)
    else:
        candidate = next(each for each in stored if each.arm == result.arm)
    return named.get(BASELINE) or partner(stored, candidate), candidate


def _pair(pair: list[Replay], arm: int) -> tuple[Replay, Replay | None, Replay | None]:
    by_arm = {replay.arm: replay for replay in pair}
    return pair[0], by_arm.get(BASELINE), by_arm.get(arm)


def _calls(reference: Reference, *shown: Replay | None) -> dict[str, Any]:
    recorded = reference.tool_sequence()
    arms = [(each.evidence.tools, each.evidence.difference) if each else None for each in shown]
    results = [text_of(result) for step in reference.steps for result in step.results]
    return {
        "recorded": [call for batch in recorded for call in batch],
        "results": results if reference.accepted_tools is None else [],
        "calls": diffs.aligned(recorded, arms)[:MAX_CALLS],
    }
