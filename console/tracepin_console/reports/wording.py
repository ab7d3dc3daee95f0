"""The sentences that every report shares."""

import math
import shlex
from collections.abc import Iterator
from typing import Literal

from tracepin.model.metrics import Kind, Metric
from tracepin.model.report import (
    NOT_SHOWN_WORSE,
    CandidateResult,
    Cell,
    Example,
    Failure,
    Finding,
    GroupResult,
    Report,
    SignalResult,
)
from tracepin.model.report import counted as counted

Mark = Literal["-", "pass", "pass~", "better", "warning", "inconclusive", "REGRESSION"]
MAX_NAME_LENGTH, MAX_NAMED = 60, 8
WORTH_PINNING = 1.2  # times the cases that there are


def percent(share: float | None) -> str:
    return "-" if share is None else "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${cost:.{4 if cost >= 0.001 else 6}f}"


def stage(round_number: int) -> str:
    return {0: "checking the models", 1: "screening"}.get(round_number, f"round {round_number}, looking closer")


def gist(candidate: CandidateResult) -> str:
    """Give the short reason that follows the verdict in a headline, such as "no regression"."""
    if candidate.verdict == "pass":
        return "no blocking regression" if candidate.warnings else "no regression"
    if (hold := candidate.hold) and hold.unheld != candidate.verdict:
        if hold.worse:
            more = f", and {len(hold.worse) - 1} more" if len(hold.worse) > 1 else ""
            return f"a review found {hold.worse[0]} worse{more}"
        return f"held for the review of {counted(hold.waiting, 'case')} in {', '.join(hold.strata)}"
    if candidate.doubts and candidate.verdict == "inconclusive":
        return candidate.doubts[0]
    blamed = [(name, signal) for name, signal in candidate.signals.items() if signal.verdict == candidate.verdict]
    places = [f"{name} in {_where(name, candidate)}" for name, signal in blamed if signal.action == "block"]
    has_only_changed = candidate.regressions and all(map(is_change, candidate.regressions))
    return "; ".join(places or candidate.doubts) + (f" {NOT_SHOWN_WORSE}" if has_only_changed else "")


def drift_clause(report: Report) -> str:
    return "the baseline has drifted from the recordings; " if report.drift else ""


def is_change(finding: Finding) -> bool:
    return Metric.of_key(finding.measure).kind is Kind.CHANGE


def lead(report: Report, candidate: CandidateResult) -> list[str]:
    """Give the sentences that follow the headline: any drift, and how many cases broke, were fixed or changed."""
    return [sentence for sentence in (report.drift, candidate.balance and candidate.balance.summary) if sentence]


def named_cases(candidate: CandidateResult) -> list[tuple[str, list[str], int]]:
    """List the cases to show by name, in groups: each has a title, some names, and the number of further cases."""
    if (balance := candidate.balance) is None:
        return []
    lists = {
        "Broke": (balance.broken_cases, balance.broken),
        "Broke too, in similar traffic": (candidate.similar_cases, len(candidate.similar_cases)),
        "Changed": (balance.changed_cases, balance.changed),
        "Fixed": (balance.fixed_cases, balance.fixed),
    }
    return [(title, own[:MAX_NAMED], count - len(own[:MAX_NAMED])) for title, (own, count) in lists.items() if own]


def _where(name: str, candidate: CandidateResult) -> str:
    signal = candidate.signals[name]
    strata = [stratum for stratum, own in signal.strata.items() if own.verdict == signal.verdict]
    strata = strata or [each.place for each in candidate.regressions if each.signal == name and each.place][:1]
    return f"{len(strata)} strata" if len(strata) > 3 else ", ".join(strata) or "the suite"


def context(report: Report, candidate: CandidateResult) -> str:
    arms = f"{report.baseline.label} → {candidate.arm.label}" if report.baseline else candidate.arm.label
    size = counted(report.cases, "case")
    size = size if candidate.cases_replayed == report.cases else f"{candidate.cases_replayed:,} of {size}"
    return f"run {report.run}: {arms}, on {size} of {report.suite}@{report.suite_version}"


