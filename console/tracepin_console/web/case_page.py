"""The page for one case: its recording, baseline and candidate side by side."""

from functools import partial
from itertools import groupby

from aiohttp import web

from tracepin.checks.causes.diagnosis import ROOTS_FIRST
from tracepin.errors import UsageError
from tracepin.model.metrics import SIGNALS
from tracepin.model.replay import Replay
from tracepin.model.review import CaseResult
from tracepin.model.run import BASELINE, Status
from tracepin.store import case_results, replays, reviews, runs, suites
from tracepin.store.case_results import CaseFilter
from tracepin.store.database import Connection
from tracepin.verdict.evidence import clearest, is_against_baseline, metric_for, partner
from tracepin_console.reports.clear_cases import what_differs
from tracepin_console.reports.pages.case_sides import sides_of
from tracepin_console.reports.replay_labels import labels_of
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
            reference=None if case.written or case.observed else case.reference,
            candidate=candidate,
            difference=what_differs(spec, case, stored, candidate, _signal(request, result)),
            sides=sides_of(spec, case, baseline, candidate),
            max_calls=MAX_CALLS,
            labels_of=partial(labels_of, is_written=case.written is not None),
            is_against_baseline=partial(is_against_baseline, baseline=baseline),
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
    """Pick the pair that the address names, or else the one that shows best why the case stands as it does."""
    of_arm = [each for each in stored if each.arm == result.arm]
    named = [each for each in of_arm if pair_name(each) == request.given.get("pair")]
    if named:
        candidate = named[0]
    elif signal := _signal(request, result):
        direction = -1 if result.standing in ("better", "fixed") else 1
        candidate = clearest(stored, result.arm, metric_for(signal, stored, result.arm), direction)
    elif result.standing == "unchecked":
        candidate = max(of_arm, key=_is_unchecked)
    else:
        candidate = min(of_arm, key=_is_unchecked)
    return partner(stored, candidate), candidate


def _signal(request: PageRequest, result: CaseResult) -> str:
    """Give the signal that the address asks for, or else the one that the case's cause is told by."""
    if (asked := request.given.get("signal", "")) in SIGNALS:
        return asked
    return next((signal for signal in (*ROOTS_FIRST, *SIGNALS) if signal in result.signals.split()), "")


def _is_unchecked(replay: Replay) -> bool:
    return bool(replay.outcome.unchecked or replay.outcome.unjudged or replay.outcome.unasserted)


def _pair(pair: list[Replay], arm: int) -> tuple[Replay, Replay | None, Replay | None]:
    by_arm = {replay.arm: replay for replay in pair}
    return pair[0], by_arm.get(BASELINE), by_arm.get(arm)
