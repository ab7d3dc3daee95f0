"""Absolute bounds. They read the candidate's screen as it fell, so they are outside the false-alarm guarantee."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tracepin.model.metrics import Metric
from tracepin.model.policy import Bound
from tracepin.verdict.rows import INPUT_LENGTH
from tracepin.verdict.rules import SUITE
from tracepin.verdict.sample import Sample, figure, good_share

TOKENS = (Metric.INPUT_TOKENS, Metric.OUTPUT_TOKENS)


class Breach(NamedTuple):
    group: int
    metric: Metric
    value: float | None = None  # none if there is nothing to hold against the bound
    summary: str = ""


def breaches(bounds: Sequence[Bound], sample: Sample, strata: Sequence[str]) -> Iterator[Breach]:
    for bound in bounds:
        if bound.stratum is not None and bound.stratum not in strata:
            continue
        group = SUITE if bound.stratum is None else strata.index(bound.stratum)
        of_group = sample.of_group(group)
        rows = of_group.candidate

        p95 = figure(rows[:, Metric.LATENCY_P95], Metric.LATENCY_P95)
        if (limit := bound.p95_latency_ms) and (p95 is None or p95 > limit):
            summary = f"p95 latency is {Metric.LATENCY_P95.show(p95)}, over the bound of {limit:,.0f} ms"
            yield Breach(group, Metric.LATENCY_P95, p95, summary)

        input_tokens, output_tokens = (figure(rows[:, metric], metric) for metric in TOKENS)
        if limit := bound.tokens_per_case:
            is_counted = np.isnan(rows[:, Metric.INPUT_TOKENS]).sum() <= np.isnan(rows[:, INPUT_LENGTH]).sum()
            if input_tokens is None or not is_counted:
                yield Breach(group, Metric.INPUT_TOKENS)
            elif (tokens := input_tokens + (output_tokens or 0)) > limit:
                summary = f"a case takes {tokens:,.0f} tokens, over the bound of {limit:,.0f}"
                metric = max(TOKENS, key=lambda each: _gain(of_group, each))
                yield Breach(group, metric, figure(rows[:, metric], metric), summary)

        quality = good_share(rows, Metric.ANSWER)
        if limit := bound.lowest_quality:
            if quality is None:
                yield Breach(group, Metric.ANSWER)
            elif quality < limit:
                summary = f"{quality:.1%} of answers are as good or better, under the bound of {limit:.1%}"
                yield Breach(group, Metric.ANSWER, 1 - quality, summary)


def _gain(sample: Sample, metric: Metric) -> float:
    new, old = (figure(rows[:, metric], metric) or 0 for rows in (sample.candidate, sample.baseline))
    return new - old
