"""Tell from a reply's token count that the server cut the prompt to fit its context, as Ollama does in silence."""

import re

from tracepin.model.chat import RESPONSES_EXTRAS, Reply, Request, text_of

WORD = re.compile(r"\w+")
MIN_CUT_TOKENS = 500  # No context is so small that a cut leaves fewer, so such a count is merely wrong.
MAX_BYTES_A_TOKEN = 5  # Ordinary text has fewer.
# Ollama cuts a prompt to its context's size or to half of it, give or take the few tokens that it always keeps.
CUT_SIZES = frozenset(2**power + kept for power in range(11, 21) for kept in range(-1, 4))
REMEDY = "give the model a larger context, with OLLAMA_CONTEXT_LENGTH on Ollama"


def has_size_of_a_cut(reply: Reply) -> bool:
    """Say whether a server that truncates counted just as many tokens as a cut leaves. That may be by chance."""
    return reply.server_truncates and reply.usage is not None and reply.usage.input_tokens in CUT_SIZES


def was_truncated(request: Request, reply: Reply, input_bytes: int) -> bool:
    """Say whether the server counted too few tokens to have read the whole request."""
    usage = reply.usage
    if usage is None or not MIN_CUT_TOKENS <= usage.input_tokens < input_bytes / MAX_BYTES_A_TOKEN:
        return False
    if usage.cached_tokens > usage.input_tokens or _asks_for_truncation(request):
        return False
    texts = [text_of(message) for message in request["messages"]]
    text_bytes = sum(len(text.encode(errors="replace")) for text in texts)
    if has_size_of_a_cut(reply) and text_bytes > MAX_BYTES_A_TOKEN * usage.input_tokens:
        return True
    return sum(len(WORD.findall(text)) for text in texts) > usage.input_tokens  # Each word takes a token at least.


def _asks_for_truncation(request: Request) -> bool:
    return bool(request.get("transforms")) or request.get(RESPONSES_EXTRAS, {}).get("truncation") == "auto"
