"""The unpinned turns that a run replays beside a broken case."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "similar_turns",
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("position", sa.Integer(), primary_key=True),
        sa.Column("like_position", sa.Integer(), nullable=False),
        sa.Column("trace_id", sa.Text()),
        sa.Column("number", sa.Integer(), nullable=False),
    )
