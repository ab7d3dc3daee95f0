"""What this process has put in a provider's prompt cache, so that each prefix is written once and then read."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from tracepin.apis.caching.forecast import MIN_CACHED_TOKENS
from tracepin.apis.caching.marks import Prefix

LIFE_S = 270  # a little under the shortest that a vendor promises
MAX_WAIT_S = 60
MAX_REMEMBERED = 50_000


class CacheUse(NamedTuple):
    """What one call does with the cache."""

    writes_instructions: bool = False  # Other cases share them.
    reads_history: bool = False
    writes_history: bool = False  # A later call begins with it.
    is_question: bool = False  # It is the judge's, as `in_parts` splits it.


def to_write(prefixes: Sequence[Prefix], use: CacheUse) -> list[Prefix]:
    """Choose the prefixes that later calls will read, from the shortest."""
    ends = {prefix.block.section: prefix for prefix in prefixes}
    common, instructions, history = ends.get("tools"), ends.get("instructions"), ends.get("history")
    if use.is_question:  # It opens with the judge's instructions, quotes the app's, and ends with the two sides.
        quoted = [prefix for prefix in prefixes if prefix.block.section == "history"][:-1]
        common, instructions, history = instructions, next(iter(quoted), None), next(reversed(quoted), None)
    wanted = (common, use.writes_instructions and instructions, use.writes_history and history)
    return [prefix for prefix in wanted if prefix]


class PromptCache:
    def __init__(self) -> None:
        self._used_at: dict[tuple[str, int], float] = {}  # by model and prefix, the oldest first
        self._being_written: dict[tuple[str, int], asyncio.Event] = {}

    def longest_cached(self, model: str, prefixes: Sequence[Prefix]) -> Prefix | None:
        """Find the longest of these prefixes that is in the cache, or on its way there."""
        oldest = time.monotonic() - LIFE_S
        for prefix in prefixes[::-1]:
            if (model, prefix.key) in self._being_written or self._used_at.get((model, prefix.key), oldest) > oldest:
                return prefix
        return None

    def lacks_much_of(self, model: str, prefixes: Sequence[Prefix]) -> bool:
        """Say whether enough of a prompt is uncached to change how long its call takes."""
        cached = self.longest_cached(model, prefixes)
        return bool(prefixes) and prefixes[-1].tokens - (cached.tokens if cached else 0) >= MIN_CACHED_TOKENS

    @asynccontextmanager
    async def marks(self, model: str, prefixes: Sequence[Prefix], use: CacheUse) -> AsyncIterator[list[Prefix]]:
        """Give the prefixes for a call to mark, the most useful first. Make the call inside this context.

        Calls that are sent together all miss, so this first waits for any call that is writing what this one can read.
        """
        written = to_write(prefixes, use)
        cached = self.longest_cached(model, prefixes if use.reads_history else written)
        earlier = self._being_written.get((model, cached.key)) if cached else None
        worth_a_wait = (cached.tokens if cached else 0) + MIN_CACHED_TOKENS
        awaited = [(model, prefix.key) for prefix in written if prefix.tokens >= worth_a_wait]
        done = asyncio.Event()
        self._being_written |= dict.fromkeys(awaited, done)
        try:
            if earlier:
                with suppress(TimeoutError):
                    await asyncio.wait_for(earlier.wait(), MAX_WAIT_S)
            marks = sorted([*written, cached] if cached else written, key=lambda prefix: -prefix.tokens)
            sent_at = time.monotonic()
            yield marks
            self._remember(model, marks, sent_at)
        finally:
            done.set()
            for key in awaited:
                self._being_written.pop(key, None)

    def _remember(self, model: str, prefixes: list[Prefix], sent_at: float) -> None:
        for prefix in prefixes:
            self._used_at.pop((model, prefix.key), None)
            self._used_at[model, prefix.key] = sent_at
        while len(self._used_at) > MAX_REMEMBERED:
            del self._used_at[next(iter(self._used_at))]
