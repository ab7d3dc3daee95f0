"""The page for one case: its recording, baseline and candidate side by side."""

from itertools import groupby
from typing import Any

from aiohttp import web

from tracepin.errors import UsageError
from tracepin.model.case import Reference
from tracepin.model.chat import text_of
from tracepin.model.metrics import Metric
from tracepin.model.replay import Replay
from tracepin.model.review import CaseResult
from tracepin.model.run import BASELINE, Mode, Status
from tracepin.store import case_results, replays, reviews, runs, suites
from tracepin.store.case_results import CaseFilter
from tracepin.store.database import Connection
from tracepin.verdict.evidence import clearest, partner
from tracepin_console.reports.pages import diffs
from tracepin_console.web.case_list import DECIDED, chosen_cases, filters
from tracepin_console.web.page_request import PageRequest

MAX_CALLS = 390  # the style sheet lays out 400 rows


def pair_name(replay: Replay) -> str:
    return f"{replay.round}.{replay.slot}"


def one_case(request: PageRequest, problem: str | None = None) -> web.Response:
    chosen = chosen_cases(request)
    with request.database.read() as connection:
        result, stored = find_case(connection, request, chosen)
        run, spec = runs.get(connection, chosen.run_id), runs.spec(connection, chosen.run_id)
        [(_, case)] = suites.load_cases(connection, run.suite_id, [result.position])
        case, (baseline, candidate) = spec.as_replayed(case), shown_pair(request, result, stored)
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


def find_case(connection: Connection, request: PageRequest, chosen: CaseFilter) -> tuple[CaseResult, list[Replay]]:
    if (result := case_results.find(connection, chosen.run_id, chosen.arm, request.number("position"))) is None:
        runs.get(connection, chosen.run_id).require_replays("see this case")
        raise UsageError(f"run {chosen.run_id} has no result for such a case; check the address")
    stored = replays.of_cases(connection, chosen.run_id, [result.position])
    if not any(each.arm == result.arm for each in stored):
        raise UsageError(f"the candidate was not replayed on {result.name}")
    return result, [each for each in stored if each.arm in (BASELINE, result.arm)]


def shown_pair(request: PageRequest, result: CaseResult, stored: list[Replay]) -> tuple[Replay | None, Replay]:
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
