"""A replay as a row of numbers, which is the form that the verdict works on.

A row has a column for each metric, and NaN where that was not measured:

- Answers and tool calls have a rank, which is -1 for better and 1 for worse, and beside it the size of any change.
- `should` assertions have one bit for each rule that was missed, so that no rule can hide another.
- Time and tokens are logarithms.
"""

import math
from collections import defaultdict
from enum import IntFlag, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracepin.model.case import Reference
from tracepin.model.chat import CHARACTERS_A_TOKEN
from tracepin.model.metrics import Metric
from tracepin.model.replay import Outcome

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

METRICS = len(Metric)
# The lengths stand in for tokens that were not counted.
INPUT_LENGTH, OUTPUT_LENGTH, MARKS, COLUMNS = range(METRICS, METRICS + 4)
RULE_BITS = 24  # A 32-bit float holds so many exactly. A case's further missed rules share them.
SAME_TOKENIZER_WITHIN = 1.05


class Mark(IntFlag):
    """The bits of the MARKS column."""

    NEEDS_NO_ANSWER = auto()
    NEEDS_NO_TOOLS = auto()
    UNFINISHED = auto()  # It erred, or was stopped at a call with no recorded result.
    SKIPPED_ASSERTIONS = auto()
    NEEDS_PAIR = auto()
    CRITICAL = auto()
    UNDECIDED = auto()
    INTENDED_CALLS = auto()  # An intended change altered its calls, so its time and tokens do not compare.
    INTENDED_ANSWER = auto()


def no_replays(*shape: int) -> Floats:
    return np.full((*shape, COLUMNS), np.nan, np.float32)


def was_replayed(rows: Floats) -> Bools:
    return ~np.isnan(rows[..., Metric.ERRORS])


def bits(rows: Floats, column: int) -> Ints:
    values = rows[..., column]
    return np.where(np.isnan(values), 0, values).astype(np.int32)


def only_rules(rows: Floats, rules: Ints) -> Floats:
    """Copy the rows, keeping in each only the missed rule with the given bit. A bit of 0 keeps them all."""
    rows = rows.copy()
    kept = bits(rows, Metric.ASSERTIONS) & np.where(rules, rules, -1)
    rows[:, Metric.ASSERTIONS] = np.where(np.isnan(rows[:, Metric.ASSERTIONS]), np.nan, kept)
    return rows


def is_marked(rows: Floats, mark: Mark) -> Bools:
    return np.asarray(bits(rows, MARKS) & int(mark) > 0)


class RowMaker:
    """Turns outcomes into rows. It numbers missed rules as they come, so always give outcomes in the same order."""

    def __init__(self, *, by_length: bool = False) -> None:
        """Set `by_length` to measure text length in place of tokens, for models that count tokens differently."""
        self._by_length = by_length
        self._numbers: dict[str, int] = {}
        self._bits: dict[int, dict[str, int]] = defaultdict(dict)

    def row(self, case: int, outcome: Outcome) -> list[float]:
        row = [math.nan] * COLUMNS
        if outcome.unchecked is not None:
            return row
        row[Metric.ERRORS], row[Metric.FAILED_ATTEMPTS] = outcome.erred, outcome.retried_share
        row[Metric.MUST] = _number(None if outcome.failed_must is None else bool(outcome.failed_must))
        row[MARKS] = _marks(outcome)
        compared = ranks_and_changes(outcome)
        row[Metric.ANSWER], row[Metric.ANSWER_CHANGED] = map(_number, compared["answer"])
        row[Metric.TOOLS], row[Metric.TOOLS_CHANGED] = map(_number, compared["tools"])
        if outcome.recorded_length:
            row[OUTPUT_LENGTH] = _log(outcome.recorded_length / CHARACTERS_A_TOKEN)
        if outcome.erred:
            return row
        if outcome.failed_should is not None and not outcome.unasserted:
            row[Metric.ASSERTIONS] = sum({self._bit(case, rule) for rule in outcome.failed_should})
        if outcome.stopped or outcome.took_intended_steps:
            return row
        row[Metric.LATENCY_P95] = row[Metric.LATENCY_P50] = _log(outcome.latency_ms)
        input_size = (outcome.input_length or 0) / CHARACTERS_A_TOKEN
        output_size = (outcome.output_length or 0) / CHARACTERS_A_TOKEN
        row[INPUT_LENGTH], row[OUTPUT_LENGTH] = _log(input_size), _log(output_size - outcome.reasoning_tokens)
        tokens = (input_size, output_size) if self._by_length else (outcome.input_tokens, outcome.output_tokens)
        row[Metric.INPUT_TOKENS] = row[Metric.TOTAL_INPUT_TOKENS] = _log(tokens[0])
        row[Metric.OUTPUT_TOKENS] = row[Metric.TOTAL_OUTPUT_TOKENS] = _log(tokens[1])
        return row

    def _bit(self, case: int, rule: str) -> int:
        """Give a rule the same bit in every case, unless another of that case's rules has it already."""
        bit_of = self._bits[case]
        if rule not in bit_of:
            number = self._numbers.setdefault(rule, len(self._numbers))
            choices = [1 << (number + step) % RULE_BITS for step in range(RULE_BITS)]
            bit_of[rule] = next((bit for bit in choices if bit not in bit_of.values()), choices[0])
        return bit_of[rule]


def ranks_and_changes(outcome: Outcome) -> dict[str, tuple[float | None, ...]]:
    """Give the rank and the change of the answer and of the tool calls. What was not compared is None."""
    answer: tuple[float | None, ...] = None, None
    tools: tuple[float | None, ...] = None, None
    if pair := outcome.pair:
        answer, tools = (pair.answer, pair.answer_changed), (pair.tools, pair.tools_changed)
    elif not outcome.erred:
        tools = (0, 0) if outcome.differing_calls is None else (outcome.tools_rank, outcome.tools_change)
        if outcome.rank is None:
            answer = None, outcome.answer_change
        else:
            answer = (0, outcome.answer_change) if outcome.answer_change else (outcome.rank, 0)
    return {"answer": answer, "tools": (None, None) if outcome.had_no_tools else tools}


def _marks(outcome: Outcome) -> int:
    in_order_of_bits = (
        outcome.had_no_answer,
        outcome.had_no_tools,
        outcome.erred or outcome.stopped,
        outcome.skipped_assertions,
        outcome.needs_pair,
        outcome.pair and outcome.pair.is_critical,
        outcome.undecided,
        outcome.took_intended_steps,
        outcome.gave_intended_answer,
    )
    return sum(1 << bit for bit, is_set in enumerate(in_order_of_bits) if is_set)


def tokenizers_differ(probes: list[Outcome]) -> bool:
    """Say whether the probed models gave different token counts for much the same request."""
    counted = [(p.served_model, p.input_tokens / p.input_length) for p in probes if p.input_tokens and p.input_length]
    return any(
        one != other and rate > SAME_TOKENIZER_WITHIN * lower for one, rate in counted for other, lower in counted
    )


def recorded_outcome(reference: Reference, *, is_of_agent: bool) -> Outcome:
    """Give the recording as an outcome. An agent's has no output length, since its model did not write that output."""
    usage = reference.usage
    return Outcome(
        rank=None if reference.answer is None else 0,
        failed_should=[],
        latency_ms=reference.latency_ms,
        input_tokens=usage.input_tokens if usage else None,
        output_tokens=usage.output_tokens if usage else None,
        output_length=None if is_of_agent else reference.output_length,
    )


def _number(value: float | None) -> float:
    return math.nan if value is None else value


def _log(amount: float | None) -> float:
    return math.log(amount) if amount and amount > 0 else math.nan