def mark(result: GroupResult | None, signal: SignalResult) -> Mark:
    """Give the mark for one square of the grid of strata by signal."""
    if result is None:
        return "-"
    cells = result.measures.values()
    if result.verdict == "regression" and signal.action == "block":
        return "REGRESSION"
    if any(cell.verdict == "regression" for cell in cells) or result.verdict == "regression":
        return "warning"
    if result.verdict == "inconclusive":
        return "inconclusive"
    if any(cell.improved for cell in cells):
        return "better"
    return "pass~" if any(cell.coarse for cell in cells) else "pass"


def left_open(measure: str, cell: Cell) -> str:
    harm = math.ceil(100 * (cell.not_ruled_out or 0)) / 100
    metric = Metric.of_key(measure)
    if metric.is_growth:
        claim = f"{measure.replace('_', ' ')} grew by less than about {harm:.0%}"
    elif harm >= 1:
        claim = f"too few cases to bound {measure.replace('_', ' ')}"
    else:
        claim = f"fewer than {harm:.0%} of cases {metric.harm}, net of those that improved"
    is_worth_saying = cell.cases_needed and cell.cases_needed > WORTH_PINNING * cell.cases
    return f"{claim}; about {cell.cases_needed:,} cases would settle it" if is_worth_saying else claim


def how_often_worse(report: Report, example: Example) -> str:
    often = "changed" if example.is_change else "worse"
    if report.baseline:
        often += f" in {example.worse} of {counted(example.pairs, 'pair')}"
    return often if example.counts else f"{often}, which is no regression"


def how_often(failure: Failure) -> str:
    often = f"failed in {failure.failed} of {counted(failure.replays, 'replay')}"
    if failure.baseline_replays:
        often += f", and on the baseline in {failure.baseline_failed} of {failure.baseline_replays}"
    return often if failure.counts else f"{often}, which is no regression"


def what_changed(candidate: CandidateResult) -> str | None:
    if (changed := candidate.changed) is None:
        return None
    same = [part for part in ("prompt", "model") if part not in changed.parts]
    said = f"the {' and the '.join(changed.parts)} changed" if changed.parts else ""
    said += f", and the {' and the '.join(same)} did not" if said and same else ""
    against = f"Since run {changed.since_run}, which passed" if changed.since_run else "Against the baseline"
    return f"{against}, {said or 'neither the prompt nor the model changed'}."


def spending(report: Report) -> str:
    calls = ", ".join(f"{count:,} {role}" for role, count in report.calls.items() if count)
    cost = "unknown (see `prices`)" if report.cost is None else dollars(report.cost)
    return f"Spent {counted(sum(report.calls.values()), 'call')} ({calls or 'none'}); cost {cost}."


def commands(report: Report) -> Iterator[tuple[str, str]]:
    """Give what a reader may want to do next, each with its command."""
    if case := next((name for own in report.candidates for name in (*own.blamed_cases, *own.unasserted)), None):
        yield "See a case", f"tracepin runs show {report.run} --case {shlex.quote(case)}"
    if any(own.hold and own.hold.waiting and own.hold.unheld == "pass" for own in report.candidates):
        yield "Review it", report.url or f"tracepin view {report.run}"
        yield "Then, for the verdict", f"tracepin resume {report.run}"
    elif report.verdict != "pass":
        yield "See it in a browser", report.url or f"tracepin view {report.run}"
    if report.command and report.verdict != "pass":
        yield "Run it again", report.command
    for own in report.candidates if report.can_be_accepted else ():
        if any(finding.signal != "assertions" for finding in own.regressions):
            name = shlex.quote(own.arm.label) if len(own.arm.label) <= MAX_NAME_LENGTH else "NAME"
            which = f" --model {name}" if len(report.candidates) > 1 else ""
            yield "If it is intended", f'tracepin accept {report.run}{which} --reason "..."'
            break
