"""Move the long texts and histories of large traces and cases into shared parts. Their digests do not change."""

import sqlalchemy as sa
from alembic import op

from tracepin import codec
from tracepin.packing import Packer
from tracepin.store import parts

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    _repack("traces", "id", parts.WHOLE_TRACE_BYTES)
    _repack("cases", "digest", parts.WHOLE_CASE_BYTES)


def _repack(name: str, key_name: str, max_whole_bytes: int) -> None:
    connection, key, body = op.get_bind(), sa.column(key_name, sa.Text), sa.column("body", sa.Text)
    table = sa.table(name, key, body)
    is_due = (sa.func.length(body) > max_whole_bytes) | body.contains(parts.SHARED_KEY, autoescape=True)
    for each in connection.scalars(sa.select(key).where(is_due)).all():  # one at a time, since a row may be huge
        packer, stored = Packer(), connection.execute(sa.select(body).where(key == each)).scalar_one()
        packed = codec.encode_text(packer.share(codec.decode(stored)))
        parts.save(connection, packer)
        connection.execute(sa.update(table).where(key == each).values(body=packed))
