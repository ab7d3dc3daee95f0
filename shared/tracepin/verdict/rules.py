"""A policy, laid out cell by cell. A cell is one measure in one group: a stratum, or the suite."""

from collections.abc import Sequence

import numpy as np

from tracepin.policy import Policy
from tracepin.verdict.measures import IS_QUALITY, LATENCY, QUALITY, RATIOS, SIGNAL_OF, SUITE, Measure

ALPHA = 0.01  # the most that a run's chance of a false regression can be
FEWEST_PAIRS = 50

# The harm that a pass must rule out to be more than coarse.
QUALITY_RESOLUTION_OF_SUITE, QUALITY_RESOLUTION_OF_STRATUM, P95_RESOLUTION = 0.05, 0.25, 0.05


class Rules:
    def __init__(
        self,
        policy: Policy,
        strata: Sequence[str],
        *,
        early_stop: bool = False,
        alpha: float = ALPHA,
        fewest_pairs: int = FEWEST_PAIRS,
    ) -> None:
        self.early_stop, self.strict, self.alpha, self.fewest_pairs = early_stop, policy.strict, alpha, fewest_pairs
        actions = np.array([policy.action(SIGNAL_OF[measure]) for measure in Measure])
        self.checked, self.blocks = actions != "off", actions == "block"
        self.blocks[Measure.READ_ONLY_TOOLS] = False

        allowed = np.array([[policy.tolerance(SIGNAL_OF[m], group) for m in Measure] for group in (*strata, None)])
        self.tolerance = np.where(IS_QUALITY, allowed, 0).astype(np.float32)
        self.log_limit = np.where(IS_QUALITY, 0, np.log1p(allowed)).astype(np.float32)

        self.resolution = np.zeros(allowed.shape)
        self.resolution[:, QUALITY] = QUALITY_RESOLUTION_OF_STRATUM
        self.resolution[SUITE, QUALITY] = QUALITY_RESOLUTION_OF_SUITE
        self.resolution[:, LATENCY] = P95_RESOLUTION
        self.resolution[:, RATIOS] = 0

        self.one_case_counts = (self.checked & (self.tolerance == 0))[:SUITE, QUALITY]
        self.one_case_counts[:, Measure.READ_ONLY_TOOLS] = False
        if policy.preset == "model-migration":
            self.one_case_counts[:, Measure.ANSWER] = False
