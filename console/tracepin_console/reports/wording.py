"""The figures and sentences that reports are made of."""

import math

from tracepin.codec import as_name
from tracepin.model.metrics import Kind, Metric
from tracepin.model.report import (
    NOT_SHOWN_WORSE,
    CandidateResult,
    Cell,
    Example,
    Failure,
    Finding,
    Report,
)
from tracepin.text import counted, truncate

WORTH_PINNING = 1.2  # times the cases that there are
PRUNED = "This run's replays were pruned. Its verdict and its reviewed cases are kept."


def clipped(text: str, max_chars: int) -> str:
    """Give the text as one printable line, cut to `max_chars`."""
    return truncate(as_name(" ".join(text.split())), max_chars)


def whole_number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    return "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    if cost >= 0.1 or not cost:
        return f"${cost:,.2f}"
    return f"${cost:.4f}" if cost >= 0.001 else f"${cost:.6f}"


def stage(round_number: int) -> str:
    return {0: "checking the models", 1: "screening"}.get(round_number, f"round {round_number}, checking differences")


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


def is_change(finding: Finding) -> bool:
    return Metric.of_key(finding.measure).kind is Kind.CHANGE


def _where(name: str, candidate: CandidateResult) -> str:
    signal = candidate.signals[name]
    strata = [stratum for stratum, result in signal.strata.items() if result.verdict == signal.verdict]
    strata = strata or [each.place for each in candidate.regressions if each.signal == name and each.place][:1]
    return f"{len(strata)} strata" if len(strata) > 3 else ", ".join(strata) or "the suite"


def context(report: Report, candidate: CandidateResult) -> str:
    arms = f"{report.baseline.label} → {candidate.arm.label}" if report.baseline else candidate.arm.label
    size = counted(report.cases, "case")
    size = size if candidate.cases_replayed == report.cases else f"{candidate.cases_replayed:,} of {size}"
    return f"run {report.run}: {arms}, on {size} of {report.suite}@{report.suite_version}"


def left_open(measure: str, cell: Cell) -> str:
    """Say how much harm a coarse pass has not ruled out, and how many cases are needed."""
    harm = math.ceil(100 * (cell.not_ruled_out or 0)) / 100
    metric = Metric.of_key(measure)
    if metric.is_growth:
        claim = f"{measure.replace('_', ' ')} may have grown by up to about {harm:.0%}"
    elif harm >= 1:
        claim = f"too few cases to estimate {measure.replace('_', ' ')}"
    else:
        claim = f"it is possible that up to {harm:.0%} of cases {metric.harm}, net of those that improved"
    is_worth_saying = cell.cases_needed and cell.cases_needed > WORTH_PINNING * cell.cases
    return f"{claim}; about {cell.cases_needed:,} cases are needed" if is_worth_saying else claim


def how_often_worse(report: Report, example: Example) -> str:
    often = "changed" if example.is_change else "worse"
    if report.baseline:
        often += f" in {example.worse} of {counted(example.pairs, 'pair')}"
    if report.is_partial and not example.counts:
        return f"{often} so far"
    return often if example.counts else f"{often}, which does not fail the run"


def how_often(failure: Failure) -> str:
    often = f"failed in {failure.failed} of {counted(failure.replays, 'replay')}"
    if failure.baseline_replays:
        often += f", and on the baseline in {failure.baseline_failed} of {failure.baseline_replays}"
    return often if failure.counts else f"{often}, which does not fail the run"


def what_changed(candidate: CandidateResult) -> str | None:
    if (changed := candidate.changed) is None:
        return None
    known = ("model",) if "code" in changed.parts else ("prompt", "model")  # An agent's prompts are in its code.
    same = [part for part in known if part not in changed.parts]
    said = f"the {' and the '.join(changed.parts)} changed" if changed.parts else ""
    said += f", and the {' and the '.join(same)} did not" if said and same else ""
    against = f"Since run {changed.since_run}, which passed" if changed.since_run else "Compared with the baseline"
    return f"{against}, {said or 'neither the prompt nor the model changed'}."


def spending(report: Report) -> str:
    calls = ", ".join(f"{count:,} {role}" for role, count in report.calls.items() if count)
    cost = "unknown (set `prices` in tracepin.yaml)" if report.cost is None else dollars(report.cost)
    return f"Spent {counted(sum(report.calls.values()), 'call')} ({calls or 'none'}); cost {cost}."
