"""Chooses which of a case's replays to show as evidence."""

from collections.abc import Sequence

from tracepin.model.chat import CHARACTERS_A_TOKEN
from tracepin.model.metrics import Metric
from tracepin.model.replay import Replay
from tracepin.model.run import BASELINE
from tracepin.verdict.rows import ranks_and_changes

UNMEASURED = -3  # It is below any measured replay.


def badness(replay: Replay, metric: Metric) -> float:
    """Rate how bad a replay is on a metric's whole signal. For time and tokens, give the amount itself."""
    outcome = replay.outcome
    if metric.signal == "errors":
        return 2 * outcome.erred + outcome.retried_share
    if metric.signal == "assertions":
        ignores_an_intent = any(ruling and not ruling.follows for ruling in outcome.intents)
        return 2 * bool(outcome.failed_must or ignores_an_intent) + bool(outcome.failed_should)
    if outcome.erred or outcome.unchecked:
        return UNMEASURED
    if metric.signal == "latency":
        return outcome.latency_ms or 0
    if metric in (Metric.INPUT_TOKENS, Metric.TOTAL_INPUT_TOKENS):
        return outcome.input_tokens or (outcome.input_length or 0) / CHARACTERS_A_TOKEN
    if metric.signal == "tokens":
        return outcome.output_tokens or (outcome.output_length or 0) / CHARACTERS_A_TOKEN
    rank, change = ranks_and_changes(outcome)[metric.signal]
    if rank is None and change is None:
        return UNMEASURED
    # A ruling against the baseline's own replay is the evidence, so it goes before one against the recording.
    return (2 * (rank or 0) + min(1, change or 0)) * (1.25 if outcome.pair else 1)


def partner(stored: Sequence[Replay], replay: Replay) -> Replay | None:
    """Find the baseline's replay in the same pair, or else its first."""
    baselines = [each for each in stored if each.arm == BASELINE]
    return min(baselines, key=lambda each: (each.round, each.slot) != (replay.round, replay.slot), default=None)


def clearest(stored: Sequence[Replay], arm: int, metric: Metric) -> Replay:
    """Find the arm's worst replay on a metric. Among equals, take the one whose paired baseline did best."""
    paired = {(each.round, each.slot): badness(each, metric) for each in stored if each.arm == BASELINE}
    of_arm = (each for each in stored if each.arm == arm)
    return max(of_arm, key=lambda each: (badness(each, metric), -paired.get((each.round, each.slot), float("inf"))))
