"""Predict how input tokens are billed where prompts are marked for caching."""

from collections.abc import Sequence
from typing import NamedTuple

MIN_CACHED_TOKENS = 1024  # Most models cache no shorter prefix, and a smaller saving is not worth a wait or a call.


class InputSplit(NamedTuple):
    uncached: float
    written: float
    read: float
    warm_up_calls: int = 0


def replay_input(
    shared: float, calls: Sequence[float], *, is_paired: bool = False, is_warm: bool = False
) -> InputSplit:
    """Split the input of one replay, whose calls send `calls` tokens each.

    `shared` counts the tools and instructions that other cases have cached. `is_paired` says that the job has both
    arms, and `is_warm` that a replay on this arm has just cached the case's history.
    """
    cached = calls[0] if is_warm else shared
    cached = cached if cached >= MIN_CACHED_TOKENS else 0
    warms_up = is_paired and len(calls) > 1 and calls[0] - cached >= MIN_CACHED_TOKENS
    sent = [calls[0], *calls] if warms_up else calls
    written = read = 0.0
    for number, tokens in enumerate(sent, 1):
        read += min(cached, tokens)
        if number < len(sent) and tokens >= max(cached, MIN_CACHED_TOKENS):
            written, cached = written + tokens - cached, tokens
    return InputSplit(sum(sent) - written - read, written, read, int(warms_up))


def judgement_input(shared: float, conversation: float, whole: float, *, questions: int = 1) -> InputSplit:
    """Split the input of all the `questions` that are asked about one case in a row, of `whole` tokens each.

    `shared` reaches to the end of the app's system prompt, and `conversation` to where the two sides begin.
    """
    shared = shared if shared >= MIN_CACHED_TOKENS else 0
    if questions == 1 or conversation < MIN_CACHED_TOKENS:
        return InputSplit(questions * (whole - shared), 0, questions * shared)
    read = shared + (questions - 1) * conversation
    return InputSplit(questions * (whole - conversation), conversation - shared, read)
