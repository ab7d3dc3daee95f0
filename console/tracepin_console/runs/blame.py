"""Blame a run's regression on some edits of its change, and keep the result in the run's report."""

from typing import NamedTuple

from msgspec.structs import replace

from tracepin.config.project import Config
from tracepin.errors import Exit, TracepinError, UsageError
from tracepin.model.blame import Blame, BlamedEdit
from tracepin.model.metrics import Metric
from tracepin.model.money import Budget
from tracepin.model.report import CandidateResult, ProviderText, Report
from tracepin.model.run import BASELINE, Mode, RunSpec, Status
from tracepin.store import runs, suites
from tracepin.store.database import Connection, Database
from tracepin.text import counted
from tracepin.verdict.intents import not_made
from tracepin_console.reports.text import in_full, terminal
from tracepin_console.runs.experiments import Experiments
from tracepin_scheduler.blame.edits import split_change
from tracepin_scheduler.blame.evidence import CutShort
from tracepin_scheduler.blame.failures import MAX_CASES, Failures, failures_of
from tracepin_scheduler.blame.search import MAX_TOGETHER, Search
from tracepin_scheduler.estimate import MAX_CALLS


class Blamed(NamedTuple):
    blame: Blame
    exit_code: Exit
    report: Report  # of the run that was blamed
    trouble: str | None = None  # what stopped the search, in full; it may quote a trace, so it is not stored


def blame_run(config: Config, database: Database, run_id: int, label: str | None, asked: Budget) -> Blamed:
    with database.read() as connection:
        report, spec = _finished(connection, run_id)
        arm, suite_id = _candidate_named(report, label), runs.get(connection, run_id).suite_id
        if change := not_made(report.candidates[arm - 1].intended_changes):
            raise UsageError(
                f"run {run_id} did not make {change}, and reverting an edit cannot fix that; reword the edit first"
            )
        candidate, includes = report.candidates[arm - 1], spec.includes()
        failures = failures_of(connection, run_id, arm, candidate)
        members = (each.position for each in suites.members(connection, suite_id) if includes(each.position))
        positions = list(failures.metrics) or list(members)[:MAX_CASES]
        cases = [spec.as_replayed(case) for _, case in suites.load_cases(connection, suite_id, positions)]
    if not cases or (candidate.regressions and not failures.metrics):
        raise UsageError(f"run {run_id} no longer has the cases that failed; run it again")
    edits = split_change(spec.arms[BASELINE], spec.arms[arm], cases)
    blame, cut = _without_replays(candidate, edits.all, failures), None
    if blame is None:
        caps = _caps(config, report, asked)
        critical = [
            position
            for position, metrics in failures.metrics.items()
            if Metric.MUST in metrics or position in spec.incidents or spec.policy.preset == "prompt-edit"
        ]
        churn = (candidate.balance.fixed if candidate.balance else 0) * len(positions) / failures.total
        with Experiments(config, database, suite_id, spec, edits, failures.metrics.__getitem__, caps) as experiments:
            search = Search(len(edits.all), positions, experiments.replay, critical, churn)
            try:
                search.run()
            except CutShort as error:
                cut = error
        blame = _blame_of(search, edits.all, failures, cut)
        blame.calls, blame.cost = experiments.calls, experiments.cost and round(experiments.cost, 6)
    _keep(database, run_id, arm, blame)
    if cut and not cut.is_out_of_budget:
        return Blamed(blame, Exit.UNFINISHED, report, str(cut))
    return Blamed(blame, Exit.INCONCLUSIVE if _unknown(blame) else Exit.PASS, report)


def with_blame(config: Config, database: Database, report: Report) -> Report:
    """Blame each regression with what is left under the run's caps. Trouble in that changes no verdict."""
    with database.read() as connection:
        run = runs.get(connection, report.run)
    calls, cost = sum(report.calls.values()), report.cost or 0
    calls_left = min(calls, run.max_calls - calls)
    cost_left = min(cost, run.max_cost - cost) if run.max_cost and cost else None
    for candidate in (each for each in report.candidates if each.regressions and each.can_be_blamed):
        try:
            if calls_left <= 0 or (cost_left is not None and cost_left <= 0):
                raise UsageError(f"the run's caps are spent; run `tracepin blame {run.id}`")
            caps = Budget(max_calls=calls_left, max_cost=cost_left)
            candidate.blame = blame = blame_run(config, database, run.id, candidate.arm.label, caps).blame
        except TracepinError as error:
            terminal(stderr=True).print(in_full(f"No edit was blamed: {error}"), soft_wrap=True)
        else:
            calls_left -= blame.calls
            cost_left = cost_left and cost_left - (blame.cost or 0)
    return report


def _finished(connection: Connection, run_id: int) -> tuple[Report, RunSpec]:
    run, spec, report = runs.get(connection, run_id), runs.spec(connection, run_id), runs.report(connection, run_id)
    if spec.mode is not Mode.PAIRED or spec.is_drift or any(arm.recordings for arm in spec.arms):
        raise UsageError(
            f"run {run_id} did not compare a change with a baseline, so it has no edit to revert; name a run that did"
        )
    if run.status not in (Status.FINISHED, Status.CAPPED) or report is None:
        raise UsageError(f"run {run_id} has no verdict to explain; `tracepin runs show {run_id}` says why")
    run.require_replays("find the edit to blame")
    return report, spec


