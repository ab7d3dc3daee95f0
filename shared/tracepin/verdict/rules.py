"""A policy as arrays, with an entry for each cell. A cell is one metric in one stratum or the whole suite."""

from collections.abc import Sequence

import numpy as np

from tracepin.model.metrics import Kind, Metric, metrics_of
from tracepin.model.policy import Policy

SUITE = -1  # Groups are numbered by stratum, and the suite comes last.
IS_AMOUNT = np.array([metric.is_amount for metric in Metric])
IS_BY_CASE = np.array([metric.is_by_case for metric in Metric])

ALPHA = 0.01  # This is the most that an unchanged candidate's chance of a regression can be.
MIN_PAIRS = 50
MIN_SPARE_REPLAYS, SPARE_REPLAYS_A_CASE, STRICT_SPARE_REPLAYS = 1500, 5, 20_000
TOLERATED_CHANGE, TOLERATED_RETRIES = 0.1, 0.05

# A pass that does not rule out this much harm is coarse.
QUALITY_RESOLUTION_OF_SUITE, QUALITY_RESOLUTION_OF_STRATUM, P95_RESOLUTION = 0.05, 0.25, 0.05


def usual_spare_replays(cases: int, *, strict: bool) -> int:
    """Give how many replays a gate may make beyond its screen, when no budget says otherwise."""
    return max(MIN_SPARE_REPLAYS, SPARE_REPLAYS_A_CASE * cases) + STRICT_SPARE_REPLAYS * strict


class Rules:
    def __init__(
        self,
        policy: Policy,
        strata: Sequence[str],
        *,
        early_stop: bool = False,
        alpha: float = ALPHA,
        min_pairs: int = MIN_PAIRS,
        spare_replays: int,
        is_sample: bool = False,
    ) -> None:
        """`spare_replays` is how many the gate may plan beyond its screen.

        A gate on a sample of the suite learns little from its screen, so it tries any harm to quality that it sees.
        """
        self.spare_replays, self.is_sample = spare_replays, is_sample
        self.early_stop, self.strict, self.alpha, self.min_pairs = early_stop, policy.strict, alpha, min_pairs
        self.repeats, self.thresholds = policy.repeats, policy.no_baseline
        self.one_case_blocks = policy.preset == "prompt-edit"
        actions = np.array([policy.action(metric.signal) for metric in Metric])
        self.checked, self.blocks = actions != "off", actions == "block"
        self.checked[Metric.MUST] = False  # It needs no statistics; see `musts.py`.

        allowed = np.array([[policy.tolerance(m.signal, group) for m in Metric] for group in (*strata, None)])
        self.log_limit = np.where(IS_AMOUNT, np.log1p(allowed), 0).astype(np.float32)
        self.user_tolerance = np.where(IS_AMOUNT, 0, allowed).astype(np.float32)
        least = np.zeros(len(Metric), np.float32)
        least[metrics_of(Kind.RATE)] = TOLERATED_RETRIES
        least[metrics_of(Kind.CHANGE)] = 0 if self.one_case_blocks else TOLERATED_CHANGE
        self.tolerance = np.maximum(self.user_tolerance, least)

        # The other metrics of a signal say how coarse its pass is, so these have no resolution.
        self.resolution = np.full(allowed.shape, np.inf)
        self.resolution[:, metrics_of(Kind.QUALITY)] = QUALITY_RESOLUTION_OF_STRATUM
        self.resolution[SUITE, metrics_of(Kind.QUALITY)] = QUALITY_RESOLUTION_OF_SUITE
        self.resolution[:, metrics_of(Kind.TAIL)] = P95_RESOLUTION
        self.resolution[:, metrics_of(Kind.MEDIAN)] = 0
