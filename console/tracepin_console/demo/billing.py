"""How the simulated provider caches and bills. It shares no code with the marks and prices that it checks."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tracepin import codec

MAX_MARKS = 4
ANTHROPIC_LOOK_BACK = 20  # blocks
ANTHROPIC_LIFE_S, OPENAI_LIFE_S = 300, 1800
AUTOMATIC_STEP_TOKENS, PIECE_CHARACTERS = 128, 1024
MARK_KEYS = ("cache_control", "prompt_cache_breakpoint")


@dataclass
class Tariff:
    """A model's dollars for a million tokens, and its rules."""

    input: float = 3
    output: float = 15
    cached_input: float = 0.3
    cache_write: float = 3.75
    min_cached_tokens: int = 1024
    has_breakpoints: bool = False  # On OpenAI's APIs it caches as gpt-5.6 does, and not as earlier models do.
    has_flex: bool = False


class Bill:
    """One request as a vendor sees it: the prefixes that it may read, and those that it leaves in the cache."""

    def __init__(self, api: str, body: dict[str, Any], length: int, tariff: Tariff, bytes_a_token: int) -> None:
        self.model, self.tariff = body["model"], tariff
        self.service_tier = "flex" if body.get("service_tier") == "flex" else "default"
        self.read_tokens = self.written_tokens = 0
        self.life_s = ANTHROPIC_LIFE_S if api == "anthropic" else OPENAI_LIFE_S
        self.is_automatic = api != "anthropic" and not tariff.has_breakpoints

        prefixes: list[tuple[int, int]] = []  # the key and the tokens of each
        marks, key, total = [], hash(self.model), 0
        for block in _in_pieces(_blocks(api, body)) if self.is_automatic else _blocks(api, body):
            if not block.keys().isdisjoint(MARK_KEYS):
                marks.append(len(prefixes))
            encoded = codec.encode({name: value for name, value in block.items() if name not in MARK_KEYS})
            key, total = hash((key, encoded)), total + len(encoded)
            prefixes.append((key, total // bytes_a_token))
        self.input_tokens = max(0 if api == "anthropic" else length, total) // bytes_a_token
        self.objection = self._objection(body, marks)

        is_implicit = body.get("prompt_cache_options", {}).get("mode") != "explicit"
        if body.get("cache_control") if api == "anthropic" else is_implicit:
            marks.append(len(prefixes) - 1)
        if self.is_automatic:
            marks = list(range(len(prefixes)))
        look_back = ANTHROPIC_LOOK_BACK if api == "anthropic" else 1
        searched = {place for mark in marks for place in range(max(0, mark - look_back + 1), mark + 1)}
        self.readable = [prefixes[place] for place in searched]
        self.stored = [prefixes[mark] for mark in marks if prefixes and prefixes[mark][1] >= tariff.min_cached_tokens]

    def _objection(self, body: dict[str, Any], marks: list[int]) -> str | None:
        if self.service_tier == "flex" and not self.tariff.has_flex:
            return "Unsupported service_tier: flex"
        if self.is_automatic and (marks or "prompt_cache_options" in body):
            return "prompt_cache_breakpoint is not supported on this model."
        if len(marks) + ("cache_control" in body) > MAX_MARKS:
            return f"A maximum of {MAX_MARKS} blocks with cache_control may be provided."
        return None


@dataclass
class Ledger:
    """The provider's cache, and what it is owed."""

    dollars: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by model
    tokens: Counter[str] = field(default_factory=Counter)  # uncached, written, read and output
    bills: int = 0
    clock: Callable[[], float] = time.monotonic
    _expires_at: dict[int, float] = field(default_factory=dict)

    @property
    def total(self) -> float:
        return sum(self.dollars.values())

    def clear(self) -> None:
        """Start again, with nothing owed and nothing cached."""
        self.bills = 0
        for kept in (self.dollars, self.tokens, self._expires_at):
            kept.clear()

    def charge(self, bill: Bill, output_tokens: int) -> None:
        now, tariff = self.clock(), bill.tariff
        hits = [(tokens, key) for key, tokens in bill.readable if self._expires_at.get(key, now) > now]
        if hits:
            bill.read_tokens, key = max(hits)
            self._expires_at[key] = now + bill.life_s
        if bill.is_automatic:
            bill.read_tokens -= bill.read_tokens % AUTOMATIC_STEP_TOKENS
        elif bill.stored:
            bill.written_tokens = max(0, max(tokens for _, tokens in bill.stored) - bill.read_tokens)
        items = {
            "uncached": (bill.input_tokens - bill.read_tokens - bill.written_tokens, tariff.input),
            "written": (bill.written_tokens, tariff.cache_write),
            "read": (bill.read_tokens, tariff.cached_input),
            "output": (output_tokens, tariff.output),
        }
        for kind, (tokens, rate) in items.items():
            self.tokens[kind] += tokens
            self.dollars[bill.model] += tokens * rate / 1e6 * (0.5 if bill.service_tier == "flex" else 1)
        self.bills += 1

    def store(self, bill: Bill) -> None:
        """Cache a request's prefixes. This comes with its reply, so calls that were sent together have all missed."""
        self._expires_at |= {key: self.clock() + bill.life_s for key, _ in bill.stored}


def _in_pieces(blocks: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Cut up long texts, since a cache that needs no marks also matches the first part of one."""
    for block in blocks:
        text = block.get("text") or " "
        for start in range(0, len(text), PIECE_CHARACTERS):
            yield block | {"text": text[start : start + PIECE_CHARACTERS]} if "text" in block else block


def _blocks(api: str, body: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield from body.get("tools") or ()
    system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    messages = body.get("messages") or body.get("input") or []
    for message in system + ([{"content": messages}] if isinstance(messages, str) else messages):
        parts = message.get("content") or message.get("output")
        parts = [{"text": parts}] if isinstance(parts, str) else parts or []
        for part in parts:  # A text is the same prompt whether it is sent bare or as a part.
            yield {name: value for name, value in part.items() if name != "type" or api == "anthropic"}
        if message.get("tool_calls") or not parts:
            yield message | {"content": None}
