"""Requests as they are stored: system prompts and tool lists are replaced by their digests."""

from typing import Any

import sqlalchemy as sa

from tracepin import codec
from tracepin.model.chat import INSTRUCTION_ROLES, Request
from tracepin.store.database import Connection, insert_new
from tracepin.store.tables import shared_parts


class Packer:
    def __init__(self) -> None:
        self.parts: dict[str, bytes] = {}
        self._latest: dict[str, tuple[Any, str]] = {}

    def pack(self, request: Request) -> Request:
        messages = [self._name("prompt", m) if m["role"] in INSTRUCTION_ROLES else m for m in request["messages"]]
        packed = request | {"messages": messages}
        if "tools" in request:
            packed["tools"] = self._name("tools", request["tools"])
        return packed

    def save(self, connection: Connection) -> None:
        rows = [{"digest": digest, "body": body.decode()} for digest, body in sorted(self.parts.items())]
        insert_new(connection, shared_parts, rows)

    def _name(self, kind: str, part: Any) -> str:
        latest = self._latest.get(kind)
        if latest is None or latest[0] is not part:  # the calls of one trace share the very same object
            body = codec.encode(part)
            latest = self._latest[kind] = part, codec.digest(body)
            self.parts[latest[1]] = body
        return latest[1]


class Unpacker:
    """Restores stored requests. Those that share a part get the same object, so it must not be changed."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._parts: dict[str, Any] = {}

    def unpack(self, packed: Request) -> Request:
        request = packed | {"messages": [self._part(m) if isinstance(m, str) else m for m in packed["messages"]]}
        if "tools" in packed:
            request["tools"] = self._part(packed["tools"])
        return request

    def _part(self, digest: str) -> Any:
        if digest not in self._parts:
            query = sa.select(shared_parts.c.body).where(shared_parts.c.digest == digest)
            self._parts[digest] = codec.decode(self._connection.execute(query).scalar_one())
        return self._parts[digest]
