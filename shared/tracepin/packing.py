"""Packed traces and cases, in which whatever may repeat is a part: it is kept once, and named by its digest.

In a packed request, a bare digest stands for a system message or for the tools. `Packer.share` goes further, and
leaves objects with the one key `$shared`. With a digest, such an object stands for a long text or an attachment.
With a list of digests, it stands for the items of those parts. With an object, it stands for that object.
"""

import math
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from tracepin import codec
from tracepin.model.chat import INSTRUCTION_ROLES, Message, Request, ShapeError
from tracepin.model.trace import Call

SHARED = "$shared"
LONG_TEXT, LONG_LIST, BLOCK = 256, 8, 4
MAX_UNPACKED_BYTES = 256 * 2**20  # of one call or case in a file
TOLERATED_BYTES = 2**20


def most_plain_bytes(packed_bytes: int) -> int:
    """Give the size up to which a file is left unpacked, since people and programs can then read it as it is."""
    return 2 * packed_bytes + TOLERATED_BYTES


class Packer:
    """Packs values, and collects their parts. The values must not be changed while it is in use."""

    def __init__(self) -> None:
        self.parts: dict[str, bytes] = {}
        self.size = 0  # of the parts, in bytes
        # The turns of a conversation share the very same objects, so each is encoded only once.
        self._digests: dict[tuple[int, ...], tuple[Any, str]] = {}

    def request(self, request: Request) -> Request:
        messages = [self._name(m) if m["role"] in INSTRUCTION_ROLES else m for m in request["messages"]]
        packed = request | {"messages": messages}
        if "tools" in request:
            packed["tools"] = self._name(request["tools"])
        return packed

    def calls(self, calls: list[Call]) -> tuple[list[Call], list[int]]:
        """Pack calls, and say how many first messages each omits because they repeat the call before it."""
        packed, kept_counts = [], []
        before: list[Message] = []
        for call in calls:
            history = call.request["messages"]
            kept = len(before) if history[: len(before)] == before else _common_start(before, history)
            packed.append(replace(call, request=self.request(call.request | {"messages": history[kept:]})))
            kept_counts.append(kept)
            before = _with_response(call)
        return packed, kept_counts

    def share(self, value: Any) -> Any:
        """Make parts of a value's long texts, and of the start of its long lists, which later turns repeat."""
        match value:
            case str() if len(value) >= LONG_TEXT:
                return {SHARED: self._name(value)}
            case dict():
                shared = {key: self.share(inner) for key, inner in value.items()}
                return {SHARED: shared} if SHARED in shared else shared
            case list() if len(value) > LONG_LIST and isinstance(value[-1], dict):
                end = (len(value) - 1) // BLOCK * BLOCK
                blocks = [self._block(value[start : start + BLOCK]) for start in range(0, end, BLOCK)]
                return [{SHARED: self._folded(blocks)}, *map(self.share, value[end:])]
            case list() | tuple():
                return [self.share(item) for item in value]
            case Struct():
                return replace(value, **{name: self.share(inner) for name, inner in asdict(value).items()})
        return value

    def _folded(self, digests: list[str]) -> list[str]:
        """Make blocks of blocks, so that a list of any length takes only a few digests."""
        if not (end := len(digests) // BLOCK * BLOCK):
            return digests
        blocks = [self._add([{SHARED: digests[start : start + BLOCK]}]) for start in range(0, end, BLOCK)]
        return self._folded(blocks) + digests[end:]

    def _block(self, items: list[Any]) -> str:
        if (key := tuple(map(id, items))) not in self._digests:
            self._digests[key] = items, self._add([self.share(item) for item in items])
        return self._digests[key][1]

    def _name(self, part: Any) -> str:
        if (key := (id(part),)) not in self._digests:
            self._digests[key] = part, self._add(part)
        return self._digests[key][1]

    def _add(self, part: Any) -> str:
        body = codec.encode(part)
        self.parts[digest := codec.digest(body)] = body
        self.size += len(body)  # A repeat counts too, since its object stays in memory.
        return digest


class Unpacker:
    """Restores packed values. Those that share a part get the same object, so it must not be changed."""

    def __init__(self, parts: Mapping[str, Any], max_bytes: float = math.inf) -> None:
        self._parts, self._max_bytes = parts, max_bytes
        self._expanded: dict[str, tuple[Any, int]] = {}
        self._size = 0

    def request(self, packed: Request) -> Request:
        request = packed | {"messages": [self._part(m) if isinstance(m, str) else m for m in packed["messages"]]}
        if isinstance(packed.get("tools"), str):
            request["tools"] = self._part(packed["tools"])
        return request

    def calls(self, calls: list[Call], kept_counts: list[int]) -> None:
        """Restore calls in place."""
        before: list[Message] = []
        for call, kept in zip(calls, kept_counts, strict=True):
            if not 0 <= kept <= len(before):
                raise ShapeError("a call keeps more messages than the call before it has")
            call.request = self.request(call.request)
            call.request["messages"] = before[:kept] + call.request["messages"]
            before = _with_response(call)

    def expand(self, value: Any) -> Any:
        """Undo `Packer.share`, on decoded JSON."""
        self._size = 0
        return self._expand(value)

    def _expand(self, value: Any) -> Any:
        match value:
            case {"$shared": str(digest)}:
                return self._expanded_part(digest)
            case {"$shared": dict(fields)} | dict(fields):
                return {key: self._expand(inner) for key, inner in fields.items()}
            case [{"$shared": list(digests)}, *rest]:
                blocks = [self._expanded_part(str(digest)) for digest in digests]
                if not all(isinstance(block, list) for block in blocks):
                    raise ShapeError("a shared part that replaces list items is not a list")
                return [item for block in blocks for item in block] + [self._expand(item) for item in rest]
            case list():
                return [self._expand(item) for item in value]
        return value

    def _expanded_part(self, digest: str) -> Any:
        before = self._size
        if digest not in self._expanded:
            part = self._part(digest)
            self._size += len(part if isinstance(part, str) else codec.encode(part))
            self._expanded[digest] = self._expand(part), self._size - before
        expanded, size = self._expanded[digest]
        self._size = before + size
        if self._size > self._max_bytes:
            raise ShapeError(f"its shared parts unpack to over {self._max_bytes // 2**20} MiB, which is the limit")
        return expanded

    def _part(self, digest: str) -> Any:
        try:
            return self._parts[digest]
        except KeyError:
            raise ShapeError(f"{digest[:40]} is not under shared") from None


def _common_start(one: list[Message], other: list[Message]) -> int:
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _with_response(call: Call) -> list[Message]:
    history: list[Message] = call.request["messages"]
    return history if call.response is None else [*history, call.response]
