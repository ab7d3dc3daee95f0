"""Words the grounds for a regression as findings for the report."""

from tracepin.model.metrics import Kind, Metric
from tracepin.model.report import NOT_SHOWN_WORSE, Cell, Finding, counted, were_fixed
from tracepin.verdict.balance import Harm
from tracepin.verdict.gate import Gate


def change_in_words(metric: Metric, cell: Cell) -> str:
    if cell.baseline is None:
        return f"{metric.label}: {metric.show(cell.candidate)}"
    return f"{metric.label} {metric.show(cell.baseline)} → {metric.show(cell.candidate)}"


def improvement_in_words(metric: Metric, cell: Cell) -> str:
    """Describe an improvement. Quality uses the net effect, as the arms' figures hide a fix to the recording."""
    if metric.kind is Kind.QUALITY and cell.effect:
        return f"{metric.signal} improved in about {-cell.effect[0]:.0%} of cases, net of those that got worse"
    return change_in_words(metric, cell)


def finding_of(harm: Harm, metric: Metric, cell: Cell, stratum: str | None, gate: Gate, share: float | None) -> Finding:
    if harm.reason in ("trial", "threshold"):
        summary = "; ".join(filter(None, [change_in_words(metric, cell), harm.grounds]))
    else:
        summary = _in_cases(harm, metric, gate)
    if share:
        summary += f", which is about {share:.1%} of traffic"
    if metric.kind is Kind.CHANGE:
        summary += f": {NOT_SHOWN_WORSE}"
    tool, field, label = harm.group[1:] if harm.group else (None, None, None)
    return Finding(metric.signal, metric.key, stratum, summary, tool, field, label)


def _in_cases(harm: Harm, metric: Metric, gate: Gate) -> str:
    cases = {flip.case for flip in harm.flips if flip.metric is metric}
    summary = f"{counted(len(cases), 'case')} {metric.harm}"
    if harm.reason == "similar":
        tried = len(gate.similar[harm.flips[0].case])
        return f"{summary}, and so did {len({flip.case for flip in harm.similar})} of {tried} similar traces"
    if harm.reason == "critical":
        if gate.rules.one_case_blocks:
            return f"{summary}, and under the prompt-edit preset one is enough"
        cause = (
            "by a fault of safety or of the agent's code"
            if cases.isdisjoint(gate.cases.incidents)
            else "in a pinned incident"
        )
        return f"{summary} {cause}, where one is enough"
    return summary if metric.kind is Kind.CHANGE else f"{summary}, and {were_fixed(harm.fixed)}"