def _candidate_named(report: Report, label: str | None) -> int:
    """Give the arm with this label or model, or else the only candidate that regressed."""
    arms = dict(enumerate(report.candidates, 1))
    if label is None:
        chosen = [arm for arm, each in arms.items() if each.regressions] or list(arms)
    else:
        exact = [arm for arm, each in arms.items() if each.arm.label == label]
        chosen = exact or [arm for arm, each in arms.items() if label in each.arm.label.split(", ")]
    if len(chosen) != 1:
        labels = "; ".join(each.arm.label for each in report.candidates)
        raise UsageError(f"name one of the candidates of run {report.run} with --model: {labels}")
    return chosen[0]


def _caps(config: Config, report: Report, asked: Budget) -> tuple[int, float | None]:
    """Give the caps that were asked for, or else ones below what the run spent and within the config's."""
    if report.cost is None and (asked.max_cost or config.budget.max_cost):
        raise UsageError(
            f"run {report.run} used a model with no known price, so its cost cannot be capped; use --max-calls"
        )
    if asked.max_calls or asked.max_cost:
        return asked.max_calls or config.budget.max_calls or MAX_CALLS, asked.max_cost or config.budget.max_cost
    calls = filter(None, (sum(report.calls.values()) - 1, config.budget.max_calls))
    return min(calls), min(filter(None, (report.cost, config.budget.max_cost)), default=None)


def _without_replays(candidate: CandidateResult, edits: list[BlamedEdit], failures: Failures) -> Blame | None:
    """Give the blame if the run itself has settled it."""
    if not failures.metrics and candidate.verdict == "pass":
        harmless = [replace(edit, verdict="harmless") for edit in edits]
        return Blame("No edit is to blame: the run found no regression.", harmless)
    if not failures.metrics:
        return Blame("Cannot tell: the run confirmed no regression that replays could trace to an edit.", edits)
    if not edits:
        return Blame("No edit is to blame: the candidate makes the same requests as the baseline.", [])
    if len(edits) == 1 and candidate.balance and (candidate.balance.broken or candidate.balance.changed):
        summary = f"{_capitalised(edits[0].place)} causes the regression, since it is the only edit."
        return Blame(summary, [replace(edits[0], verdict="harmful", cause=1)])
    return None


def _blame_of(search: Search, edits: list[BlamedEdit], failures: Failures, cut: CutShort | None) -> Blame:
    judged = [replace(edit, verdict="harmless" if search.is_complete else "unknown") for edit in edits]
    for number, cause in enumerate(search.causes, 1):
        for edit in cause:
            judged[edit] = replace(edits[edit], verdict="harmful", cause=number)
    sentences = [_causes_in_words(search, edits, failures)] if search.causes else []
    if any(edit.verdict == "unknown" for edit in judged):
        opening = (
            "Cannot tell whether other edits also cause the regression"
            if search.causes
            else "Cannot tell which edit causes the regression"
        )
        sentences.append(f"{opening}: {_why_unknown(search, cut)}.")
    elif (search.recovered or 0) < len(failures.metrics):
        sentences.append("The remaining failures are too few to distinguish from the few cases that any change breaks.")
    return Blame(" ".join(sentences), judged, len(failures.metrics), search.recovered)


def _causes_in_words(search: Search, edits: list[BlamedEdit], failures: Failures) -> str:
    names = [" together with ".join(edits[edit].place for edit in sorted(cause)) for cause in search.causes]
    is_one = len(names) == len(search.causes[0]) == 1
    if len(names) > 1:
        said = f"{', '.join(names[:-1])} and {names[-1]} each cause a regression"
    else:
        said = f"{names[0]} causes the regression" + ("" if is_one else ", and none of them does alone")
    if search.recovered is not None:
        tried = len(failures.metrics)
        verb = "recovers" if search.recovered == 1 else "recover"
        said += f"; with {'it' if is_one else 'them'} reverted, {search.recovered} of {counted(tried, 'case')} {verb}"
        said += f" (a sample of the {failures.total:,} that failed)" if failures.total > tried else ""
    return f"{_capitalised(said)}."


def _why_unknown(search: Search, cut: CutShort | None) -> str:
    if cut and cut.is_out_of_budget:
        return f"{cut}; give a larger --budget or --max-calls"
    if cut:
        return f"the search stopped ({ProviderText.removed_from(str(cut))})"
    if search.has_seen_harm:
        return (
            "the regression is real, "
            f"but no single edit or combination of up to {MAX_TOGETHER} could be shown to cause it"
        )
    if search.causes:
        return "some cases did not recover or could not be checked, and fresh replays did not show why"
    return "the regression did not recur often enough in fresh replays"


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _unknown(blame: Blame) -> int:
    return sum(edit.verdict == "unknown" for edit in blame.edits)


def _keep(database: Database, run_id: int, arm: int, blame: Blame) -> None:
    """Store a blame, unless an earlier one settled more. The report is read again, as reviews may change it."""
    with database.write() as connection:
        runs.get(connection, run_id, locked=True)
        if report := runs.report(connection, run_id):
            candidate = report.candidates[arm - 1]
            if candidate.blame is None or _unknown(blame) <= _unknown(candidate.blame):
                candidate.blame = blame
                runs.revise_report(connection, report)
