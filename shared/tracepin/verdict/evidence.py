"""Chooses which of a case's replays to show as evidence."""

import math
from collections import Counter
from collections.abc import Sequence

from tracepin.model.chat import CHARACTERS_A_TOKEN
from tracepin.model.metrics import Metric
from tracepin.model.replay import Difference, Replay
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


def clearest(stored: Sequence[Replay], arm: int, metric: Metric, direction: int = 1) -> Replay:
    """Find the arm's worst replay on a metric, or its best if `direction` is -1.

    Among equals, take one with the commonest tools, since a rare extra call would distract from the fault. Then take
    the one whose paired baseline is furthest the other way.
    """

    def score(replay: Replay, sign: int) -> float:
        rating = badness(replay, metric)
        return -math.inf if rating == UNMEASURED or replay.outcome.unchecked else sign * rating

    paired = {(each.round, each.slot): score(each, -direction) for each in stored if each.arm == BASELINE}
    of_arm = [each for each in stored if each.arm == arm]
    counts = Counter(map(_tool_names, of_arm))

    def clarity(replay: Replay) -> tuple[float, int, float]:
        return score(replay, direction), counts[_tool_names(replay)], paired.get((replay.round, replay.slot), -math.inf)

    return max(of_arm, key=clarity)


def _tool_names(replay: Replay) -> tuple[str, ...]:
    return tuple(call.name for batch in replay.evidence.tools for call in batch)


def metric_for(signal: str, stored: Sequence[Replay], arm: int) -> Metric:
    """Give the metric that shows a signal. For tokens it is the input or the output, whichever grew more."""
    if signal != "tokens":
        return next(metric for metric in Metric if metric.signal == signal)

    def growth(metric: Metric) -> float:
        new, old = ([badness(each, metric) for each in stored if each.arm == side] for side in (arm, BASELINE))
        return max(new) / max([1, *old])

    return max(Metric.OUTPUT_TOKENS, Metric.INPUT_TOKENS, key=growth)


def has_part(replay: Replay, part: str) -> bool:
    """Say whether a replay has an `answer`, or `tools`, that could be compared."""
    if replay.outcome.unchecked or replay.outcome.erred:
        return False
    return part == "tools" or replay.evidence.answer is not None


def is_against_baseline(replay: Replay, baseline: Replay | None, part: str) -> bool:
    """Say whether a part of a replay was compared with its pair's baseline. If that broke off, the recording served."""
    return replay.outcome.pair is not None and baseline is not None and has_part(baseline, part)


def first_difference(replay: Replay) -> Difference | None:
    """Give how a replay's calls differ from the recording. What an error kept it from calling is no difference."""
    difference = replay.evidence.difference
    if difference and replay.outcome.erred and difference.step > len(replay.evidence.tools):
        return None
    return difference
