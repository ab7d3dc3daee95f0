"""Give a kind to the gaps that version 0.1.0 stored and exported, which were sentences alone.

The table is a frozen copy of that version's wording. Never edit it, even when a sentence in `GapKind` changes.
"""

from tracepin.model.gaps import GapKind, split_gap

RELEASED_SENTENCES = {
    GapKind.NO_HISTORY: "the history is missing",
    GapKind.NO_RESPONSE: "the response is missing",
    GapKind.CUT_HISTORY: "the history is cut short",
    GapKind.CUT_RESPONSE: "the response is cut short",
    GapKind.CUT_LOGGED_RESPONSE: "the response was logged cut short",
    GapKind.CUT_TOOLS: "the tool definitions are cut short",
    GapKind.RESULT_WITHOUT_CALL: "a tool result matches no call",
    GapKind.CALL_WITHOUT_RESULT: "a tool call has no result",
    GapKind.UNDEFINED_TOOL: "the tool {} is called but not defined",
    GapKind.TOOL_WITHOUT_PARAMETERS: "the tool {} is defined without its parameters",
    GapKind.LOST_ATTACHMENT: "an attachment in the history was not recorded",
    GapKind.PROVIDER_HISTORY: "the history is kept by the provider ({}), and was not recorded",
    GapKind.PROVIDER_PROMPT: "the prompt is kept by the provider, and was not recorded",
    GapKind.PROVIDER_TOOL: "the tool {} is built into the provider, and has no definition",
    GapKind.PROVIDER_CONTENT: "a message holds a file or other content that only its provider can read",
}


def with_kind(gap: str) -> str:
    """Add the kind to a gap that version 0.1.0 wrote, and give any other gap back as it is."""
    for kind, template in RELEASED_SENTENCES.items():
        if _name_in(gap, template) is not None:
            return f"{kind.name}: {gap}"
    return gap


def as_released(gap: str) -> str:
    """Give a gap as version 0.1.0 wrote it, for digests that must match the ones that it stored."""
    kind, sentence = split_gap(gap)
    if kind in RELEASED_SENTENCES and (name := _name_in(sentence, kind.value)) is not None:
        return RELEASED_SENTENCES[kind].format(name)
    return sentence


def _name_in(sentence: str, template: str) -> str | None:
    start, _, end = template.partition("{}")
    if sentence.startswith(start) and sentence.endswith(end):
        return sentence.removeprefix(start).removesuffix(end)
    return None
