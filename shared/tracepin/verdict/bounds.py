"""Absolute bounds. They read the candidate's screen as it fell, so they are outside the false-alarm guarantee."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracepin.policy import Bound
from tracepin.verdict.measures import SUITE, Measure
from tracepin.verdict.sample import Sample, figure


class Breach(NamedTuple):
    group: int
    measure: Measure
    value: float | None = None  # none if there is nothing to hold against the bound
    summary: str = ""


def breaches(bounds: Sequence[Bound], sample: Sample, strata: Sequence[str]) -> Iterator[Breach]:
    for bound in bounds:
        if bound.stratum is not None and bound.stratum not in strata:
            continue
        group = SUITE if bound.stratum is None else strata.index(bound.stratum)
        replays = sample.of_group(group).candidate

        bounded = {
            Measure.LATENCY_P95: bound.p95_latency_ms,
            Measure.INPUT_TOKENS: bound.tokens_per_case,
            Measure.ANSWER: bound.lowest_quality,
        }
        yield from (Breach(group, each) for each, limit in bounded.items() if limit and figure(replays, each) is None)

        p95 = figure(replays, Measure.LATENCY_P95)
        if bound.p95_latency_ms and p95 and p95 > bound.p95_latency_ms:
            summary = f"p95 latency is {p95:,.0f} ms, over the bound of {bound.p95_latency_ms:,.0f} ms"
            yield Breach(group, Measure.LATENCY_P95, p95, summary)

        given, made = figure(replays, Measure.INPUT_TOKENS) or 0, figure(replays, Measure.OUTPUT_TOKENS) or 0
        if bound.tokens_per_case and given + made > bound.tokens_per_case:
            summary = f"a case takes {given + made:,.0f} tokens, over the bound of {bound.tokens_per_case:,.0f}"
            yield Breach(group, Measure.INPUT_TOKENS, given, summary)

        worse = figure(replays, Measure.ANSWER)
        if bound.lowest_quality and worse is not None and round(1 - worse, 4) < bound.lowest_quality:
            summary = f"{1 - worse:.1%} of answers are as good or better, under the bound of {bound.lowest_quality:.1%}"
            yield Breach(group, Measure.ANSWER, worse, summary)
