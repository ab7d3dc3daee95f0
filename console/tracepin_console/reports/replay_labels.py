"""The few words that sum up a replay. It is called fine only if all that it gave was checked."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tracepin.model.judge import Judgement
from tracepin.model.replay import Replay
from tracepin.model.run import BASELINE
from tracepin.verdict.rows import ranks_and_changes

Tone = Literal["regression", "changed", "unchecked", "better", "pass", "same"]
TONES: dict[str, Tone] = {"worse": "regression", "better": "better", "different": "changed", "undecided": "unchecked"}


class Label(NamedTuple):
    words: str
    tone: Tone


NOT_JUDGED = Label("answer not judged", "unchecked")


def labels_of(replay: Replay, *, is_written: bool) -> list[Label]:
    """Sum up a replay. A written case has only assertions, so no judgement of its answer is missing."""
    if replay.outcome.unchecked:
        return [Label("not replayed", "unchecked")]
    if replay.outcome.erred:
        return [Label("error", "regression")]
    labels = [*_of_tools(replay), *_of_assertions(replay), *(() if is_written else _of_answer(replay))]
    return labels or [Label("fine", "pass")]


def _of_tools(replay: Replay) -> Iterator[Label]:
    rank, change = ranks_and_changes(replay.outcome)["tools"]
    if ruled := _ruled("tools", replay.evidence.tools_judgement, rank):
        yield ruled
    elif replay.outcome.differing_calls is not None or (change or 0) > 0:
        yield Label("different tools", "changed")
    if replay.outcome.stopped:
        yield Label("stopped", "unchecked")


def _of_assertions(replay: Replay) -> Iterator[Label]:
    if any(each.found is not None for each in replay.evidence.assertions):
        yield Label("failed assertion", "regression")
    if replay.outcome.unasserted:
        yield Label("assertion not checked", "unchecked")


def _of_answer(replay: Replay) -> Iterator[Label]:
    outcome, evidence = replay.outcome, replay.evidence
    rank, change = ranks_and_changes(outcome)["answer"]
    ruled = _ruled("answer", evidence.judgement, rank)
    if ruled and ruled.tone != "same":
        yield ruled
    elif (change or 0) > 0:
        yield Label("different answer", "changed")
    elif outcome.pair and replay.arm == BASELINE:  # In a pair, only the candidate is ruled on.
        yield Label("the pair's reference", "same")
    elif ruled is None and evidence.answer is not None and not _is_compared(replay):
        yield NOT_JUDGED


def _is_compared(replay: Replay) -> bool:
    """Say whether an answer was ruled on, or needed no ruling because it was the same as the other."""
    outcome = replay.outcome
    if outcome.pair is None:
        return outcome.rank is not None or outcome.answer_change == 0
    # A recorded turn with no pair has a rank from its user's feedback alone, and so no change.
    return None not in (outcome.pair.answer, outcome.pair.answer_changed)


def _ruled(part: str, judgement: Judgement | None, rank: float | None) -> Label | None:
    outcome = judgement.outcome if judgement else {1: "worse", -1: "better"}.get(int(rank or 0))
    return Label(f"{outcome} {part}", TONES.get(outcome, "same")) if outcome else None
