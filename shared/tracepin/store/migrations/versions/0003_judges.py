"""Pinned judges, and calibrations."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "judge_pins",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("suite", sa.Text(), nullable=False, index=True),
        sa.Column("file", sa.Text()),
        sa.Column("pin", sa.Text(), nullable=False),
    )
    op.create_table(
        "calibrations",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("pairs_digest", sa.Text(), nullable=False, index=True),
        sa.Column("result", sa.Text(), nullable=False),
        sa.Column("verdicts", sa.Text(), nullable=False),
    )
