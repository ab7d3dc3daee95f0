"""The parts that stored traces and cases share, so that their own rows are small however long they are."""

import re
from collections.abc import Collection
from typing import Any, TypeVar

import sqlalchemy as sa

from tracepin import codec
from tracepin.errors import OperationalError
from tracepin.packing import SHARED, Packer, Unpacker
from tracepin.store.database import CHUNK, Connection, chunked, insert_new, stream
from tracepin.store.tables import cases, shared_parts, traces

T = TypeVar("T")

BATCH_BYTES = 8 * 2**20  # of the parts that are held in memory at once
# Up to these sizes a row keeps its own texts, which is quicker. A trace is stored once, but a case in every version.
WHOLE_TRACE_BYTES, WHOLE_CASE_BYTES = 32 * 2**10, 4 * 2**10
DIGEST = re.compile(r'"([0-9a-f]{32})"')
SHARED_KEY = f'"{SHARED}":'


def body_of(packer: Packer, value: Any, whole: bytes, max_whole_bytes: int) -> str:
    """Give the text to store for a value, whose JSON is `whole`."""
    if len(whole) > max_whole_bytes or SHARED_KEY.encode() in whole:
        return codec.encode_text(packer.share(value))
    return whole.decode()


def save(connection: Connection, packer: Packer) -> None:
    for digests in chunked(sorted(packer.parts)):  # in order, so that two imports cannot wait for each other
        insert_new(connection, shared_parts, [{"digest": d, "body": packer.parts[d].decode()} for d in digests])


class _Fetched(dict[str, Any]):
    """The parts that have been read so far. One that is missing is read when it is asked for."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.size = 0

    def __missing__(self, digest: str) -> Any:
        self.fetch([digest])
        if digest not in self:
            raise OperationalError("a trace was deleted while it was being read; run the command again")
        return self[digest]

    def fetch(self, digests: Collection[str]) -> None:
        """Read parts, and then the parts that they name, with few queries."""
        named = []
        for chunk in chunked(set(digests).difference(self)):
            rows = self._connection.execute(sa.select(shared_parts).where(shared_parts.c.digest.in_(chunk)))
            for digest, body in rows.all():
                self[digest] = codec.decode(body)
                self.size += len(body)
                named += _named_by(body)
        if named:
            self.fetch(named)


class Reader:
    """Decodes stored rows one after another, and forgets their parts once those fill a batch."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._start_batch()

    def decode(self, body: str, kind: type[T]) -> T:
        if self._fetched.size > BATCH_BYTES:
            self._start_batch()
        if SHARED_KEY not in body:
            return codec.decode(body, kind)
        self._fetched.fetch(DIGEST.findall(body))
        return codec.convert(self.unpacker.expand(codec.decode(body)), kind)

    def _start_batch(self) -> None:
        self._fetched = _Fetched(self._connection)
        self.unpacker = Unpacker(self._fetched)


def _named_by(part: str) -> list[str]:
    """Give the digests in a part. Only a list can name other parts."""
    return DIGEST.findall(part) if part.startswith("[") else []


def delete_unused(connection: Connection) -> None:
    """Delete the parts that no trace or case uses. The caller must hold the locks of an erasure."""
    unused = set(connection.scalars(sa.select(shared_parts.c.digest)))
    used: list[str] = []

    def mark(digests: list[str]) -> None:
        found = unused.intersection(digests)
        unused.difference_update(found)
        used.extend(found)

    for table in (traces, cases):
        for (body,) in stream(connection, sa.select(table.c.body)):
            mark(DIGEST.findall(body))
    lists = sa.select(shared_parts.c.body).where(shared_parts.c.body.startswith("["))
    while used:
        chunk, used[-CHUNK:] = used[-CHUNK:], []
        for body in connection.scalars(lists.where(shared_parts.c.digest.in_(chunk))).all():
            mark(_named_by(body))
    for chunk in chunked(unused):
        connection.execute(sa.delete(shared_parts).where(shared_parts.c.digest.in_(chunk)))
