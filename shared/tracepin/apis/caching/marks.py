"""Find the prefixes of a written body, and mark some of them for the provider's cache. No body is changed in place."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tracepin import codec
from tracepin.model.chat import CHARACTERS_A_TOKEN, INSTRUCTION_ROLES, Request

MAX_MARKS = 4
BRIEF_OUTPUT_TOKENS = 16  # the least that every API takes

Path = tuple[str | int, ...]


class Block(NamedTuple):
    """A tool, a part of a message, or a message that has no parts to mark."""

    path: Path  # of its list in the body
    number: int
    value: Any
    section: str  # tools, instructions or history
    can_be_marked: bool = True


class Prefix(NamedTuple):
    """All of a prompt up to the end of one block."""

    block: Block
    key: int  # Equal prefixes have equal keys, within one process.
    tokens: int


class CacheStyle:
    """One way of asking for caching. This one has no marks: it stands for a provider that caches by itself."""

    mark_key = ""

    def prefixes(self, body: Request) -> list[Prefix]:
        """List the prefixes that can be marked, from the shortest."""
        found, length = [], 0
        key = hash(codec.encode([body.get(name) for name in ("model", "response_format", "text", "output_config")]))
        for block in self._blocks(body):
            encoded = codec.encode(block.value)
            key, length = hash((key, encoded)), length + len(encoded)
            if block.can_be_marked:
                found.append(Prefix(block, key, length // CHARACTERS_A_TOKEN))
        return found

    def marked(self, body: Request, wanted: Sequence[Prefix]) -> Request:
        """Add as many marks as the body's own leave room for. Those that come first in `wanted` are preferred."""
        blocks = list(self._blocks(body))
        places = [(block.path, block.number) for block in blocks]
        own = {place: mark for place, block in enumerate(blocks) if (mark := self._own_mark(body, block))}
        if body.get(self.mark_key):  # At the top level, it marks the last block.
            own[len(blocks)] = body[self.mark_key]
        # Anthropic refuses a short-lived mark before a long-lived one.
        first = max((place for place, mark in own.items() if mark.get("ttl") == "1h"), default=0)
        free = dict.fromkeys(places.index((prefix.block.path, prefix.block.number)) for prefix in wanted)
        chosen = [place for place in free if place >= first and place not in own]
        for place in sorted(chosen[: max(0, MAX_MARKS - len(own))], reverse=True):
            body = _replaced(body, blocks[place].path, self._with_mark(body, blocks[place]))
        return body

    def with_last_text_split(self, body: Request, split: Callable[[str], list[str]]) -> Request:
        """Split the text that ends a body into parts, since a mark can only go at the end of one."""
        *_, last = self._blocks(body)
        parts = [last.value | {"text": text} for text in split(last.value["text"])]
        return dict(_replaced(body, last.path, _list_at(body, last.path)[:-1] + parts))

    def brief(self, body: Request) -> Request:
        """Give a body that fills the cache as this one would, and asks for as little output as it safely can."""
        return body | {"max_output_tokens": BRIEF_OUTPUT_TOKENS} if "input" in body else body

    def _blocks(self, body: Request) -> Iterator[Block]:
        """Yield the blocks of either of OpenAI's APIs, in the order that the model reads them."""
        yield Block(("tools",), 0, body.get("tools"), "tools", can_be_marked=False)
        name, section = "input" if "input" in body else "messages", "instructions"
        for number, message in enumerate(body[name]):
            if message.get("role") not in INSTRUCTION_ROLES:
                section = "history"
            field = "output" if "output" in message else "content"
            if message.get("role") == "assistant" or "summary" in message or not message.get(field):
                yield Block((name,), number, message, section, can_be_marked=False)
                continue
            path = (name, number, field)
            yield from (Block(path, place, part, section) for place, part in enumerate(_list_at(body, path)))

    def _own_mark(self, body: Request, block: Block) -> Any:
        return isinstance(block.value, dict) and block.value.get(self.mark_key)

    def _with_mark(self, body: Request, block: Block) -> list[Any]:
        """Give the list that holds a block, with the block marked."""
        parts = list(_list_at(body, block.path))
        parts[block.number] = block.value | {self.mark_key: self._mark()}
        return parts

    def _mark(self) -> dict[str, str]:
        return {"type": "ephemeral"}


class Automatic(CacheStyle):
    """OpenAI's models before gpt-5.6, which cache every prompt at no charge."""

    def marked(self, body: Request, wanted: Sequence[Prefix]) -> Request:
        return body


class Breakpoints(CacheStyle):
    """OpenAI's models from gpt-5.6, on both of its APIs."""

    mark_key = "prompt_cache_breakpoint"

    def marked(self, body: Request, wanted: Sequence[Prefix]) -> Request:
        opening = [block.value for block in self._blocks(body) if block.section != "history"]
        # In the default mode it would charge for writing every prompt to its end.
        options = {"prompt_cache_options": {"mode": "explicit"}, "prompt_cache_key": codec.fingerprint(opening)}
        return options | super().marked(body, wanted)

    def _mark(self) -> dict[str, str]:
        return {"mode": "explicit"}


class CacheControlInChat(CacheStyle):
    """Claude behind a gateway that speaks Chat Completions, such as OpenRouter."""

    mark_key = "cache_control"


class CacheControl(CacheStyle):
    """Anthropic Messages."""

    mark_key = "cache_control"
    tools_path: Path = ("tools",)

    def brief(self, body: Request) -> Request:
        has_thinking_budget = "budget_tokens" in (body.get("thinking") or ())  # The cap must be above it.
        return body if has_thinking_budget else body | {"max_tokens": BRIEF_OUTPUT_TOKENS}

    def _blocks(self, body: Request) -> Iterator[Block]:
        lists: list[tuple[Path, str]] = [(self.tools_path, "tools"), (("system",), "instructions")]
        lists += [(("messages", number, "content"), "history") for number in range(len(body["messages"]))]
        for path, section in lists:
            for number, value in enumerate(_list_at(body, path)):
                is_reasoning = "thinking" in value.get("type", "") or "reasoningContent" in value
                if "cachePoint" not in value:
                    yield Block(path, number, value, section, can_be_marked=not is_reasoning)


class CachePoints(CacheControl):
    """Bedrock Converse, where a mark is a block of its own."""

    mark_key = "cachePoint"
    tools_path = ("toolConfig", "tools")

    def brief(self, body: Request) -> Request:
        if "additionalModelRequestFields" in body:  # They may hold a thinking budget.
            return body
        return body | {"inferenceConfig": body.get("inferenceConfig", {}) | {"maxTokens": BRIEF_OUTPUT_TOKENS}}

    def _own_mark(self, body: Request, block: Block) -> Any:
        following = _list_at(body, block.path)[block.number + 1 : block.number + 2]
        return following and following[0].get(self.mark_key)

    def _with_mark(self, body: Request, block: Block) -> list[Any]:
        parts = list(_list_at(body, block.path))
        parts.insert(block.number + 1, {self.mark_key: {"type": "default"}})
        return parts


def _list_at(body: Request, path: Path) -> list[Any]:
    """Give the list at a path. A plain text there is given as one part."""
    value: Any = body
    for step in path:
        value = value[step] if isinstance(step, int) else value.get(step) or {}
    if isinstance(value, str):
        return [{"type": "input_text" if path[0] == "input" else "text", "text": value}]
    return value or []


def _replaced(container: Any, path: Path, value: Any) -> Any:
    if not path:
        return value
    copy = container.copy()
    copy[path[0]] = _replaced(container[path[0]], path[1:], value)
    return copy
