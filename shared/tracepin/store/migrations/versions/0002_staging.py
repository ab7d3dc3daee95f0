"""What assembled traces were made from, and their open ends."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "sighting_groups",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("trace_id", sa.Text(), sa.ForeignKey("traces.id", ondelete="CASCADE"), index=True),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sightings", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "open_ends",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("trace_id", sa.Text(), sa.ForeignKey("traces.id", ondelete="CASCADE"), primary_key=True, index=True),
    )
