"""Recognise what loggers write in the place of content that they withhold or cut short."""

import re

from tracepin.model.gaps import GapKind

LONGEST_PLACEHOLDER = 200
# Each is a whole value. They come from LiteLLM, Koog, OpenInference, Langfuse, Logfire, Datadog, Sentry and ADK.
PLACEHOLDER = re.compile(
    r"redacted[-_ ]by[-_ ]\w+|HIDDEN:(non-)?empty|(?-i:REDACTED)|\*{5,}|\*+REDACTED\*+"
    r"|(\[|<|__)\s*((content|message|input|output|prompt|response|text|fully)[ _])?"
    r"(redacted|masked|hidden|omitted|elided|filtered|scrubbed|truncated|not (recorded|captured|serializable)"
    r"|blob substitute|this value has been dropped)"
    r"(_\w+|(:| (due|by|because|for privacy)\b)[^\]>\n]*)?(\]|>|__)",
    re.IGNORECASE,
)
# Only a logger writes these, so they count wherever they stand.
CUT_MARKS = (b"(litellm_truncated", b"truncated by litellm", b"truncated by logfire")
MEDIA_MARKS = (b"@@@langfuseMedia:", b"[base64_data truncated", b"mlflow-attachment://")
CUT_ENDING = re.compile(
    r"([\[(<][^\[\]()<>\n]{0,30}truncated[^\])>\n]{0,40}[\])>]|(\.\.\.|…) ?truncated)[.…\s]*\Z", re.IGNORECASE
)
# Python's rendering of an SDK's object, which a logger writes as text when it does not know the object's type.
SDK_OBJECT = re.compile(
    r"\[?(Response(Function|Output|Reasoning|Custom|Computer|CodeInterpreter|FileSearch)\w+|ChatCompletion\w*"
    r"|(Text|ToolUse|Thinking)Block|(AI|Chat)Message)\(\w+=.*\)\]?"
)


def is_placeholder(text: str) -> bool:
    return len(text) <= LONGEST_PLACEHOLDER and bool(PLACEHOLDER.fullmatch(text.strip()))


def ends_with_cut_mark(text: str) -> bool:
    ending = text[-100:]
    return "truncated" in ending.lower() and bool(CUT_ENDING.search(ending))


def marked_loss(data: bytes, cut: GapKind) -> GapKind | None:
    """Give the kind of loss that a logger marked somewhere in some JSON. `cut` is the kind to give for cut text."""
    if any(mark in data for mark in MEDIA_MARKS):
        return GapKind.LOST_ATTACHMENT
    return cut if any(mark in data for mark in CUT_MARKS) else None
