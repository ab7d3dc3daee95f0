"""Checks that the baseline still behaves as the recordings do. If not, "no worse than the baseline" means less."""

from collections.abc import Sequence

import numpy as np

from tracepin.model.metrics import Metric
from tracepin.verdict.rows import was_replayed
from tracepin.verdict.rules import SUITE
from tracepin.verdict.sample import Sample, is_bad

# A recording is one sample of a flaky model, so some replays are worse than it by chance, and as many are better.
MAX_UNLIKE_SHARE, MAX_NET_WORSE_SHARE, MIN_Z = 0.5, 0.25, 3


def drift(sample: Sample, strata: Sequence[str]) -> str | None:
    """Say where the baseline has drifted far, if it has."""
    groups = {SUITE: "cases"} | {number: f"cases in {name}" for number, name in enumerate(strata)}
    for group, where in groups.items():
        of_group = sample.of_group(group)
        _, first = np.unique(of_group.case, return_index=True)
        rows = of_group.baseline[first][was_replayed(of_group.baseline[first])]
        unlike = is_bad(rows)
        worse = int((rows[:, [Metric.ANSWER, Metric.TOOLS, Metric.ERRORS]] > 0).any(axis=1).sum())
        better = int(((rows[:, [Metric.ANSWER, Metric.TOOLS]] < 0).any(axis=1) & ~unlike).sum())
        is_worse = worse - better > max(MAX_NET_WORSE_SHARE * len(rows), MIN_Z * np.sqrt(worse + better))
        if is_worse or unlike.sum() > MAX_UNLIKE_SHARE * len(rows) + MIN_Z / 4 * np.sqrt(len(rows)) + 1:
            return (
                f"The baseline itself has drifted: in {unlike.sum():,} of {len(rows):,} {where}, it errs, or is worse "
                "than the recording or unlike it. The verdict compares the candidate with this baseline."
            )
    return None
