"""Which of a case's replays to show."""

from collections.abc import Sequence

from tracepin.runs import BASELINE, Replay
from tracepin.verdict.measures import IS_QUALITY, Measure

AMOUNTS = {
    Measure.LATENCY_P50: "latency_ms",
    Measure.LATENCY_P95: "latency_ms",
    Measure.INPUT_TOKENS: "input_tokens",
    Measure.OUTPUT_TOKENS: "output_tokens",
}
UNMEASURED = -2


def badness(replay: Replay, measure: Measure) -> float:
    outcome = replay.outcome
    if measure == Measure.ERRORS:
        return outcome.erred
    if measure == Measure.ASSERTIONS:
        return 2 * bool(outcome.broken) + bool(outcome.missed)
    if outcome.erred or outcome.unchecked:
        return UNMEASURED
    if measure == Measure.ANSWER:
        return UNMEASURED if outcome.rank is None else outcome.rank
    if IS_QUALITY[measure]:
        return (outcome.departure is not None) + (outcome.departure is not None and not outcome.only_read_only)
    return getattr(outcome, AMOUNTS[measure]) or 0


def partner(stored: Sequence[Replay], replay: Replay) -> Replay | None:
    """The baseline's replay in the same pair, or else its first."""
    own = [each for each in stored if each.arm == BASELINE]
    return min(own, key=lambda each: (each.round, each.slot) != (replay.round, replay.slot), default=None)


def clearest(stored: Sequence[Replay], arm: int, measure: Measure) -> Replay:
    """The arm's worst on a measure; among equals, one whose pair shows the baseline at its best."""
    paired = {(each.round, each.slot): badness(each, measure) for each in stored if each.arm == BASELINE}
    own = (each for each in stored if each.arm == arm)
    return max(own, key=lambda each: (badness(each, measure), -paired.get((each.round, each.slot), float("inf"))))
