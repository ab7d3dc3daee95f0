"""Choose how a model is asked for caching."""

import re
from functools import lru_cache
from urllib.parse import urlsplit

from tracepin.apis.caching.marks import (
    Automatic,
    Breakpoints,
    CacheControl,
    CacheControlInChat,
    CachePoints,
    CacheStyle,
)

OPENAI_APIS = ("openai-chat", "openai-responses")
OPENAI_HOST = re.compile(r"(^|\.)(api\.openai\.com|openai\.azure\.com)$")
OPENROUTER_HOST = re.compile(r"(^|\.)openrouter\.ai$")
GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)")
FIRST_WITH_BREAKPOINTS = (5, 6)


@lru_cache(maxsize=256)
def cache_style(api: str, base_url: str, model: str, wanted: bool | None) -> CacheStyle | None:
    """Give a model's style, or None if it is not known to cache. `wanted` is the provider's `prompt_caching`."""
    host, is_claude = urlsplit(base_url).hostname or "", "claude" in model.lower()
    if wanted is False:
        return None
    if api == "anthropic":
        return CacheControl()
    if api == "bedrock-converse":
        return CachePoints() if wanted or is_claude else None
    if api == "openai-chat" and is_claude:
        return CacheControlInChat() if wanted or OPENROUTER_HOST.search(host) else None
    if api not in OPENAI_APIS or not (wanted or OPENAI_HOST.search(host)):
        return None
    if version := GPT_VERSION.search(model):
        has_breakpoints = (int(version[1]), int(version[2] or 0)) >= FIRST_WITH_BREAKPOINTS
    else:
        has_breakpoints = bool(wanted)
    return Breakpoints() if has_breakpoints else Automatic()
