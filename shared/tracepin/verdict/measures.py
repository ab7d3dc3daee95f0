"""The numbers that stand for a replay.

A replay is one row, with a column for each measure and NaN where it has none. Sets of replays stack such rows.
"""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracepin.policy import Signal

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


class Measure(IntEnum):
    ANSWER = 0  # the rank against the reference: -1 better, 0 equivalent, 1 worse or different
    TOOLS = 1  # which tool sequence it made: RECORDED, or a number for each other sequence of its case
    READ_ONLY_TOOLS = 2  # the same with read-only tools counted, where the policy keeps them out of TOOLS
    ASSERTIONS = 3  # 1 if a `should` failed
    ERRORS = 4  # 1 if it erred; every replay that took place has this column
    LATENCY_P95 = 5  # these two hold the logarithm of the same time, and are scored differently
    LATENCY_P50 = 6
    INPUT_TOKENS = 7  # logarithms too
    OUTPUT_TOKENS = 8


MEASURES = len(Measure)
QUALITY = slice(Measure.ANSWER, Measure.LATENCY_P95)
SEQUENCES = slice(Measure.TOOLS, Measure.ASSERTIONS)
LATENCY = slice(Measure.LATENCY_P95, Measure.INPUT_TOKENS)
RATIOS = slice(Measure.LATENCY_P50, MEASURES)
IS_QUALITY = np.arange(MEASURES) < QUALITY.stop

RECORDED = 0
SUITE = -1  # groups are numbered by stratum, and the suite comes last

SIGNAL_OF: dict[Measure, Signal] = {
    Measure.ANSWER: "answer",
    Measure.TOOLS: "tools",
    Measure.READ_ONLY_TOOLS: "tools",
    Measure.ASSERTIONS: "assertions",
    Measure.ERRORS: "errors",
    Measure.LATENCY_P95: "latency",
    Measure.LATENCY_P50: "latency",
    Measure.INPUT_TOKENS: "tokens",
    Measure.OUTPUT_TOKENS: "tokens",
}
TWIN = {  # the other measure of the same signal
    Measure.LATENCY_P95: Measure.LATENCY_P50,
    Measure.LATENCY_P50: Measure.LATENCY_P95,
    Measure.INPUT_TOKENS: Measure.OUTPUT_TOKENS,
    Measure.OUTPUT_TOKENS: Measure.INPUT_TOKENS,
}


def no_replays(*shape: int) -> Floats:
    return np.full((*shape, MEASURES), np.nan, np.float32)


def took_place(replays: Floats) -> Bools:
    return ~np.isnan(replays[..., Measure.ERRORS])
