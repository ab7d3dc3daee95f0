"""Find what makes a turn unusual, and which turns are near-duplicates. The patterns know English only."""

import re
import zlib
from typing import Any, NamedTuple

from tracepin.model.chat import Message, text_of
from tracepin.model.trace import Trace, Turn
from tracepin.text import HAN_AND_KANA

REFUSAL = re.compile(
    r"\b(?:I(?: a|['’])m (?:not able|unable) to|I (?:can ?not|can['’]t|won['’]t)) "
    r"(?:help|assist|provide|comply|do that|share|process|proceed)",
    re.IGNORECASE,
)
PUSHBACK = re.compile(
    r"\b(?:(?:that|this|you)(?:['’]s|['’]re| is| are) (?:wrong|incorrect|not (?:right|correct|true|what))"
    r"|not what I|I (?:already|just) (?:said|told)|I said|(?:did|does)(?:n['’]t| not) (?:work|help)|try again)\b",
    re.IGNORECASE,
)
TOOL_ERROR = re.compile(r"""\s*(?:\w*(?:error|exception)\b|traceback\b|\{\s*["']error["']\s*:\s*["'{t])""", re.I)
WORD = re.compile(rf"[{HAN_AND_KANA}]|[\w@.-]*\w")
BAD_FEEDBACK = ("bad", "negative", "down", "thumbs_down", "thumbs-down", "dislike", "👎", "false", "0", "-1")
OPENING_CHARS, GIST_CHARS = 300, 2000


class Traits(NamedTuple):
    tool_depth: int
    refused: bool
    erred: bool  # a model call failed, or a tool reported an error
    repaired: bool  # the agent called a tool again after an error
    pushback: bool  # the user objects to the answer before
    bad_feedback: bool
    gist: int  # equal for near-duplicates


def traits_of(trace: Trace, turn: Turn) -> Traits:
    history, responses = turn.calls[0].request["messages"], turn.responses
    steps = turn.calls[-1].request["messages"][len(history) :]
    failures = [place for place, m in enumerate(steps) if m["role"] == "tool" and _reports_error(m)]
    later = [*steps[failures[0] :], *responses[-1:]] if failures else []
    asked = [text_of(message) for message in history if message["role"] == "user"] or [""]
    tools = [call["function"]["name"] for response in responses for call in response.get("tool_calls") or ()]
    return Traits(
        tool_depth=len(tools),
        refused=any(map(refuses, responses[-1:])),
        erred=turn.had_failed_call or bool(failures),
        repaired=any(message.get("tool_calls") for message in later),
        pushback=len(asked) > 1 and PUSHBACK.search(asked[-1], 0, OPENING_CHARS) is not None,
        bad_feedback=_has_bad_feedback(trace.metadata),
        gist=_gist([*asked[:1], *asked[-1:]], tools),
    )


def _reports_error(result: Message) -> bool:
    extras = result.get("x_anthropic")
    return bool(TOOL_ERROR.match(text_of(result)) or (isinstance(extras, dict) and extras.get("is_error")))


def refuses(answer: Message) -> bool:
    return bool(answer.get("refusal") or REFUSAL.search(text_of(answer), 0, OPENING_CHARS))


def _has_bad_feedback(metadata: dict[str, Any]) -> bool:
    return any(str(metadata[key]).lower() in BAD_FEEDBACK for key in ("feedback", "user_feedback") if key in metadata)


def _gist(questions: list[str], tools: list[str]) -> int:
    """Hash the tools called and the words of the first and latest question, ignoring ids, numbers, case and order."""
    words = {word for text in set(questions) for word in WORD.findall(text[-GIST_CHARS:].casefold()) if word.isalpha()}
    return zlib.crc32(" ".join([*sorted(words), *tools]).encode(errors="replace"))
