"""Turn replays' outcomes into the rows that the verdict works on."""

import math
from collections import defaultdict

from tracepin.checks.arguments import CallComparer
from tracepin.checks.tool_diff import diff_tools
from tracepin.checks.tool_rules import ToolRules
from tracepin.runs import Outcome
from tracepin.suites.cases import Reference, ToolSequence
from tracepin.verdict.measures import MEASURES, RECORDED, Measure
from tracepin.wire.chat import CHARACTERS_A_TOKEN

SAME_TOKENIZER_WITHIN = 1.05
NO_ROW = [math.nan] * MEASURES


class RowMaker:
    """Numbers each case's tool sequences as they come, so outcomes must always be given in the same order."""

    def __init__(self, rules: ToolRules, *, by_length: bool = False) -> None:
        self._by_length = by_length
        # Two departures are the same only if they are so both ways, whatever the recording allows.
        both_ways = rules if rules.match == "strict" else rules.model_copy(update={"match": "unordered"})
        self._comparer = CallComparer(both_ways, {})
        self._known: dict[tuple[int, bool], list[ToolSequence]] = defaultdict(list)

    def row(self, case: int, outcome: Outcome) -> list[float]:
        row = NO_ROW.copy()
        if outcome.unchecked is not None:
            return row
        row[Measure.ERRORS] = outcome.erred
        if outcome.erred:
            return row
        row[Measure.ANSWER] = math.nan if outcome.rank is None else outcome.rank
        row[Measure.ASSERTIONS] = math.nan if outcome.missed is None else bool(outcome.missed)
        blocking = None if outcome.only_read_only else outcome.departure
        if not outcome.had_no_tools:
            row[Measure.TOOLS] = self._number(case, blocking, read_only_too=False)
        if not outcome.had_no_tools and self._comparer.rules.read_only:
            row[Measure.READ_ONLY_TOOLS] = self._number(case, outcome.departure, read_only_too=True)
        row[Measure.LATENCY_P95] = row[Measure.LATENCY_P50] = _log(outcome.latency_ms)
        sizes: list[float | None] = [outcome.input_tokens, outcome.output_tokens]
        if self._by_length:
            sizes = [length and length / CHARACTERS_A_TOKEN for length in (outcome.input_length, outcome.output_length)]
        row[Measure.INPUT_TOKENS], row[Measure.OUTPUT_TOKENS] = map(_log, sizes)
        return row

    def _number(self, case: int, departure: ToolSequence | None, *, read_only_too: bool) -> int:
        if departure is None:
            return RECORDED
        known = self._known[case, read_only_too]
        for number, sequence in enumerate(known, RECORDED + 1):
            if diff_tools(sequence, departure, self._comparer, read_only_too=read_only_too) is None:
                return number
        known.append(departure)
        return RECORDED + len(known)


def tokenizers_differ(probes: list[Outcome]) -> bool:
    """Whether different models counted much the same request differently."""
    counted = [(p.served_model, p.input_tokens / p.input_length) for p in probes if p.input_tokens and p.input_length]
    return any(
        one != other and rate > SAME_TOKENIZER_WITHIN * lower for one, rate in counted for other, lower in counted
    )


def recorded_outcome(reference: Reference) -> Outcome:
    """The recording, as if it were a replay."""
    usage = reference.usage
    return Outcome(
        rank=None if reference.answer is None else 0,
        missed=[],
        latency_ms=reference.latency_ms,
        input_tokens=usage.input_tokens if usage else None,
        output_tokens=usage.output_tokens if usage else None,
    )


def _log(amount: float | None) -> float:
    return math.log(amount) if amount and amount > 0 else math.nan
